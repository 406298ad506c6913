"""The figures that are shown of a fit. They are computed when first asked for, off the clock.

The blend's weights and decision rule were chosen on the held-out rows, so its score on them is too
good. For the score that is shown, both are chosen again without each fifth of those rows, and
applied to that fifth. Its uncertainty comes from the bootstrap, by whole groups.
"""

import contextvars
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._task import rank_within_group
from timedlearn.auto._calibration import Truth, safe_log
from timedlearn.auto._candidates import BASELINE, Candidate
from timedlearn.auto._contender import Standing
from timedlearn.auto._race import Race, Result
from timedlearn.auto._scoring import Scorer, counted_score
from timedlearn.auto._stacking import Entry, pooled, stack

MEASURES = ("score", "log_loss", "accuracy", "f1_macro", "auc")
COLUMNS = (
    *("candidate", "rows", "score", "log_loss", "fit_time", "predict_time", "weight"),
    *("accuracy", "f1_macro", "auc", "note"),
)

NO_TIME = "no candidate was ready in time"

_PARTS = 5
_RESAMPLES, _SLOW_RESAMPLES = 300, 60
# A log likelihood ratio that a blend seldom gets by chance, and more for each of its entries.
_CONVINCING, _FOR_EACH_ENTRY = 6.0, 0.3
_TIMED_ROWS = 20_000


class Examples(NamedTuple):
    """Some held-out rows as features, with the fold that did not learn from each."""

    values: NDArray[Any]
    folds: NDArray[Any]
    places: NDArray[Any]


class Findings(NamedTuple):
    """The figures, and the held-out answers that they were made from."""

    leaderboard: dict[str, list[Any]]
    scores: dict[str, Any]
    truth: Truth
    proba: NDArray[Any]
    predicted: NDArray[Any]
    examples: Examples | None


