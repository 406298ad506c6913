"""``timedlearn compare``: run the paper's protocol on a file, or show a results file."""

import argparse
import dataclasses
import os
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from timedlearn.cli import _options
from timedlearn.cli._output import check_output, one_line, report

if TYPE_CHECKING:
    from timedlearn.comparison import Comparison


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If DATA is a results file, its comparison is shown and nothing is run."
    _options.add_data(parser)
    add = parser.add_argument
    add(
        "--estimators",
        nargs="+",
        default=["opf", "knn", "lsvm", "ksvm"],
        metavar="NAME",
        help="some of opf, knn, lsvm and ksvm (default: all)",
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
    _options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn.comparison import Comparison
    from timedlearn.comparison._results_file import is_results_file, refuse_to_replace

    check_output(args.report, args.data)
    if args.report:
        refuse_to_replace(args.report)
        if args.results and os.path.realpath(args.results) == os.path.realpath(args.report):
            raise ValueError("--results and --report name the same file.")
        import_module("timedlearn.comparison._plots")  # say now if Matplotlib is missing
    comparison = Comparison.load(args.data) if is_results_file(args.data) else _compare(args)
    _show(args, comparison)
    if args.report:
        comparison.report(args.report)


def _compare(args: argparse.Namespace) -> "Comparison":
    from joblib import parallel_config

    from timedlearn.cli._data import read
    from timedlearn.comparison import compare
    from timedlearn.io import TableEncoder

    check_output(args.results, args.data)
    table = read(args)
    with ExitStack() as stack:
        if args.scheduler:
            try:
                from distributed import Client
            except ImportError:
                raise ImportError("--scheduler needs: pip install 'timedlearn[dask]'") from None
            client = stack.enter_context(Client(args.scheduler))
            stack.enter_context(parallel_config("dask", client=client))
        return compare(
            args.estimators,
            table.X,
            table.y,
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
    from timedlearn.comparison._report import summary_cells, verdicts

    plan, summary = comparison._plan, comparison.summary()
    lines, advice = [], []
    for limit in comparison.time_limits:
        rows = summary[summary.time_limit == limit]
        headings, cells = summary_cells(rows, plan.scoring_name)
        table = [[one_line(cell) for cell in row] for row in [headings, *cells]]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines.append(f"Time limit {limit:g} s")
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table] + [""]
        if rows.score_mean.notna().any():
            recommendation = dataclasses.asdict(comparison.recommendation(limit))
            advice.append(recommendation | {"friedman_pvalue": comparison.friedman(limit).pvalue})
    if not advice:
        raise ValueError(f"Every trial failed: {comparison.trials.message[0]}")
    gap = comparison.critical_difference
    lines += map(one_line, verdicts(comparison))
    lines.append(f"Critical difference {gap:.4f}; seed {plan.random_state}.")
    result = {
        "scoring": plan.scoring_name,
        "seed": plan.random_state,
        "repeats": comparison.n_repeats,
        "critical_difference": gap,
        "recommendations": advice,
        "summary": summary.to_dict("records"),
    }
    report(args, result, "\n".join(lines))
