"""``timedlearn compare``: run the paper's protocol on some files, or show a results file."""

import argparse
import dataclasses
import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from timedlearn.cli import _options
from timedlearn.cli._output import report
from timedlearn.cli._overwrite import Output, check_outputs

if TYPE_CHECKING:
    from timedlearn.comparison import Comparison


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If DATA is a results file, its comparison is shown and nothing is run."
    _options.add_data(parser)
    add = parser.add_argument
    add("more_data", nargs="*", metavar="MORE_DATA", help="further data sets, to rank across all")
    add(
        "--estimators",
        nargs="+",
        default=["opf", "knn", "lsvm", "ksvm"],
        metavar="NAME",
        help="some of opf, knn, lsvm, ksvm, boost, trees, semi-opf, knn-opf and auto "
        "(default: the first four)",
    )
    add(
        "--time-limits",
        nargs="+",
        type=_options.seconds,
        default=[1.0, 5.0],
        metavar="SECONDS",
        help="the limits to compare at (default: 1 5)",
    )
    add("--repeats", type=_options.count, default=10, metavar="N", help="splits (default: 10)")
    add(
        "--selections",
        nargs="+",
        choices=("errors", "random", "auto"),
        default=["errors"],
        help="how rows are chosen; several run side by side (default: errors)",
    )
    add("--scoring", default="f1_macro", metavar="NAME", help="a scikit-learn scorer (f1_macro)")
    add("--max-test-size", type=_options.count, metavar="N", help="score on at most N rows")
    add("--strict", action="store_true", help="fit in a process that is ended at the deadline")
    _options.add_scale(parser)
    add("--results", metavar="FILE", help="keep each trial in FILE, and resume from it")
    add("--report", metavar="FILE", help="write an HTML page of tables and pictures")
    add("--jobs", type=_options.count, metavar="N", help="trials at once (default: one a core)")
    add(
        "--threads", type=_options.count, default=1, metavar="N", help="for each trial (default: 1)"
    )
    add("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    add("--quiet", action="store_true", help="show no progress")
    _options.add_seed(parser)
    parser.set_defaults(seed=None)  # so that a resumed run takes the seed in its file
    _options.add_force(parser)
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.comparison import Comparison, is_results_file

    paths = [args.data, *args.more_data]
    check_outputs(
        args, [Output(args.results, "results file"), Output(args.report, "report")], paths
    )
    if args.report and find_spec("matplotlib") is None:  # better now than after the trials
        raise ImportError("--report needs Matplotlib: pip install 'timedlearn[plot]'")
    stored = [path for path in paths if is_results_file(path)]
    if stored and args.more_data:
        raise ValueError(f"{stored[0]} is a results file. Show it alone, or resume with --results.")
    comparison = Comparison.load(args.data) if stored else _compare(args, paths)
    _show(args, comparison)
    if args.report:
        comparison.report(args.report)


def _read_all(args: argparse.Namespace, paths: list[str]) -> dict[str, tuple[Any, Any]]:
    """Name each data set after its file, and after its folders only if two names are the same."""
    from timedlearn.cli._data import identifiers, read

    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ValueError("A data set is given twice, and would count twice in the ranks.")
    names = ["standard input" if path == "-" else Path(path).name for path in paths]
    names = names if len(set(names)) == len(names) else paths
    tables = (read(argparse.Namespace(**vars(args) | {"data": path})) for path in paths)
    pairs = ((table.X.drop(columns=identifiers(table)), table.y) for table in tables)
    return dict(zip(names, pairs, strict=True))


def _compare(args: argparse.Namespace, paths: list[str]) -> "Comparison":
    from joblib import parallel_config

    from timedlearn.comparison import compare
    from timedlearn.io import TableEncoder

    datasets = _read_all(args, paths)
    with ExitStack() as stack:
        if args.scheduler:
            try:
                from distributed import Client
            except ImportError:
                raise ImportError("--scheduler needs: pip install 'timedlearn[dask]'") from None
            client = stack.enter_context(Client(args.scheduler))
            stack.enter_context(parallel_config("dask", client=client))
        return compare(
            [name for names in args.estimators for name in names.split(",")],
            datasets,
            time_limits=args.time_limits,
            n_repeats=args.repeats,
            scoring=args.scoring,
            random_state=args.seed,
            selections=args.selections,
            strict=args.strict,
            preprocessor=TableEncoder(scale=args.scale),
            max_test_size=args.max_test_size,
            results_file=args.results,
            n_jobs=args.jobs or -1,
            n_threads=args.threads,
            progress=not args.quiet,
        )


def _show(args: argparse.Namespace, comparison: "Comparison") -> None:
    result = _figures(comparison)
    if not result["recommendations"]:
        raise ValueError(f"Every trial failed: {comparison.trials.message[0]}")
    alone = {name: comparison.subset(datasets=name) for name in comparison.datasets}
    result["datasets"] = {name: _figures(each) for name, each in alone.items()}
    settings = {"scoring": comparison.scoring, "seed": comparison.random_state}
    report(args, settings | result, comparison.to_text())


def _figures(comparison: "Comparison") -> dict[str, Any]:
    summary = comparison.summary()
    advice = [
        dataclasses.asdict(comparison.recommendation(limit))
        | {"friedman_pvalue": comparison.friedman(limit).pvalue}
        for limit in summary.dropna(subset="score_mean").time_limit.unique()
    ]
    return {
        "repeats": comparison.n_repeats,
        "critical_difference": comparison.critical_difference,
        "recommendations": advice,
        "summary": summary.to_dict("records"),
    }
