"""``timedlearn auto``: fit an `AutoClassifier` to a file, show the leaderboard, and save it."""

import argparse
import math
import sys
from collections.abc import Callable
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, describe, note, report, some_of
from timedlearn.cli._overwrite import Output, check_outputs

_KINDS = ("number", "category", "date", "text")
_STOPS = {
    "converged": "nothing could improve",
    "time_limit": "the time was up",
    "error": "every candidate failed",
}
_COLUMNS = {
    "accuracy": "Accuracy",
    "f1_macro": "Macro-F1",
    "auc": "AUC",
    "log_loss": "Log loss",
}


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_data(parser)
    _options.add_learning(parser)
    add = parser.add_argument
    add("--report", metavar="FILE", help="write an HTML report here")
    add(
        "--scoring",
        default="f1_macro",
        metavar="NAME",
        help="a scikit-learn scorer, such as accuracy or roc_auc (default: f1_macro)",
    )
    add(
        "--pos-label", metavar="LABEL", help="the class that f1 is about (default: 1, or the rarer)"
    )
    add(
        "--cv",
        choices=("auto", "random", "time"),
        default="auto",
        help="hold out random rows, or the latest (default: whichever the table calls for)",
    )
    add("--keep-rows", action="store_true", help="admit ksvm, knn and opf, which hold your rows")
    add(
        "--candidates",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="NAMES",
        help="some of boost,trees,network,kernel,lsvm,ksvm,knn,opf (default: all)",
    )
    add(
        "--column",
        type=_column_and_kind,
        action="append",
        default=[],
        metavar="NAME=KIND",
        help=f"read a column as a {', '.join(_KINDS[:-1])} or {_KINDS[-1]}",
    )
    add("--groups", metavar="COLUMN", help="rows that agree in it are held out together")
    add("--weights", metavar="COLUMN", help="it says what each row counts for")
    _options.add_seed(parser)
    _options.add_jobs(parser)
    add("--quiet", action="store_true", help="show no progress")
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.cli import _data

    check_outputs(args, [Output(args.output, "model"), Output(args.report, "report")], [args.data])
    table = _data.read(args, columns=dict(args.column))
    model = _fit(args, table)
    if args.output:
        _data.save_model(None, model, args.output)
    if args.report:
        model.report(args.report)

    board, threshold = model.leaderboard_.to_dict("records"), getattr(model, "threshold_", None)
    result = {
        "data": table.source,
        "target": table.schema.target,
        "n_samples": len(table.y),
        "n_features": table.X.shape[1],
        "classes": model.classes_,
        "columns": model.columns_,
        "giveaways": model.giveaways_,
        "split": model.split_,
        "split_reason": model.split_reason_,
        "scoring": args.scoring,
        **model.scores_,
        "threshold": threshold,
        "leaderboard": board,
        "time_limit": args.time_limit,
        "elapsed": model.elapsed_,
        "stop_reason": model.stop_reason_,
        "seed": args.seed,
        "output": args.output,
        "report": args.report,
    }
    limit = f" of {args.time_limit:g} s" if args.time_limit else ""
    stop = _STOPS.get(model.stop_reason_, model.stop_reason_)
    rule = f"{str(model.classes_[-1])!r} where its probability is above {threshold or 0:.3g}"
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        *_readings(model.columns_),
        ("Giveaways", some_of(model.giveaways_)),
        ("Split", f"{model.split_}. {model.split_reason_}"),
        ("Time", f"{model.elapsed_:.3f} s{limit}; {stop} (--seed {args.seed})"),
        ("Score", _verdict(args.scoring, model.scores_)),
        ("Threshold", "" if threshold is None else rule),
        ("Saved", args.output or "no; add -o model.npz to keep the model"),
        ("Report", args.report),
    ]
    summary = aligned((heading, text) for heading, text in rows if text)
    report(args, result, f"{_leaderboard(board, model.scores_, args.scoring)}\n\n{summary}")


