"""``timedlearn cluster``: group a file's rows with `OPFClustering`, and show the groups' sizes."""

import argparse
import time
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._output import aligned, report
from timedlearn.cli._overwrite import Output, check_outputs
from timedlearn.cli._picture import check_picture, save_picture

_MOST_LISTED = 10  # clusters, which is also the number of Matplotlib's colours
_MOST_DRAWN = 20_000  # rows


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_data(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write each row's cluster here, or to -; .csv, .tsv, .xlsx and .parquet get a header",
    )
    add(
        "--keep",
        metavar="COLUMN",
        action="append",
        default=[],
        help="copy it to the output instead",
    )
    add("--model", metavar="MODEL", help="save the model here, so that predict can place new rows")
    add("--plot", metavar="FILE", help="draw the clusters: .png, .svg or .pdf")
    add(
        "--max-neighbors",
        type=_options.count,
        default=50,
        metavar="K",
        help="the largest k to try; a larger one gives fewer clusters (default: 50)",
    )
    add(
        "--min-cluster-size",
        type=_size,
        metavar="SIZE",
        help="merge smaller clusters into their neighbours: a number of rows, or a share like 0.02",
    )
    add("--metric", default="log_euclidean", metavar="NAME", help="such as manhattan or cosine")
    _options.add_scale(parser)
    _options.add_jobs(parser)
    _options.add_force(parser)
    _options.add_json(parser)


def _size(text: str) -> int | float:
    try:
        if 0 < float(text) < 1:
            return float(text)
        return _options.count(text)
    except (ValueError, argparse.ArgumentTypeError):
        wanted = "a whole number of rows, or a share between 0 and 1"
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}") from None


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from timedlearn.cli import _data
    from timedlearn.cli._answers import write_answers

    _check_outputs(args)
    model = _model(args)
    table = _data.read(args, labels=False, keep=args.keep, ignore=[*args.ignore, *args.keep])
    encoder = _data.fit_encoder(table, scale=args.scale)
    X = encoder.transform(table.X)
    start = time.perf_counter()
    labels = model.fit_predict(X)
    elapsed = time.perf_counter() - start
    if args.model:
        _data.save_model(encoder, model, args.model)
    if args.plot:
        save_picture(_figure(X, labels, list(encoder.get_feature_names_out())), args.plot)
    if args.output:
        write_answers(args.output, "cluster", labels, table.kept)
    if args.output == "-":
        return

    sizes = np.bincount(labels)
    result = {
        "data": table.source,
        "n_samples": len(labels),
        "n_features": table.X.shape[1],
        "left_out": table.schema.target,
        "n_clusters": model.n_clusters_,
        "n_neighbors": model.n_neighbors_,
        "sizes": sizes,
        "elapsed": elapsed,
        "output": args.output,
        "model": args.model,
    }
    left_out = f"; the labels in {table.schema.target!r} are left out" * bool(table.schema.target)
    hint = "; a smaller --max-neighbors finds more" * (len(sizes) == 1 < model.n_neighbors_)
    found = f"{len(sizes):,}, with k = {model.n_neighbors_}, in {elapsed:.3f} s{hint}"
    rows = [
        ("Data", f"{table.source}: {_data.size_of(table)}{left_out}"),
        ("Clusters", found),
        *_size_rows(sizes),
        ("Saved", args.output or "no; add -o clusters.csv to keep each row's cluster"),
    ]
    report(args, result, aligned(rows))


def _check_outputs(args: argparse.Namespace) -> None:
    from timedlearn.cli._answers import answers_output

    if args.output == "-" and args.json:
        raise ValueError("--output - and --json would both write to standard output.")
    labels = answers_output(args.output, "cluster", None, args.keep)
    outputs = [labels, Output(args.model, "model"), Output(args.plot, "picture")]
    check_outputs(args, outputs, [args.data])
    check_picture(args.plot)


def _model(args: argparse.Namespace) -> Any:
    from timedlearn import OPFClustering
    from timedlearn.cli._metric import check_metric

    model = OPFClustering(
        args.max_neighbors,
        min_cluster_size=args.min_cluster_size,
        metric=args.metric,
        n_jobs=args.jobs,
    )
    check_metric(model, args.scale)
    return model


def _largest(sizes: Any) -> Any:
    return (-sizes).argsort(kind="stable")[:_MOST_LISTED]


def _size_rows(sizes: Any) -> list[tuple[str, str]]:
    total, listed = sizes.sum(), _largest(sizes)
    width = len(f"{sizes.max():,}")

    def amount(size: int) -> str:
        return f"{size:>{width},} {'row ' if size == 1 else 'rows'} {size / total:6.1%}"

    rows = [(f"  cluster {cluster}", amount(sizes[cluster])) for cluster in listed]
    if others := len(sizes) - len(listed):
        hint = "--min-cluster-size merges small clusters"
        rows.append((f"  {others:,} more", f"{amount(total - sizes[listed].sum())}  ({hint})"))
    return rows


def _figure(X: Any, labels: Any, names: list[str]) -> Any:
    """Draw the rows on their one or two features, or else on two principal components."""
    import numpy as np
    from matplotlib.figure import Figure

    sizes = np.bincount(labels)
    drawn = np.random.default_rng(0).permutation(len(X))[:_MOST_DRAWN]
    points, labels = np.asarray(X)[drawn], labels[drawn]
    if points.shape[1] == 1:
        points, names = np.column_stack([points, labels]), [*names, "cluster"]
    elif points.shape[1] > 2:
        points, names = _principal_plane(points), ["principal component 1", "principal component 2"]

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes, listed = figure.subplots(), _largest(sizes)
    style: dict[str, Any] = {"s": np.clip(2e4 / len(points), 2, 20), "lw": 0, "rasterized": True}
    for cluster in listed:
        title = f"{cluster}: {sizes[cluster]:,} row{'' if sizes[cluster] == 1 else 's'}"
        axes.scatter(*points[labels == cluster].T, label=title, **style)
    if others := len(sizes) - len(listed):
        rest = points[~np.isin(labels, listed)]
        axes.scatter(*rest.T, label=f"{others:,} more", color="0.82", zorder=0, **style)
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    legend = figure.legend(title="Cluster", loc="outside right upper", frameon=False)
    for handle in legend.legend_handles:
        handle.set(sizes=[30], rasterized=False)  # type: ignore[union-attr]
    return figure


def _principal_plane(points: Any) -> Any:
    from sklearn.utils.extmath import randomized_svd

    centred = points - points.mean(axis=0)
    directions = randomized_svd(centred, 2, random_state=0)[2]
    return centred @ directions[[0, -1]].T  # a single row has only one
