"""`Comparison`: the trials of a run as tables, tests, pictures and a report.

A contestant is an estimator with a selection. Only complete repeats count, so every contestant is
ranked on the same splits. The ranking itself is in `_ranking`.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from timedlearn._checks import check_choice
from timedlearn._output import StrPath, atomic_write
from timedlearn.comparison import _report, _results_file, _statistics, _text
from timedlearn.comparison._ranking import Ranking, Recommendation
from timedlearn.comparison._records import DataSet, Plan, Record, Trial, correlate
from timedlearn.comparison._statistics import Friedman

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NUMBERS = ("time_limit", "score", "elapsed", "rank", "waited", "predict_time", "baseline")
_TRIAL_COLUMNS = (
    *("estimator", "selection", "time_limit", "repeat", "score", "n_train", "elapsed", "status"),
    *("rank", "waited", "n_iter", "stop_reason", "message", "machine"),
    *("predict_time", "baseline", "dataset"),
)


class Comparison:
    """The outcome of `compare`. `Comparison.load` opens one from its results file.

    On one data set, contestants are ranked in each repeat. On several they are ranked on each
    data set, by mean score, and `subset` gives the comparison on one. With several selections,
    contestants are named like ``"opf (errors)"``.
    """

    def __init__(self, plan: Plan, records: Iterable[Record]) -> None:
        self._plan = plan
        self._records = {record.trial: record for record in records if plan.includes(record.trial)}
        counts = Counter(trial.repeat for trial in self._records)
        whole = plan.n_trials // plan.n_repeats
        self._repeats = sorted(repeat for repeat, count in counts.items() if count == whole)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Open a results file, finished or not, without its data and without running anything.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        Comparison
        """
        return cls(*_results_file.read(path))

    def subset(
        self,
        *,
        estimators: Iterable[str] | None = None,
        selections: Iterable[str] | None = None,
        datasets: Iterable[str] | None = None,
    ) -> Self:
        """Rank only some of the trials, as if the others had not run.

        Parameters
        ----------
        estimators, selections, datasets : str or list of str, optional
            The names to keep; by default all.

        Returns
        -------
        Comparison
        """
        plan = self._plan
        names = _pick("estimators", estimators, list(plan.estimators))
        kept = _pick("datasets", datasets, list(plan.datasets))
        plan = dataclasses.replace(
            plan,
            estimators={name: plan.estimators[name] for name in names},
            selections=_pick("selections", selections, plan.selections),
            datasets={name: plan.datasets[name] for name in kept},
        )
        return type(self)(plan, self._records.values())

    @property
    def time_limits(self) -> tuple[float, ...]:
        """The limits in seconds, shortest first."""
        return tuple(self._plan.time_limits)

    @property
    def datasets(self) -> tuple[str, ...]:
        """The data sets' names. Data that came as X and y has the name ""."""
        return tuple(self._plan.datasets)

    @property
    def scoring(self) -> str:
        """The scorer's name, or "score" if it has no short one."""
        return self._plan.scoring_name

    @property
    def random_state(self) -> int:
        """The seed that repeats the splits."""
        return self._plan.random_state

    @property
    def n_repeats(self) -> int:
        """How many repeats are complete, and so are ranked."""
        return len(self._repeats)

    @property
    def critical_difference(self) -> float:
        """The gap that two mean ranks must exceed to differ at p = 0.05, if no scores are tied."""
        n_rounds, k = self._at(self.time_limits[0]).ranks.shape
        return _statistics.critical_difference(np.tile(np.arange(1.0, k + 1), (n_rounds, 1)))

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial. A failed one has no `score`; an incomplete repeat has no `rank`."""
        ranks: dict[Trial, float] = {}
        for name in self.datasets if self._repeats else ():
            alone = self.subset(datasets=name)
            for ranking in map(alone._at, self.time_limits):
                for records, own in zip(ranking.records, ranking.ranks.T, strict=True):
                    ranks.update(zip((record.trial for record in records), own, strict=True))
        place = {pair: place for place, pair in enumerate(self._plan.contestants.values())}
        order = sorted(
            self._records,
            key=lambda trial: (self.datasets.index(trial.dataset), trial[2:4], place[trial[:2]]),
        )
        rows = [{**vars(self._records[trial]), "rank": ranks.get(trial)} for trial in order]
        return pd.DataFrame(rows, columns=_TRIAL_COLUMNS).astype(dict.fromkeys(_NUMBERS, float))

    def summary(self) -> pd.DataFrame:
        """Sum up the complete repeats.

        Returns
        -------
        DataFrame
            A row for each limit and contestant, best first. Means and sample deviations leave out
            failed trials, which `mean_rank` counts as last. `leader` marks the best contestant and
            those that the tests cannot tell from it. `baseline` is the majority class's score.
        """
        return pd.DataFrame(row for limit in self.time_limits for row in self._at(limit).summary())

    def best(self, time_limit: float | None = None) -> str:
        """Name the estimator with the best mean rank. `recommendation` says how sure that is.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        str
        """
        return self.recommendation(time_limit).estimator

    def recommendation(self, time_limit: float | None = None) -> Recommendation:
        """Say what to use at this limit, and which others the tests cannot tell from it.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        Recommendation
        """
        return self._at(time_limit).recommend()

    def scores(self, time_limit: float | None = None) -> pd.DataFrame:
        """Give the scores that are ranked.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        DataFrame
            A column for each contestant. A row for each repeat or, if there are several data
            sets, for the means on each.
        """
        ranking = self._at(time_limit)
        return pd.DataFrame(ranking.scores, ranking.rounds, ranking.labels)

    def ranks(self, time_limit: float | None = None) -> pd.DataFrame:
        """Rank each row of `scores`: those on time, then the late, then the failed.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        DataFrame
        """
        ranking = self._at(time_limit)
        return pd.DataFrame(ranking.ranks, ranking.rounds, ranking.labels)

    def friedman(self, time_limit: float | None = None) -> Friedman:
        """Test that all contestants are alike; for small samples, by permutation.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        statistic, pvalue : float
        """
        return _statistics.friedman(self._at(time_limit).ranks)

    def nemenyi(self, time_limit: float | None = None) -> pd.DataFrame:
        """Test each pair of contestants; for small samples, by permutation.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        DataFrame
            The p-values, corrected for the number of pairs.
        """
        ranking = self._at(time_limit)
        pvalues = _statistics.nemenyi(ranking.ranks)
        return pd.DataFrame(pvalues, ranking.labels, ranking.labels)

    def correlation(self, contestant: str, time_limit: float | None = None) -> pd.DataFrame:
        """Correlate one contestant's training sets between the repeats on one data set.

        Parameters
        ----------
        contestant : str
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        DataFrame
            Pearson's coefficient between "was trained on" over all rows: 0 for independent sets
            of any size, and 1 for equal ones. Failed trials are left out.
        """
        ranking = self._at(time_limit)
        check_choice("contestant", contestant, ranking.labels)
        records = ranking.records[ranking.labels.index(contestant)]
        kept = {record.repeat: record.support for record in records if record.status != "failed"}
        coefficients = correlate(list(kept.values()), self._only_dataset().n_rows)
        return pd.DataFrame(coefficients, list(kept), list(kept))

    def plot_critical_difference(self, time_limit: float | None = None) -> "Figure":
        """Draw the mean ranks, with a bar joining those that the tests cannot tell apart.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return _drawing().critical_difference(self._at(time_limit))

    def plot_scores(self) -> "Figure":
        """Draw each contestant's mean score and its deviation against the time limit.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return _drawing().scores(self._plan.contestants, self.summary(), self.scoring)

    def plot_correlation(self, time_limit: float | None = None) -> "Figure":
        """Draw `correlation` for each contestant, as in the paper's Fig. 2.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        ranking = self._at(time_limit)
        tables = {label: self.correlation(label, time_limit) for label in ranking.labels}
        return _drawing().correlation(tables, ranking.limit)

    def plot_samples(self, time_limit: float | None = None) -> "Figure":
        """Draw the rows that each contestant chose in the first repeat, as in Figs. 8 and 9.

        Parameters
        ----------
        time_limit : float, optional
            One of `time_limits`; it may be left out if there is only one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        ranking = self._at(time_limit)
        first = dict(zip(ranking.labels, (own[0] for own in ranking.records), strict=True))
        return _drawing().samples(first, self._only_dataset().classes, ranking.limit)

    def to_text(self) -> str:
        """Lay out the tables and the advice, as the command prints them.

        Returns
        -------
        str
        """
        return _text.as_text(self, self._plan)

    def report(self, path: StrPath) -> None:
        """Write one self-contained HTML page: advice, tables, pictures, settings and hardware.

        Parameters
        ----------
        path : str or path
            It is replaced, unless it is a results file.
        """
        if _results_file.is_results_file(path):
            raise ValueError(f"{path} is a results file; choose another name for the report.")
        _drawing()
        content = _report.render(self, self._plan)
        with atomic_write(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return (
            f"<Comparison of {', '.join(self._plan.contestants)}: "
            f"{len(self._records)} of {self._plan.n_trials} trials>"
        )

    def _at(self, time_limit: float | None) -> Ranking:
        limit = _known_limit(time_limit, self.time_limits)
        if not self._repeats:
            raise ValueError(
                f"No repeat is complete yet: {len(self._records)} of {self._plan.n_trials} trials "
                "have run. Resume the comparison first."
            )
        return Ranking(self._plan, self._records, self._repeats, limit)

    def _only_dataset(self) -> DataSet:
        if len(self.datasets) > 1:
            raise ValueError(
                f"Training sets belong to one data set: call subset(datasets={self.datasets[0]!r})."
            )
        return self._plan.datasets[self.datasets[0]]


def _known_limit(time_limit: float | None, limits: tuple[float, ...]) -> float:
    if time_limit is None and len(limits) == 1:
        return limits[0]
    if time_limit in limits:
        return float(time_limit)
    shown = {f"{limit:.15g}": limit for limit in limits}  # 3 * 0.1 shows as 0.3
    if isinstance(time_limit, float) and f"{time_limit:.15g}" in shown:
        return shown[f"{time_limit:.15g}"]
    known = ", ".join(shown)
    raise ValueError(f"time_limit must be one that was run ({known}); got {time_limit!r}.")


def _pick(name: str, wanted: Iterable[str] | None, known: list[str]) -> list[str]:
    items = known if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    for item in items or [None]:  # type: ignore[list-item]
        check_choice(f"Each of {name}", item, known)
    return [item for item in known if item in items]


def _drawing() -> Any:
    """Import the plots, or say that Matplotlib is missing."""
    from timedlearn.comparison import _plots

    return _plots
