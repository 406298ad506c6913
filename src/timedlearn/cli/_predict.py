"""``timedlearn predict``: a saved model's label for each row of a file, in the rows' order."""

import argparse
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import as_json, write_text
from timedlearn.cli._overwrite import check_outputs

_N_REASONS, _LONGEST_CELL = 3, 40


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_model(parser)
    _options.add_data(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write here; .csv, .tsv, .xlsx and .parquet get a header",
    )
    add("--keep", metavar="COLUMN", action="append", default=[], help="copy it beside each label")
    add("--proba", action="store_true", help="write CSV with each class's probability as well")
    add("--explain", action="store_true", help="write CSV with each label's three main reasons")
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    import pandas as pd

    from timedlearn.cli._answers import answers_output, write_answers
    from timedlearn.cli._saved import load_model, read_rows, schema_of, unwrapped

    model = load_model(args)
    if args.proba and not hasattr(model, "predict_proba"):
        raise ValueError(f"The model in {args.model} gives no probabilities.")
    if args.explain and not hasattr(unwrapped(model), "explain"):
        raise ValueError(f"The model in {args.model} gives no reasons. Those of auto do.")
    classes, schema = getattr(model, "classes_", None), schema_of(model)
    title = (schema and schema.named and schema.target) or "label"
    title = "cluster" if classes is None else title
    output = answers_output(args.output, title, classes, args.keep)
    check_outputs(args, [output], [args.model, args.data])
    X, table = read_rows(args, model, labels=False, keep=args.keep)

    result, added = {"labels": model.predict(X)}, []
    if args.proba:
        result |= {"classes": classes, "probabilities": model.predict_proba(X)}
        names = [f"P({label})" for label in model.classes_]
        added.append(pd.DataFrame(result["probabilities"], columns=names))
    if args.explain:
        result["reasons"] = _reasons(unwrapped(model).explain(X), table.cells)
        reasons = pd.DataFrame(result["reasons"]).reindex(columns=range(_N_REASONS))
        added.append(reasons.rename(columns=lambda n: f"reason {n + 1}"))
    if args.json:
        result |= {"kept": table.kept.to_dict("list")} if args.keep else {}
        write_text(args.output, as_json(result) + "\n")
    else:
        write_answers(args.output, title, result["labels"], table.kept, *added)


def _reasons(explanation: Any, cells: Any) -> list[list[str]]:
    """Put in words the cells that added most to each label's probability: "age = 41 (+0.120)"."""
    import numpy as np
    import pandas as pd

    credit = explanation.to_numpy()[:, :-1]
    leading = np.argsort(np.where(credit == 0, np.inf, -credit), kind="stable")[:, :_N_REASONS]
    columns = {j: cells.iloc[:, j].to_numpy() for j in np.unique(leading).tolist()}

    def reason(row: int, j: int) -> str:
        cell = "" if pd.isna(cell := columns[j][row]) else cell
        word = cell.decode() if isinstance(cell, bytes) else str(cell)
        word = word.removesuffix(".0") if isinstance(cell, float) else " ".join(word.split())
        word = word if len(word) <= _LONGEST_CELL else f"{word[: _LONGEST_CELL - 3]}..."
        return f"{cells.columns[j]} {f'= {word}' if word else 'is missing'} ({credit[row, j]:+.3f})"

    return [
        [reason(row, j) for j in own if credit[row, j]] for row, own in enumerate(leading.tolist())
    ]