def _fit(args: argparse.Namespace, table: Any) -> Any:
    import pandas as pd

    from timedlearn.auto import AutoClassifier

    extras = {"groups": args.groups, "sample_weight": args.weights}
    extras = {
        role: _found(table, "feature", name, table.X) for role, name in extras.items() if name
    }
    columns = {_found(table, "feature", name, table.X): kind for name, kind in args.column}
    columns |= dict.fromkeys(extras.values(), "ignored")
    y, is_terminal = pd.Categorical(table.y), sys.stderr.isatty()
    model = AutoClassifier(
        time_limit=args.time_limit,
        scoring=args.scoring,
        candidates=args.candidates,
        columns=columns or None,
        cv=args.cv,
        pos_label=args.pos_label and _found(table, "class", args.pos_label, y.categories),
        keep_rows=args.keep_rows,
        callback=None if args.quiet or is_terminal else _log(args.scoring),
        verbose=int(is_terminal and not args.quiet),
        n_jobs=args.jobs,
        random_state=args.seed,
    )
    # As a categorical, whole numbers are classes however much they look like a quantity.
    model.fit(
        table.X,
        y if table.y.dtype.kind == "i" else table.y,
        **{role: table.X[name] for role, name in extras.items()},
    )
    return model.set_params(callback=None, verbose=0)


def _column_and_kind(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name or kind not in (*_KINDS, "ignored"):
        raise argparse.ArgumentTypeError(f"expected NAME={'|'.join(_KINDS)}, got {text!r}")
    return name, kind


def _found(table: Any, what: str, name: str, among: Any) -> Any:
    """Find a feature or a class by its name, in any letter case."""
    alike = [own for own in among if str(own) == name]
    alike = alike or [own for own in among if str(own).casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise ValueError(f"{table.source} has no {what} {name!r}, only {some_of(list(among))}.")
    return alike[0]


def _log(scoring: str) -> Callable[[Any], None]:
    """Make the progress for a log file, where a line cannot be redrawn: at most one a second."""
    due = 0.0

    def callback(model: Any) -> None:
        nonlocal due
        step = model.history_[-1]
        if step["elapsed"] >= due:
            note(f"Choosing: {scoring} {step['score']:.4f} after {step['elapsed']:.2f} s")
            due = step["elapsed"] + 1

    return callback


def _readings(columns: dict[str, str]) -> list[tuple[str, str]]:
    headings = {"date": "Dates", "text": "Text", "ignored": "Ignored"}
    named = {kind: [name for name in columns if columns[name] == kind] for kind in headings}
    return [(headings[kind], some_of(names)) for kind, names in named.items()]


def _verdict(scoring: str, scores: dict[str, Any]) -> str:
    if math.isnan(scores["uncertainty"]):
        return "nothing beat the baseline; the model always answers with the commonest class"
    score = f"{scoring} {scores['score']:.4f} ± {scores['uncertainty']:.4f}"
    score += f", on {scores['rows']:,} held-out rows"
    return score if scores["beats_baseline"] else f"nothing beat the baseline; {score}"


def _leaderboard(board: list[dict[str, Any]], scores: dict[str, Any], scoring: str) -> str:
    columns = _COLUMNS if scoring in _COLUMNS else {"score": scoring, **_COLUMNS}
    blend = [
        {**scores, "candidate": "this model", "weight": 0, "note": "blends those with a weight"}
    ]
    lines = [["Candidate", *columns.values(), "Weight", ""]]
    for row in board if math.isnan(scores["uncertainty"]) else blend + board:
        figures = ["" if math.isnan(row[name]) else f"{row[name]:.4f}" for name in columns]
        weight = f"{row['weight']:.0%}" if row["weight"] else ""
        lines.append([row["candidate"], *figures, weight, describe(row["note"])])
    first, *widths, _ = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths), remark]).rstrip()
        for name, *figures, remark in lines
    )