@dataclass
class Assessment:
    """What the findings are made from."""

    scorer: Scorer
    prior: NDArray[Any]
    truth: Truth
    standings: dict[str, Standing]
    groups: NDArray[Any] | None = None
    best: Result | None = None
    slowest: float = math.inf
    examples: Examples | None = None
    obstacle: str = NO_TIME
    held_share: float = 1.0

    @classmethod
    def of_baseline(
        cls, prior: NDArray[Any], scorer: Scorer, candidates: list[Candidate], obstacle: str
    ) -> "Assessment":
        """With nothing held out, each class stands as one row that weighs its share."""
        classes = np.flatnonzero(prior)
        standings = {candidate.name: Standing() for candidate in candidates}
        return cls(
            scorer, prior, Truth(classes, prior[classes]), standings, obstacle=obstacle or NO_TIME
        )

    @classmethod
    def of_race(
        cls, race: Race, standings: dict[str, Standing], best: Result | None
    ) -> "Assessment":
        split, examples = race.data.split, Examples(*race.data.examples)
        given = race.scorer, split.prior, race.truth, standings, split.held_groups
        return cls(*given, best, race.slowest, examples, held_share=split.n_held / len(split.rows))

    def beats_baseline(self) -> bool:
        """Test the gain in held-out likelihood over that of the classes' shares."""
        if self.best is None:
            return False
        gain = self.truth.log_loss(self._baseline_proba()) - self.best.stack.loss
        needed = _CONVINCING + _FOR_EACH_ENTRY * len(self.best.entries)
        if self.groups is None:
            return gain * self.truth.size > needed
        size = 1 / (np.bincount(self.groups, self.truth.weights) ** 2).sum()
        if gain * size > needed:
            return True
        # A group tells more than one row would, unless its rows are alike.
        ratios = safe_log(self.truth.of_label(self.best.stack.proba)) - safe_log(
            self.prior[self.truth.labels]
        )
        by_group = np.bincount(self.groups, self.truth.weights * (ratios - gain))
        is_steady = size > 2 and gain > 3 * math.sqrt((by_group**2).sum() * size / (size - 1))
        return bool(is_steady and gain * self.truth.size > needed)

    def excuse(self) -> str:
        """Say why nothing beat the baseline."""
        if self.best is not None:
            return "on the held-out rows, no candidate did better than chance would"
        notes = [f"{name} {each.note}" for name, each in self.standings.items() if each.note]
        return "; ".join(notes) or self.obstacle

    @cached_property
    def findings(self) -> Findings:
        """Compute them outside any `Deadline`: one that ended the fit must not hide its figures."""
        return contextvars.Context().run(self._find)

    def _find(self) -> Findings:
        proba, predicted = self._answers_chosen_elsewhere()
        scores: dict[str, Any] = self._measures(proba, predicted)
        scores["uncertainty"] = self._uncertainty(proba, predicted) if self.best else math.nan
        scores["beats_baseline"] = self.beats_baseline()
        scores["rows"] = len(predicted) if self.examples else 0
        return Findings(self._leaderboard(), scores, self.truth, proba, predicted, self.examples)

    def _baseline_proba(self) -> NDArray[Any]:
        return np.broadcast_to(self.prior[:, None], (len(self.prior), len(self.truth.labels)))

    def _answers_chosen_elsewhere(self) -> tuple[NDArray[Any], NDArray[Any]]:
        if self.best is None:
            return self._baseline_proba(), np.full(len(self.truth.labels), self.prior.argmax())
        proba = self.best.stack.proba.copy()
        predicted = self.best.blend.rule.decide(proba)
        parts = (
            rank_within_group(self.truth.labels) if self.groups is None else self.groups
        ) % _PARTS
        for part in np.unique(parts) if parts.any() else []:
            own, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
            truth = self.truth.subset(others)
            stacked = stack(self.best.entries, truth, self.prior, self.slowest, others)
            rule, _ = self.scorer.best_rule(stacked.proba, truth, self.prior, others)
            evidence = [entry.evidence[:, own] for entry in self.best.entries]
            proba[:, own] = pooled(evidence, stacked.weights, self.prior)
            predicted[own] = rule.decide(proba[:, own])
        return proba, predicted

    def _measures(self, proba: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
        truth, n_classes = self.truth, len(self.prior)
        has_rows = self.examples is not None or not self.scorer.reads_rows
        return {
            "score": self.scorer.score(proba, predicted, truth) if has_rows else math.nan,
            "log_loss": truth.log_loss(proba),
            "accuracy": counted_score("accuracy", predicted, truth, n_classes),
            "f1_macro": counted_score("f1_macro", predicted, truth, n_classes),
            "auc": mean_auc(proba, truth),
        }

    def _uncertainty(self, proba: NDArray[Any], predicted: NDArray[Any]) -> float:
        """Return half the width of a 95% interval for the score on as many new rows as it had."""
        truth, rng = self.truth, np.random.default_rng(0)
        groups = np.arange(len(predicted)) if self.groups is None else self.groups
        n_groups, scores = groups.max() + 1, []
        for _ in range(_RESAMPLES if self.scorer.is_counted else _SLOW_RESAMPLES):
            # Rubin's bootstrap draws weights, not rows, so no class ever drops out.
            weights = truth.weights * rng.exponential(size=n_groups)[groups]
            resampled = Truth(truth.labels, weights / weights.sum())
            scores.append(self.scorer.score(proba, predicted, resampled))
        # The bootstrap cannot draw a kind of mistake, or of success, that did not happen.
        counts = np.bincount(truth.labels, minlength=len(self.prior))[self.prior > 0]
        unseen = 2 / n_groups
        if not self.scorer.is_accuracy:
            unseen = max(unseen, 1.5 * math.sqrt(((counts + 2.0) ** -2).sum()) / len(counts))
        spread = float(np.std(scores)) * math.sqrt(1 + self.held_share)  # the new rows vary too
        return math.hypot(1.96 * spread, unseen)

    def _leaderboard(self) -> dict[str, list[Any]]:
        chosen = self.best.chosen() if self.best else []
        blank: dict[str, Any] = dict.fromkeys(COLUMNS, math.nan) | {"rows": 0, "weight": 0.0}
        proba = self._baseline_proba()
        baseline = blank | self._measures(proba, proba.argmax(axis=0))
        baseline |= {"candidate": BASELINE, "fit_time": 0.0, "predict_time": 0.0}
        baseline |= {"weight": float(not chosen), "note": "always the commonest class"}
        rows, idle = [baseline], []
        for name, standing in self.standings.items():
            row = blank | {"candidate": name, "fit_time": standing.seconds, "note": standing.note}
            row["weight"] = float(
                sum(weight for entry, weight in chosen if entry.candidate == name)
            )
            if standing.entries:
                rows.append(row | self._results(min(standing.entries, key=lambda e: e.loss)))
            else:
                idle.append(row | {"note": standing.note or "not tried"})
        leads = not self.beats_baseline()
        rows.sort(key=lambda row: (not (leads and row is baseline), -row["score"], row["log_loss"]))
        return {column: [row[column] for row in rows + idle] for column in COLUMNS}

    def _results(self, entry: Entry) -> dict[str, Any]:
        proba = pooled([entry.evidence], [1], self.prior)
        rule, _ = self.scorer.best_rule(proba, self.truth, self.prior)
        measures = self._measures(proba, rule.decide(proba))
        return measures | {"rows": entry.rows, "predict_time": entry.seconds_per_row * _TIMED_ROWS}


def mean_auc(proba: NDArray[Any], truth: Truth) -> float:
    """Return the area under each class's ROC curve against the rest, averaged over the classes."""
    classes = np.unique(truth.labels)
    areas = []
    for label in classes[1:] if len(classes) <= 2 else classes:
        _, rank = np.unique(proba[label], return_inverse=True)
        own = np.bincount(rank, truth.weights * (truth.labels == label))
        others = np.bincount(rank, truth.weights * (truth.labels != label))
        areas.append((own * (np.cumsum(others) - others / 2)).sum() / own.sum() / others.sum())
    return float(np.mean(areas)) if areas else math.nan
