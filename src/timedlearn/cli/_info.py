"""``timedlearn info``: what this installation runs on, or what a file holds."""

import argparse
import platform
from importlib.metadata import version
from typing import Any

from timedlearn import __version__
from timedlearn.cli import _options
from timedlearn.cli._output import aligned, report, some_of

_Described = tuple[dict[str, Any], list[tuple[str, Any]]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With DATA, a data set or a saved model, it describes that file."
    _options.add_data(parser, optional=True)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    if args.data is None:
        result, rows = _installation()
    else:
        from timedlearn.io import is_model_file

        result, rows = _model(args.data) if is_model_file(args.data) else _data_set(args)
    report(args, result, aligned(rows))


def _installation() -> _Described:
    from timedlearn import runtime_info

    runtime = runtime_info()
    facts = {
        "Version": __version__,
        "SIMD": runtime["simd"],
        "Threads": runtime["threads"],
        "Platform": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        **{name: version(name) for name in ("NumPy", "SciPy", "scikit-learn", "pandas")},
    }
    return {name.lower(): fact for name, fact in facts.items()}, list(facts.items())


def _model(path: str) -> _Described:
    from sklearn.pipeline import Pipeline

    from timedlearn.cli._saved import schema_of
    from timedlearn.io import load

    model = load(path)
    last = model[-1] if isinstance(model, Pipeline) else model
    schema, text = schema_of(model), " ".join(repr(last).split())
    numbered = [str(n + 1) for n in range(min(getattr(model, "n_features_in_", 0), 2**20))]
    features = schema.features if schema else list(getattr(model, "feature_names_in_", numbered))
    is_named = schema.named if schema else hasattr(model, "feature_names_in_")
    classes = getattr(model, "classes_", [])
    result: dict[str, Any] = {
        "model": text,
        "features": features,
        "target": schema.target if schema else None,
        "classes": classes,
    }
    rows: list[tuple[str, Any]] = [("Model", text)]
    if features:
        rows.append(("Features", f"{len(features):,}" + f": {some_of(features)}" * is_named))
    if len(classes):
        rows.append(("Classes", f"{len(classes):,}: {some_of(classes)}"))
    if hasattr(last, "leaderboard_"):
        result |= {"columns": last.columns_, "leaderboard": last.leaderboard_.to_dict("records")}
        if ignored := [name for name, kind in last.columns_.items() if kind == "ignored"]:
            rows.append(("Ignored", some_of(ignored)))
        line = "{candidate}: score {score:.4f}, weight {weight:.2f}".format
        rows += [
            ("" if n else "Candidates", line(**row)) for n, row in enumerate(result["leaderboard"])
        ]
    return result, rows


def _data_set(args: argparse.Namespace) -> _Described:
    import numpy as np

    from timedlearn.cli import _data

    table = _data.read(args)
    labels, counts = np.unique(table.y, return_counts=True)
    result = {
        "n_samples": len(table.y),
        "features": table.schema.features,
        "nominal": table.schema.nominal,
        "dates": table.schema.dates,
        "target": table.schema.target,
        "missing": int(table.X.isna().to_numpy().sum()),
        "classes": dict(zip(labels.tolist(), counts.tolist(), strict=True)),
    }
    sizes = [f"{label} ({count:,})" for label, count in zip(labels[:20], counts[:20], strict=True)]
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        *([("Features", some_of(table.schema.features, 20))] * table.schema.named),
        ("Missing values", f"{result['missing']:,}"),
        ("Classes", ", ".join(sizes) + ", ..." * (len(labels) > 20)),
    ]
    return result, rows
