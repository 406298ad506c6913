"""``timedlearn score``: measure a saved model on a labelled file."""

import argparse
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, one_line, report, some_of

_MOST_CLASSES_SHOWN = 50


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_model(parser)
    _options.add_data(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.cli import _data
    from timedlearn.cli._saved import load_model, read_rows

    model = load_model(args)
    if not hasattr(model, "classes_"):
        raise ValueError(f"{args.model} holds no classifier, so there are no classes to score.")
    X, table = read_rows(args, model)
    names, true, predicted = _as_codes(table.source, model.classes_, table.y, model.predict(X))
    scores = _data.scores(true, predicted)
    by_class = _by_class(names, true, predicted)
    rows = [
        ("Rows", f"{len(true):,}"),
        *_data.score_rows(scores),
        ("Balanced accuracy", f"{scores['balanced_accuracy']:.4f}"),
        ("Cohen's kappa", f"{scores['kappa']:.4f}"),
        ("LibOPF accuracy", f"{scores['libopf_accuracy']:.2%}"),
    ]
    text = aligned(rows)
    if len(by_class) <= _MOST_CLASSES_SHOWN:
        line = "{precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {rows:7,}".format
        rows = [(one_line(each["label"]), line(**each)) for each in by_class]
        text += "\n\n" + aligned([("Class", "Precision  Recall      F1     Rows"), *rows])
    report(args, {"n_samples": len(true), **scores, "classes": by_class}, text)


def _as_codes(source: str, classes: Any, y: Any, predicted: Any) -> tuple[list[str], Any, Any]:
    """Number the labels by the model's classes; new ones follow."""
    import numpy as np
    import pandas as pd

    from timedlearn.cli._data import warn

    names, known = list(map(str, classes)), pd.Index(classes, dtype=object)
    rows, labels = pd.factorize(y)
    codes = known.get_indexer(pd.Index(labels, dtype=object))
    unknown = list(map(str, labels[codes < 0]))
    if len(unknown) == len(codes):
        raise ValueError(
            f"{source}: none of its labels ({some_of(unknown)}) is among the model's classes "
            f"({some_of(names)})."
        )
    if unknown:
        warn(f"{source}: the model never saw {some_of(unknown)}, so those rows count as errors.")
    codes[codes < 0] = len(names) + np.arange(len(unknown))
    return names + unknown, codes[rows], pd.Index(classes).get_indexer(predicted)


def _by_class(names: list[str], true: Any, predicted: Any) -> list[dict[str, Any]]:
    import numpy as np
    from sklearn.metrics import precision_recall_fscore_support

    figures = precision_recall_fscore_support(true, predicted, zero_division=0)
    return [
        {
            "label": names[code],
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "rows": int(rows),
        }
        for code, precision, recall, f1, rows in zip(
            np.union1d(true, predicted), *figures, strict=True
        )
    ]
