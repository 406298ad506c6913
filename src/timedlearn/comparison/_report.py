"""The HTML report of a `Comparison`, which it reads through its public methods."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from timedlearn._output import page, picture, table, tag
from timedlearn.comparison import _text
from timedlearn.comparison._records import Plan

_SCORES = "Score on the test half against the limit."


def render(comparison: Any, plan: Plan) -> bytes:
    is_one = len(plan.datasets) == 1
    trials = comparison.trials
    machines = trials.machine[trials.machine != ""].value_counts()
    subject = comparison.datasets[0] if is_one else f"{len(plan.datasets)} data sets"
    parts = [
        *(tag("p", line) for line in _text.conclusions(comparison, plan)),
        *(_on_one_dataset if is_one else _across_datasets)(comparison, plan),
        *_problems(trials, is_one),
        tag("h2", "Hardware"),
        tag("p", "The ranks are those of these implementations, on this data and hardware."),
        table(["Machine", "Trials"], machines.items()),
        tag("h2", "Settings"),
        table(["Setting", "Value"], _settings(plan)),
    ]
    return page(
        "Classifiers compared under a time limit" + f", on {subject}" * bool(subject), parts
    )


def _on_one_dataset(comparison: Any, plan: Plan) -> Iterator[str]:
    yield tag("p", _text.describe_dataset(plan, *plan.datasets))
    yield picture(comparison.plot_scores, _SCORES)
    for limit in comparison.time_limits:
        yield tag("h2", f"At {limit:g} s")
        yield table(*_text.summary_cells(comparison, limit))
        yield from _tests(comparison, limit)
        yield picture(
            partial(comparison.plot_correlation, limit),
            "Each cell compares the training sets of two repeats; 0 means independent.",
        )
        yield picture(
            partial(comparison.plot_samples, limit),
            "A sample of the first repeat's learning half, on its first two principal "
            "components if it has more than two features.",
        )


def _across_datasets(comparison: Any, plan: Plan) -> Iterator[str]:
    for limit in comparison.time_limits:
        yield tag("h2", f"Across the data sets, at {limit:g} s")
        yield tag("p", f"Each cell has the mean {comparison.scoring} and, in brackets, its rank.")
        yield table(*_text.dataset_cells(comparison, limit))
        yield from _tests(comparison, limit)
    for name in plan.datasets:
        alone = comparison.subset(datasets=name)
        yield tag("h2", name)
        yield tag("p", _text.describe_dataset(plan, name))
        for limit, advice in zip(alone.time_limits, _text.advice(alone), strict=True):
            yield tag("p", advice)
            yield table(*_text.summary_cells(alone, limit))
        yield picture(alone.plot_scores, _SCORES)


def _tests(comparison: Any, limit: float) -> Iterator[str]:
    pvalues = comparison.nemenyi(limit)
    yield picture(
        partial(comparison.plot_critical_difference, limit),
        "Rank 1 is best. A bar joins those that the tests cannot tell apart at p = 0.05.",
    )
    yield tag("h3", "Nemenyi's p-values")
    rows = ([label, *map(_pvalue, row)] for label, row in pvalues.iterrows())
    yield table(["", *pvalues.columns], rows)


def _problems(trials: Any, is_one: bool) -> Iterator[str]:
    flagged = trials[(trials.status != "ok") | (trials.message != "")]
    if len(flagged):
        columns = {} if is_one else {"dataset": "Data"}
        columns |= {"estimator": "Estimator", "selection": "Selection", "time_limit": "Limit (s)"}
        columns |= {"status": "Status", "message": "Message"}
        counts = flagged.groupby(list(columns), sort=False).size()
        yield tag("h2", "Late trials, failures and warnings")
        yield table([*columns.values(), "Trials"], ([*key, n] for key, n in counts.items()))


def _pvalue(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def _settings(plan: Plan) -> Iterator[tuple[str, str]]:
    names = ("n_repeats", "scoring", "random_state", "n_threads", "max_test_size", "preprocessor")
    values = [(name, getattr(plan, name)) for name in names]
    for name, value in [*values, *plan.learner.items(), *plan.estimators.items()]:
        yield name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
