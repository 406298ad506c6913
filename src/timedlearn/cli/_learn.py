"""``timedlearn learn``: fit a `TimedLearner` to a file, score it on held-out rows, and save it."""

import argparse
import itertools
import sys
from collections.abc import Callable
from typing import Any

from timedlearn._engine.deadline import Timer
from timedlearn.cli import _options
from timedlearn.cli._output import aligned, check_output, note, report

_STOPS = {
    "converged": "nothing was left to learn",
    "time_limit": "the time was up",
    "iteration_time_limit": "no step fitted in the iteration's limit",
    "max_iter": "the last iteration was reached",
    "error": "the estimator failed",
}


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_data(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="save the model, with its preprocessing, here")
    add(
        "-t",
        "--time-limit",
        type=lambda text: None if text == "none" else _options.seconds(text),
        default=1.0,
        metavar="SECONDS",
        help="for learning, apart from reading and scoring; or none (default: 1)",
    )
    add("--iteration-time-limit", type=_options.seconds, metavar="SECONDS", help="for each step")
    add("--max-iter", type=_options.count, metavar="N", help="stop after N iterations")
    add(
        "--estimator",
        choices=("opf", "knn", "lsvm", "ksvm"),
        default="opf",
        help="Optimum-Path Forest (the default), k-NN, linear SVM or RBF SVM",
    )
    add("--metric", metavar="NAME", help="for opf and knn, such as manhattan or chi_squared")
    add(
        "--selection",
        choices=("auto", "errors", "random"),
        default="auto",
        help="the rows to add: whichever pay (the default), misclassified ones, or random ones",
    )
    add("--strict", action="store_true", help="fit in a process that is ended at the deadline")
    _options.add_scale(parser)
    _options.add_holdout(parser)
    _options.add_seed(parser)
    _options.add_jobs(parser)
    add("--quiet", action="store_true", help="show no progress")
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.cli import _data

    check_output(args.output, args.data)
    learner = _learner(args)
    table = _data.read(args)
    learn, held = _data.hold_out(table.y, args.holdout, args.seed)
    encoder = _data.fit_encoder(table, learn, args.scale)
    X = encoder.transform(table.X.iloc[learn])
    learner.warm_up()
    learner.callback = None if args.quiet or learner.verbose else _log()
    learner.fit(X, table.y[learn]).set_params(callback=None, verbose=0)
    if args.output:
        _data.save_model(encoder, learner, args.output)
    scores: dict[str, float] = {}
    if len(held):
        predicted = learner.predict(encoder.transform(table.X.iloc[held]))
        scores = _data.scores(table.y[held], predicted)

    result = {
        "data": table.source,
        "target": table.schema.target,
        "n_samples": len(table.y),
        "n_features": table.X.shape[1],
        "classes": learner.classes_,
        "estimator": args.estimator,
        "n_learn": len(learn),
        "n_train": len(learner.support_),
        "n_test": len(held),
        "n_iter": learner.n_iter_,
        "time_limit": args.time_limit,
        "elapsed": learner.elapsed_,
        "stop_reason": learner.stop_reason_,
        **scores,
        "seed": args.seed,
        "output": args.output,
    }
    limit = f" of {args.time_limit:g} s" if args.time_limit else ""
    stop = _STOPS.get(learner.stop_reason_, learner.stop_reason_)
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        ("Model", f"{args.estimator}, trained on {len(learner.support_):,} of {len(learn):,} rows"),
        (
            "Time",
            f"{learner.elapsed_:.3f} s{limit}; stopped at iteration {learner.n_iter_}: {stop}",
        ),
        (
            "Held out",
            f"{len(held):,} rows (--seed {args.seed})" if scores else "no rows, so no score",
        ),
        *(_data.score_rows(scores) if scores else []),
        ("Saved", args.output or "no; add -o model.npz to keep the model"),
    ]
    report(args, result, aligned(rows))


def _log() -> Callable[[Any], None]:
    """Make the progress for a log file, where a bar cannot be redrawn: at most a line a second."""
    timer, iterations, due = Timer(None), itertools.count(1), 0.0

    def callback(model: Any) -> None:
        nonlocal due
        iteration, elapsed = next(iterations), timer.elapsed()
        if elapsed >= due:
            note(f"Learning: iteration {iteration} after {elapsed:.2f} s")
            due = elapsed + 1

    return callback


def _learner(args: argparse.Namespace) -> Any:
    from timedlearn._engine.metrics import METRICS
    from timedlearn.classifiers import preset
    from timedlearn.learning import TimedLearner

    estimator = preset(args.estimator)
    if "metric" in estimator.get_params():
        if args.metric == "precomputed":
            raise ValueError("--metric precomputed is for Python only: a file holds features.")
        estimator.set_params(metric=args.metric or estimator.metric, n_jobs=args.jobs)
        estimator._check_parameters()
        if METRICS[estimator.metric].non_negative and args.scale != "none":
            raise ValueError(f"--metric {args.metric} takes no negative values: add --scale none.")
    elif args.metric:
        raise ValueError(f"--metric is for opf and knn, not {args.estimator}.")
    return TimedLearner(
        estimator,
        time_limit=args.time_limit,
        iteration_time_limit=args.iteration_time_limit,
        max_iter=args.max_iter,
        selection=args.selection,
        strict=args.strict,
        verbose=int(sys.stderr.isatty() and not args.quiet),
        random_state=args.seed,
    )
