"""``timedlearn convert``: write a data set, or an OPF model, in another format."""

import argparse
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import report
from timedlearn.cli._overwrite import Output, check_outputs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If DATA is a model, OUTPUT ends in .opf for LibOPF or in .npz for timedlearn."
    _options.add_data(parser)
    add = parser.add_argument
    add("output", metavar="OUTPUT", help="the file to write; add .gz, .bz2 or .xz to compress it")
    add(
        "--to",
        choices=(
            "csv",
            "tsv",
            "arff",
            "libsvm",
            "libopf",
            "libopf-text",
            "npz",
            "parquet",
            "feather",
        ),
        help="the format (default: by OUTPUT's suffix; .dat and .txt are LibOPF's)",
    )
    add("--encode", action="store_true", help="one-hot encode nominal columns and fill in gaps")
    add("--scale", choices=("standard", "range"), help="scale numeric columns; implies --encode")
    add(
        "--like", metavar="TRAINING", help="take columns, encoding and class numbers from this file"
    )
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.io import is_model_file

    is_model = is_model_file(args.data)
    output = Output(args.output, "model" if is_model else "data set")
    check_outputs(args, [output], [args.data, args.like])
    result, what = _model(args) if is_model else _data_set(args)
    report(args, {"output": args.output, **result}, f"Wrote {args.output}: {what}")


def _model(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from timedlearn.io import load, save, save_libopf

    format = args.to or {".opf": "libopf", ".npz": "npz"}.get(args.output[-4:].lower())
    if format not in ("libopf", "npz"):
        raise ValueError(f"{args.data} is a model, which can be written only as .npz or .opf.")
    (save_libopf if format == "libopf" else save)(load(args.data), args.output)
    return {"format": format}, "a LibOPF model" if format == "libopf" else "a timedlearn model"


def _data_set(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    import numpy as np
    import pandas as pd

    from timedlearn.io import TableEncoder, read_table, write_dataset

    options = _options.reading(args)
    table = training = read_table(args.like or args.data, **options)
    if args.like:
        options |= {"target": None, "ignore": (), "nominal": ()}
        table = read_table(args.data, like=training, **options)
    X, named, classes = table.X, table.schema.named, np.unique(training.y)
    if args.encode or args.scale:
        encoder = TableEncoder(scale=args.scale or "none").fit(training.X, schema=training.schema)
        X = pd.DataFrame(encoder.transform(X), columns=encoder.get_feature_names_out())
    write_dataset(
        args.output,
        X if named else X.set_axis(range(X.shape[1]), axis=1),
        table.y,
        format=args.to,
        target=(named and table.schema.target) or "label",
        classes=classes.tolist(),
    )
    result = {"n_samples": len(X), "n_features": X.shape[1]}
    return result, f"{len(X):,} rows, {X.shape[1]:,} features"
