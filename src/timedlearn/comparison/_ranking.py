"""The contestants' ranks at one time limit, over the repeats that are complete.

Contestants are ranked within each round. On one data set a round is a repeat. On several it is a
data set, ranked by mean scores: repeats share their rows, so only data sets are independent
evidence about other data (Demšar, 2006).
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from timedlearn.comparison import _statistics
from timedlearn.comparison._records import STATUSES, Plan, Record, Trial
from timedlearn.comparison._statistics import ALPHA


@dataclass(frozen=True)
class Recommendation:
    """What to use at one time limit. ``str()`` gives it in words.

    Attributes
    ----------
    time_limit : float
    estimator, selection : str
        The contestant with the best mean rank.
    tied_with : tuple of str
        The contestants that the tests cannot tell from it; empty if it wins clearly.
    text : str
    """

    time_limit: float
    estimator: str
    selection: str
    tied_with: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return self.text


class Ranking:
    """`scores` and `ranks` have a row for each of `rounds` and a column for each of `labels`."""

    def __init__(
        self, plan: Plan, records: Mapping[Trial, Record], repeats: list[int], limit: float
    ) -> None:
        self.limit, self.labels = limit, list(plan.contestants)
        #: For each contestant, its records: a data set at a time, and in each the repeats.
        self.records = [
            [records[Trial(*pair, limit, n, name)] for name in plan.datasets for n in repeats]
            for pair in plan.contestants.values()
        ]
        scores = np.array([[record.score for record in own] for own in self.records], float).T
        status = np.array([[STATUSES.index(each.status) for each in own] for own in self.records]).T
        self.is_across_datasets = len(plan.datasets) > 1
        self.rounds: list[Any] = list(plan.datasets) if self.is_across_datasets else repeats
        if self.is_across_datasets:
            shape = (len(self.rounds), len(repeats), len(self.labels))
            # Sorted first, so that equal scores in another order have the very same mean.
            scores = _mean(np.sort(scores.reshape(shape), axis=1), axis=1)
            status = np.sort(status.reshape(shape), axis=1)[:, len(repeats) // 2]  # the median
        self.scores, self.ranks = scores, _statistics.rank(status, scores)
        self.has_score = np.isfinite(scores).any(axis=0)
        by_score = np.nan_to_num(-_mean(scores, axis=0), nan=np.inf)
        #: The contestants' columns by mean rank, and then by mean score.
        self.order: list[int] = np.lexsort((by_score, self.ranks.mean(axis=0))).tolist()

    def leaders(self) -> list[int]:
        """List the best, and those alike to it that have a score at all."""
        is_alike = _statistics.alike(self.ranks)[self.order[0]]
        return [place for place in self.order if is_alike[place] and self.has_score[place]]

    def counted(self, n_rounds: int | None = None) -> str:
        """Word a number of rounds, by default all."""
        count = n_rounds or len(self.rounds)
        return f"{count} {'data set' if self.is_across_datasets else 'repeat'}{'s' * (count > 1)}"

    def summary(self) -> list[dict[str, Any]]:
        """Return a row for each contestant, best first."""
        rows, leaders = [], self.leaders()
        everyone = (record.baseline for own in self.records for record in own)
        baseline = pd.Series(list(everyone), dtype=float).mean()
        for place in self.order:
            records = self.records[place]
            counts = Counter(record.status for record in records)
            rows.append(
                {
                    "time_limit": self.limit,
                    "estimator": records[0].estimator,
                    "selection": records[0].selection,
                    **_moments(records, "score", "n_train", "elapsed"),
                    "mean_rank": self.ranks[:, place].mean(),
                    "leader": place in leaders,
                    "late": counts["late"],
                    "failed": counts["failed"],
                    **_moments(records, "predict_time"),
                    "baseline": baseline,
                }
            )
        return rows

    def recommend(self) -> Recommendation:
        if not (leaders := self.leaders()):
            raise ValueError(
                f"Every trial at {self.limit:g} s failed: {self.records[0][0].message}"
            )
        best, *tied = (self.labels[place] for place in leaders)
        records = self.records[leaders[0]]
        if self.is_across_datasets:
            figure = f"(mean rank {self.ranks[:, leaders[0]].mean():.2f})"
        else:
            figure = f"(mean score {np.nanmean(self.scores[:, leaders[0]]):.4f})"

        text = f"At {self.limit:g} s, "
        if tied:
            text += f"{best} ranks first {figure} but cannot be told apart from {', '.join(tied)}"
            text += f" {'on' if self.is_across_datasets else 'in'} {self.counted()}."
            if len(self.rounds) < (fewest := _statistics.fewest_rounds(len(self.labels))):
                text += f" That is too few to show any difference: it takes {self.counted(fewest)}."
        elif self.has_score.sum() > 1:
            text += f"use {best} {figure}: it beats its rivals at p < {ALPHA}."
        else:
            text += f"{best} {figure} is the only contestant with a score."
        unit = "trial" if self.is_across_datasets else "repeat"
        for status, verb in (("late", "was late"), ("failed", "failed")):
            if count := sum(record.status == status for record in records):
                text += f" It {verb} in {count} of {len(records)} {unit}{'s' * (len(records) > 1)}."
        first = records[0]
        return Recommendation(self.limit, first.estimator, first.selection, tuple(tied), text)


def _mean(scores: Any, axis: int) -> Any:
    """Leave out failed trials; where all failed, give NaN without a warning."""
    return np.ma.masked_invalid(scores).mean(axis=axis).filled(np.nan)


def _moments(records: list[Record], *names: str) -> dict[str, float]:
    moments: dict[str, float] = {}
    for name in names:
        values = [getattr(record, name) for record in records if record.status != "failed"]
        column = pd.Series(values, dtype=float)
        moments |= {f"{name}_mean": column.mean(), f"{name}_std": column.std()}
    return moments
