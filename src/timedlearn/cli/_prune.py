"""``timedlearn prune``: fit a `NearestMatrixClassifier` to a file and show what pruning cost."""

import argparse
import sys
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, note, report
from timedlearn.cli._overwrite import Output, check_outputs
from timedlearn.cli._picture import check_picture, save_picture


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_data(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="save the model, with its preprocessing, here")
    add(
        "--estimator",
        choices=("svm", "tree", "logistic", "knn", "opf"),
        default="svm",
        help="the base learner (default: svm, a Gaussian SVM)",
    )
    add(
        "--prune",
        choices=("both", "classifiers", "matrices", "none"),
        default="both",
        help="what may be dropped (default: both)",
    )
    add("--neighbors", type=_options.count, default=1, metavar="K", help="that vote (default: 1)")
    add("-t", "--time-limit", type=_options.seconds, metavar="SECONDS", help="to train and prune")
    add("--iteration-time-limit", type=_options.seconds, metavar="SECONDS", help="a generation's")
    add("--max-evaluations", type=_options.count, metavar="N", help="(default: up to 10,000)")
    add("--plot", metavar="FILE", help="draw the search and the pairs kept: .png, .svg or .pdf")
    _options.add_scale(parser)
    _options.add_holdout(parser)
    _options.add_seed(parser)
    _options.add_jobs(parser)
    add("--quiet", action="store_true", help="show no progress")
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.cli import _data
    from timedlearn.comparison import split_rows
    from timedlearn.pairwise import PairwiseClassifier

    check_outputs(args, [Output(args.output, "model"), Output(args.plot, "picture")], [args.data])
    check_picture(args.plot)
    table = _data.read(args)
    learn, held = split_rows(table.y, args.holdout, args.seed)
    encoder = _data.fit_encoder(table, learn, args.scale)
    X, y = encoder.transform(table.X.iloc[learn]), table.y[learn]
    if not args.quiet:
        note(f"Training on {len(y):,} rows")
    model = _model(args).fit(X, y).set_params(verbose=0)
    elapsed = model.elapsed_
    if args.output:
        _data.save_model(encoder, model, args.output)
    if args.plot:
        _plot(model, args.plot)

    m, kept = len(model.classes_), len(model.references_)
    n_pairs = m * (m - 1) // 2
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}"),
        ("Classifiers", f"{len(model.pairs_):,} of {n_pairs:,} kept ({args.estimator})"),
        ("Matrices", f"{kept:,} of {len(y):,} kept"),
        ("Time", f"{elapsed:.3f} s" + (f" of {args.time_limit:g} s" if args.time_limit else "")),
        ("Held out", f"{len(held):,} rows (--seed {args.seed})" if len(held) else "no rows"),
    ]
    scores: dict[str, Any] = {}
    if len(held):
        queries, truth = encoder.transform(table.X.iloc[held]), table.y[held]
        scores = _data.scores(truth, model.predict(queries))
        voting = PairwiseClassifier(model.estimator, aggregation="weighted", n_jobs=args.jobs)
        voting.fit(X, y)
        unpruned = _data.scores(truth, voting.predict(queries))
        for (heading, ours), (_, theirs) in zip(
            *map(_data.score_rows, (scores, unpruned)), strict=True
        ):
            rows.append((heading, f"{ours} (weighted voting of all pairs: {theirs})"))
        scores = {**scores, "weighted_voting": unpruned}
    rows.append(("Saved", args.output or "no; add -o model.npz to keep the model"))
    result = {
        "data": table.source,
        "target": table.schema.target,
        "n_samples": len(table.y),
        "n_features": table.X.shape[1],
        "classes": model.classes_,
        "estimator": args.estimator,
        "n_learn": len(learn),
        "n_test": len(held),
        "n_pairs": n_pairs,
        "pairs": model.classes_[model.pairs_],
        "n_references": kept,
        "time_limit": args.time_limit,
        "elapsed": elapsed,
        "stop_reason": model.stop_reason_,
        **scores,
        "seed": args.seed,
        "output": args.output,
    }
    report(args, result, aligned(rows))


def _model(args: argparse.Namespace) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    from timedlearn.neighbors import KNNClassifier
    from timedlearn.opf import OPFClassifier
    from timedlearn.pairwise import NearestMatrixClassifier

    learners = {
        "svm": None,
        "tree": DecisionTreeClassifier(min_samples_leaf=2, random_state=args.seed),
        "logistic": LogisticRegression(max_iter=1000),
        "knn": KNNClassifier(3),
        "opf": OPFClassifier(),
    }
    return NearestMatrixClassifier(
        learners[args.estimator],
        n_neighbors=args.neighbors,
        prune=None if args.prune == "none" else args.prune,
        time_limit=args.time_limit,
        iteration_time_limit=args.iteration_time_limit,
        max_evaluations=args.max_evaluations,
        verbose=int(sys.stderr.isatty() and not args.quiet),
        n_jobs=args.jobs,
        random_state=args.seed,
    )


def _plot(model: Any, path: str) -> None:
    from matplotlib.figure import Figure

    widths = [3, 2] if model.history_ else [2]
    figure = Figure(figsize=(2.2 * sum(widths), 4.4), layout="constrained")
    panels = figure.subplots(ncols=len(widths), width_ratios=widths, squeeze=False)[0]
    if model.history_:
        model.plot_convergence(panels[0])
    model.plot_pairs(panels[-1])
    save_picture(figure, path)
