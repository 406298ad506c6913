"""``timedlearn info``: what this installation runs on, or what a file holds."""

import argparse
import platform
from importlib.metadata import version
from typing import Any

from timedlearn import __version__
from timedlearn.cli import _options
from timedlearn.cli._output import aligned, report

_Described = tuple[dict[str, Any], list[tuple[str, Any]]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With DATA, a data set or a saved model, it describes that file."
    _options.add_data(parser, optional=True)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    if args.data is None:
        result, rows = _installation()
    else:
        from timedlearn.io._models import is_model_file

        result, rows = _model(args.data) if is_model_file(args.data) else _data_set(args)
    report(args, result, aligned(rows))


def _installation() -> _Described:
    from timedlearn._engine import _simd, threads

    facts = {
        "Version": __version__,
        "SIMD": _simd.level(),
        "Threads": threads.thread_count(None),
        "Platform": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        **{name: version(name) for name in ("NumPy", "SciPy", "scikit-learn", "pandas")},
    }
    return {name.lower(): fact for name, fact in facts.items()}, list(facts.items())


def _model(path: str) -> _Described:
    from sklearn.pipeline import Pipeline

    from timedlearn._columns.messages import listed
    from timedlearn.cli._saved import schema_of
    from timedlearn.io import load

    model = load(path)
    schema = schema_of(model)
    text = " ".join(repr(model[-1] if isinstance(model, Pipeline) else model).split())
    features, target = (schema.features, schema.target) if schema else ([], None)
    classes = getattr(model, "classes_", [])
    names = f": {listed(features)}" if schema and schema.named else ""
    rows = [
        ("Model", text),
        ("Features", f"{len(features):,}{names}"),
        ("Classes", f"{len(classes):,}: {listed(list(map(str, classes)))}"),
    ]
    return {"model": text, "features": features, "target": target, "classes": classes}, rows


def _data_set(args: argparse.Namespace) -> _Described:
    import numpy as np

    from timedlearn._columns.messages import listed
    from timedlearn.cli import _data

    table = _data.read(args)
    labels, counts = np.unique(table.y, return_counts=True)
    result = {
        "n_samples": len(table.y),
        "features": table.schema.features,
        "nominal": table.schema.nominal,
        "target": table.schema.target,
        "missing": int(table.X.isna().to_numpy().sum()),
        "classes": dict(zip(labels.tolist(), counts.tolist(), strict=True)),
    }
    sizes = [f"{label} ({count:,})" for label, count in zip(labels[:20], counts[:20], strict=True)]
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        *([("Features", listed(table.schema.features, 20))] * table.schema.named),
        ("Missing values", f"{result['missing']:,}"),
        ("Classes", ", ".join(sizes) + ", ..." * (len(labels) > 20)),
    ]
    return result, rows
