"""``timedlearn learn``: fit a `TimedLearner` to a file, score it on held-out rows, and save it."""

import argparse
import itertools
import sys
import time
from collections.abc import Callable
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, note, report
from timedlearn.cli._overwrite import Output, check_outputs

_ESTIMATORS = {
    "opf": "Optimum-Path Forest, the default",
    "knn": "k-NN",
    "lsvm": "linear SVM",
    "ksvm": "RBF SVM",
    "boost": "boosted trees",
    "trees": "random trees",
    "knn-opf": "OPF on the k-NN graph",
    "semi-opf": "OPF that also learns from rows with no label",
}
_SHARE_TO_PRUNE_BY = 1 / 3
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
    _options.add_learning(parser)
    add("--iteration-time-limit", type=_options.seconds, metavar="SECONDS", help="for each step")
    add("--max-iter", type=_options.count, metavar="N", help="stop after N iterations")
    add(
        "--estimator",
        choices=_ESTIMATORS,
        metavar="NAME",
        default="opf",
        help=", ".join(f"{name} ({what})" for name, what in _ESTIMATORS.items()),
    )
    add("--metric", metavar="NAME", help="for the OPFs and knn, such as manhattan or chi_squared")
    add(
        "--prune",
        nargs="?",
        const=0.01,
        type=_options.share,
        metavar="LOSS",
        help="drop the rows that the OPF does not need, losing at most this much accuracy (0.01)",
    )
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
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.cli import _data

    check_outputs(args, [Output(args.output, "model")], [args.data])
    learner = _learner(args)
    if args.estimator == "semi-opf":
        args.unlabelled = "keep"
    table = _data.read(args)
    learn, prune_by, held = _split(args, table.y)
    encoder = _data.fit_encoder(table, learn, args.scale)

    def rows_of(chosen: Any) -> Any:
        return encoder.transform(table.X.iloc[chosen])

    X = rows_of(learn)
    learner.warm_up()
    learner.callback = None if args.quiet or learner.verbose else _log()
    model = learner.fit(X, table.y[learn]).set_params(callback=None, verbose=0)
    if args.prune is not None:
        model = learner.estimator_.prune(rows_of(prune_by), table.y[prune_by], max_loss=args.prune)
    if args.output:
        _data.save_model(encoder, model, args.output)
    scores = _data.scores(table.y[held], model.predict(rows_of(held))) if len(held) else {}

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
    if args.estimator == "semi-opf":
        result["n_unlabelled"] = sum(label is None for label in table.y)
    pruning = []
    if args.prune is not None:
        result["n_pruned"] = kept = len(model.kept_indices_)
        how = f"to {kept:,} of {len(learner.support_):,} rows, by {len(prune_by):,} other rows"
        pruning = [("Pruned", how)]
    limit = f" of {args.time_limit:g} s" if args.time_limit else ""
    stop = _STOPS.get(learner.stop_reason_, learner.stop_reason_)
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        ("Model", f"{args.estimator}, trained on {len(learner.support_):,} of {len(learn):,} rows"),
        (
            "Time",
            f"{learner.elapsed_:.3f} s{limit}; stopped at iteration {learner.n_iter_}: {stop}",
        ),
        *pruning,
        (
            "Held out",
            f"{len(held):,} rows (--seed {args.seed})" if scores else "no rows, so no score",
        ),
        *(_data.score_rows(scores) if scores else []),
        ("Saved", args.output or "no; add -o model.npz to keep the model"),
    ]
    report(args, result, aligned(rows))


def _split(args: argparse.Namespace, y: Any) -> tuple[Any, Any, Any]:
    """Return the rows to learn from, to prune by and to score on. Unlabelled ones are learned."""
    import numpy as np
    import pandas as pd

    from timedlearn.comparison import split_rows

    labelled = np.flatnonzero(pd.notna(y))
    held = labelled[split_rows(y[labelled], args.holdout, args.seed)[1]]
    learn = np.delete(np.arange(len(y)), held)
    if args.prune is None:
        return learn, learn[:0], held
    kept, prune_by = split_rows(y[learn], _SHARE_TO_PRUNE_BY, args.seed)
    if not len(prune_by):
        raise ValueError("There are too few rows to prune: some class needs three to learn from.")
    return learn[kept], learn[prune_by], held


def _log() -> Callable[[Any], None]:
    """Make the progress for a log file, where a bar cannot be redrawn: at most a line a second."""
    start, iterations, due = time.perf_counter(), itertools.count(1), 0.0

    def callback(model: Any) -> None:
        nonlocal due
        iteration, elapsed = next(iterations), time.perf_counter() - start
        if elapsed >= due:
            note(f"Learning: iteration {iteration} after {elapsed:.2f} s")
            due = elapsed + 1

    return callback


def _learner(args: argparse.Namespace) -> Any:
    from timedlearn.classifiers import preset
    from timedlearn.cli._metric import check_metric
    from timedlearn.learning import TimedLearner

    if args.prune is not None and args.estimator != "opf":
        raise ValueError(f"--prune is for opf, not {args.estimator}.")
    estimator = preset(args.estimator)
    wanted = {"n_jobs": args.jobs, "unlabelled": None}  # so that a file's -1 stays a class
    estimator.set_params(**{name: wanted[name] for name in wanted.keys() & estimator.get_params()})
    if args.metric:
        if "metric" not in estimator.get_params():
            raise ValueError(f"--metric is for the OPFs and knn, not {args.estimator}.")
        check_metric(estimator.set_params(metric=args.metric), args.scale)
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
