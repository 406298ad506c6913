"""``timedlearn auto``: fit an `AutoClassifier` to a file, show the leaderboard, and save it."""

import argparse
import math
import sys
from collections.abc import Callable
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, note, one_line, report, some_of
from timedlearn.cli._overwrite import Output, check_outputs

_KINDS = ("number", "category", "date", "text")
_STOPS = {"converged": "nothing could improve", "time_limit": "the time was up"}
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
        "--candidates",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="NAMES",
        help="some of boost,trees,network,lsvm,ksvm,knn,opf (default: all)",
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
    from timedlearn.auto import AutoClassifier
    from timedlearn.cli import _data

    check_outputs(args, [Output(args.output, "model"), Output(args.report, "report")], [args.data])
    table = _data.read(args, columns=dict(args.column))
    columns = {_column(table, name): kind for name, kind in args.column}
    columns |= {name: "category" for name in args.nominal if name in table.X}
    extras = {"groups": args.groups, "sample_weight": args.weights}
    extras = {role: _column(table, name) for role, name in extras.items() if name}
    columns |= dict.fromkeys(extras.values(), "ignored")
    is_terminal = sys.stderr.isatty()
    model = AutoClassifier(
        time_limit=args.time_limit,
        scoring=args.scoring,
        candidates=args.candidates,
        columns=columns or None,
        callback=None if args.quiet or is_terminal else _log(args.scoring),
        verbose=int(is_terminal and not args.quiet),
        n_jobs=args.jobs,
        random_state=args.seed,
    )
    model.fit(table.X, table.y, **{role: table.X[name] for role, name in extras.items()})
    model.set_params(callback=None, verbose=0)
    if args.output:
        _data.save_model(table.recorder(), model, args.output)
    if args.report:
        model.report(args.report)

    board = model.leaderboard_.to_dict("records")
    result = {
        "data": table.source,
        "target": table.schema.target,
        "n_samples": len(table.y),
        "n_features": table.X.shape[1],
        "classes": model.classes_,
        "columns": model.columns_,
        "scoring": args.scoring,
        **model.scores_,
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
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        *_readings(model.columns_),
        ("Time", f"{model.elapsed_:.3f} s{limit}; {stop} (--seed {args.seed})"),
        ("Score", _verdict(args.scoring, model.scores_)),
        ("Saved", args.output or "no; add -o model.npz to keep the model"),
        *([("Report", args.report)] if args.report else []),
    ]
    report(args, result, f"{_leaderboard(board, model.scores_, args.scoring)}\n\n{aligned(rows)}")


def _column_and_kind(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name or kind not in (*_KINDS, "ignored"):
        raise argparse.ArgumentTypeError(f"expected NAME={'|'.join(_KINDS)}, got {text!r}")
    return name, kind


def _column(table: Any, name: str) -> str:
    """Find a feature by its name, in any letter case."""
    alike = [own for own in table.X if own.casefold() == name.strip().casefold()]
    if name not in table.X and len(alike) != 1:
        raise ValueError(f"{table.source} has no feature {name!r}, only {some_of(list(table.X))}.")
    return name if name in table.X else alike[0]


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
    return [(headings[kind], some_of(names)) for kind, names in named.items() if names]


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
        lines.append([row["candidate"], *figures, weight, one_line(row["note"])])
    first, *widths, _ = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths), remark]).rstrip()
        for name, *figures, remark in lines
    )
