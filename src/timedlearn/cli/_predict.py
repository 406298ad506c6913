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
    from timedlearn.cli._saved import load_model, read_rows, schema_of

    model = load_model(args)
    if args.proba and not hasattr(model, "predict_proba"):
        raise ValueError(f"The model in {args.model} gives no probabilities.")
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
    if args.json:
        result |= {"kept": table.kept.to_dict("list")} if args.keep else {}
        write_text(args.output, as_json(result) + "\n")
    else:
        write_answers(args.output, title, result["labels"], table.kept, *added)
