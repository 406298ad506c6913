"""``timedlearn export``: write a saved model as ONNX, to be run without Python."""

import argparse

from timedlearn.cli import _options
from timedlearn.cli._output import report
from timedlearn.cli._overwrite import Output, check_outputs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "DATA is the training file. It is needed if the model keeps categories hashed."
    _options.add_model(parser)
    _options.add_data(parser, optional=True)
    parser.add_argument("-o", "--output", metavar="FILE", help="(default: MODEL, ending in .onnx)")
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from pathlib import Path

    from timedlearn.cli._saved import load_model, read_rows, unwrapped
    from timedlearn.io import save_onnx

    if args.output is None and (args.data or "").lower().endswith(".onnx"):  # as for convert
        args.data, args.output = None, args.data
    path = args.output or str(Path(args.model).with_suffix(".onnx"))
    check_outputs(args, [Output(path, "ONNX model", bool(args.output))], [args.model, args.data])
    model = load_model(args)
    if not hasattr(unwrapped(model), "explain"):  # the models that take tables as they are
        raise ValueError(f"The model in {args.model} cannot be exported. Those of auto can.")
    X = None if args.data is None else read_rows(args, model, labels=False)[0]
    try:
        save_onnx(unwrapped(model), path, X)
    except ValueError as error:
        raise ValueError(str(error).replace("table as X", "file as DATA")) from error
    report(args, {"output": path, "classes": model.classes_}, f"Wrote {path}: an ONNX model")
