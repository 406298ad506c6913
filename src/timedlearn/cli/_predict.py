"""``timedlearn predict``: a saved model's label for each row of a file, in the rows' order."""

import argparse

from timedlearn.cli import _options
from timedlearn.cli._output import as_json, write_text
from timedlearn.cli._overwrite import check_outputs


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
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    import pandas as pd

    from timedlearn.cli._answers import answers_output, write_answers
    from timedlearn.cli._saved import model_and_rows

    model, X, table = model_and_rows(args, labels=False, keep=args.keep)
    classes = getattr(model, "classes_", None)
    title = (
        "cluster" if classes is None else (table.schema.named and table.schema.target) or "label"
    )
    output = answers_output(args.output, title, classes, args.keep)
    check_outputs(args, [output], [args.model, args.data])
    if args.proba and not hasattr(model, "predict_proba"):
        raise ValueError(f"The model in {args.model} gives no probabilities.")
    labels = model.predict(X)
    probabilities = model.predict_proba(X) if args.proba else None
    if args.json:
        result = {"labels": labels}
        if args.proba:
            result |= {"classes": model.classes_, "probabilities": probabilities}
        if args.keep:
            result["kept"] = table.kept.to_dict("list")
        write_text(args.output, as_json(result) + "\n")
        return
    added = []
    if args.proba:
        added.append(pd.DataFrame(probabilities, columns=[f"P({c})" for c in model.classes_]))
    write_answers(args.output, title, labels, table.kept, *added)
