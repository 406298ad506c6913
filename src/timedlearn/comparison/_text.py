"""A comparison's tables and remarks in words, for the report and for the terminal."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from timedlearn.comparison._records import TIMED_ROWS, Plan, learning_rows

_BUSY = 0.2
_BASELINE = "majority class"


class Cells(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def as_text(comparison: Any, plan: Plan) -> str:
    lines = [describe_dataset(plan, name) for name in plan.datasets] + [""]
    is_one = len(plan.datasets) == 1
    for limit in comparison.time_limits:
        for name in plan.datasets:
            lines.append(f"Time limit {limit:g} s" + ("" if is_one else f", on {name}"))
            lines += _aligned(summary_cells(comparison.subset(datasets=name), limit))
        if not is_one:
            lines.append(f"Time limit {limit:g} s, mean {comparison.scoring} on each data set")
            lines += _aligned(dataset_cells(comparison, limit))
    lines += conclusions(comparison, plan)
    gap = comparison.critical_difference
    lines.append(f"Critical difference {gap:.4f}; seed {comparison.random_state}.")
    return "\n".join(map(_printable, lines))


def describe_dataset(plan: Plan, name: str) -> str:
    dataset = plan.datasets[name]
    n_test = dataset.n_rows - learning_rows(dataset.n_rows, len(dataset.classes))
    n_timed = min(TIMED_ROWS, n_test, plan.max_test_size or n_test)
    return (
        f"{name or 'The data'}: {dataset.n_rows:,} rows, {dataset.n_columns:,} columns, "
        f"{len(dataset.classes):,} classes. Prediction is timed on {n_timed:,} rows."
    )


def advice(comparison: Any) -> Iterator[str]:
    """Give the recommendation at each limit."""
    for limit in comparison.time_limits:
        try:
            yield str(comparison.recommendation(limit))
        except ValueError as all_failed:
            yield str(all_failed)


def conclusions(comparison: Any, plan: Plan) -> list[str]:
    """Give the advice, and what a reader must know to weigh it."""
    lines, trials = list(advice(comparison)), comparison.trials
    if (done := comparison.n_repeats) < plan.n_repeats:
        lines.append(f"The run is unfinished: {done} of {plan.n_repeats} repeats count.")
    if n_waited := (trials.waited > _BUSY * trials.time_limit).sum():
        lines.append(
            f"The machine was busy: {n_waited} of {len(trials)} trials spent over {_BUSY:.0%} of "
            "their limit waiting for a core."
        )
    if len(set(trials.machine) - {""}) > 1:
        lines.append("The trials ran on unlike machines or versions, which blurs the ranks.")
    return lines


def summary_cells(comparison: Any, limit: float) -> Cells:
    """Word the summary on one data set, with the baseline last."""
    summary = comparison.summary()
    summary = summary[summary.time_limit == limit]
    headings = ["Estimator", "Selection", comparison.scoring, "Rows", "Seconds", "Predict (ms)"]
    headings += ["Mean rank", "Late", "Failed"]
    rows = [
        [
            row.estimator,
            row.selection,
            _number(row.score_mean, ".4f", row.score_std),
            _number(row.n_train_mean, ",.0f", row.n_train_std),
            _number(row.elapsed_mean, ".2f"),
            _number(1000 * row.predict_time_mean, ",.2f"),
            f"{row.mean_rank:.2f}",
            str(row.late),
            str(row.failed),
        ]
        for row in summary.itertuples()
    ]
    if not math.isnan(baseline := summary.baseline.iloc[0]):
        rows.append([_BASELINE, "baseline", f"{baseline:.4f}", *[""] * (len(headings) - 3)])
    return Cells(headings, rows)


def dataset_cells(comparison: Any, limit: float) -> Cells:
    """Word Demšar's table: each mean score with its rank, and the mean ranks below."""
    scores, ranks, trials = comparison.scores(limit), comparison.ranks(limit), comparison.trials
    baselines = trials.baseline.groupby(trials.dataset).mean()
    rows = []
    for name in scores.index:
        pairs = zip(scores.loc[name], ranks.loc[name], strict=True)
        cells = [f"{_number(score, '.4f')} ({rank:g})" for score, rank in pairs]
        rows.append([name, *cells, _number(baselines[name], ".4f")])
    rows.append(["Mean rank", *(f"{mean:.2f}" for mean in ranks.mean()), ""])
    return Cells(["Data", *scores.columns, _BASELINE], rows)


def _number(mean: float, style: str, deviation: float = math.nan) -> str:
    if math.isnan(mean):
        return "none"
    return f"{mean:{style}}" + ("" if math.isnan(deviation) else f" ± {deviation:{style}}")


def _aligned(cells: Cells) -> list[str]:
    rows = [[_printable(cell) for cell in row] for row in [cells.headings, *cells.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + [""]


def _printable(text: str) -> str:
    """Spell out line breaks and other control characters, which a name may hold."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
