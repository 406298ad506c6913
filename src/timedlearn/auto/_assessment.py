"""The figures that are shown of a fit. They are computed when first asked for, off the clock.

The blend's weights and decision rule were chosen on the held-out rows, so its score on them is too
good. For the score that is shown, both are chosen again without each fifth of those rows, and
applied to that fifth. A pickle or a file holds only the figures, which tell of no single row.
"""

import contextvars
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._task import HeldOut, Scorer, beats_baseline, interval, measures
from timedlearn.auto._candidates import BASELINE
from timedlearn.auto._importances import Examples, Importances, importances_of_examples
from timedlearn.auto._race import Choice, Race
from timedlearn.auto._stacking import Allowance, pooled, stack
from timedlearn.auto._summaries import Errors, summarise
from timedlearn.auto._trial import Result

MEASURES = ("score", "log_loss", "accuracy", "f1_macro", "auc")
COLUMNS = (
    *("candidate", "rows", "score", "log_loss", "fit_time", "predict_time", "weight"),
    *("accuracy", "f1_macro", "auc", "note"),
)
NO_TIME = "no candidate was ready in time"

_PARTS = 5
_TIMED_ROWS = 20_000
_CLEAR_HELP, _CLEAR_LIKELIHOOD = 0.03, 3  # of the loss, and in that of all held-out rows


class Findings(NamedTuple):
    """What a fitted model knows of itself."""

    leaderboard: dict[str, list[Any]]
    scores: dict[str, Any]
    errors: Errors | None


class Figures(NamedTuple):
    """An `Assessment` whose figures have all been computed, and whose rows are gone."""

    findings: Findings
    importances: Importances


@dataclass(frozen=True)
class Assessment:
    """What the figures are made from."""

    names: Sequence[str]
    scorer: Scorer
    prior: NDArray[Any]
    held: HeldOut
    obstacle: str = NO_TIME
    results: Sequence[Result] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    best: Choice | None = None
    allowance: Allowance | None = None
    examples: Examples | None = None

    @classmethod
    def of_baseline(cls, names: Sequence[str], scorer: Scorer, obstacle: str) -> "Assessment":
        """With nothing held out, each class stands as one row that weighs its share."""
        classes = np.flatnonzero(scorer.prior)
        return cls(names, scorer, scorer.prior, HeldOut(classes, scorer.prior[classes]), obstacle)

    @classmethod
    def of_race(
        cls, race: Race, names: Sequence[str], scorer: Scorer, allowance: Allowance
    ) -> "Assessment":
        standings, best, split = race.scheduler.standings, race.best, race.data.split
        assessment = cls.of_baseline(names, scorer, NO_TIME)
        assessment = replace(
            assessment, seconds=dict(standings.seconds), notes=dict(standings.notes)
        )
        if best is None:
            return assessment
        members = [result for result, _ in best.members()]
        lightened = [each if each in members else each.without_models for each in best.results]
        return replace(
            assessment,
            prior=split.prior,
            held=split.held_out,
            results=[each.without_models for each in race.scheduler.results()],
            best=replace(best, results=lightened),
            allowance=allowance,
            examples=Examples.of(race.data, best.blend),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Figures, (self.findings, self.importances)

    def beats_baseline(self) -> bool:
        if self.best is None:
            return False
        return beats_baseline(self.best.stack.proba, self.held, self.prior, len(self.best.results))

    def excuse(self) -> str:
        """Say why nothing beat the baseline, if that is so."""
        if len(self.prior) < 2 or self.beats_baseline():
            return ""
        if self.best is not None:
            return "on the held-out rows, no candidate did better than chance would"
        return "; ".join(f"{name} {note}" for name, note in self.notes.items()) or self.obstacle

    @cached_property
    def findings(self) -> Findings:
        return _outside_deadlines(self._find)

    @cached_property
    def importances(self) -> Importances:
        if self.best is None or self.examples is None:
            return Importances.none()
        best = self.best
        by_fold = [
            replace(best.blend, members=[each.member(w, fold) for each, w in best.members()])
            for fold in range(len(best.members()[0][0].folds))
        ]
        return _outside_deadlines(
            importances_of_examples, by_fold, self.scorer, self.examples, self.held
        )

    def _find(self) -> Findings:
        proba, predicted = self._answers_chosen_elsewhere()
        scores: dict[str, Any] = self._measures(proba, predicted)
        low = high = uncertainty = math.nan
        if self.best:
            low, high, uncertainty = interval(self.scorer, proba, predicted, self.held)
        scores |= {"uncertainty": uncertainty, "interval": (low, high)}
        scores |= {
            "beats_baseline": self.beats_baseline(),
            "rows": len(predicted) * bool(self.best),
        }
        errors = summarise(proba, predicted, self.held) if self.best else None
        return Findings(self._leaderboard(), scores, errors)

    def _baseline_proba(self) -> NDArray[Any]:
        return np.broadcast_to(self.prior[:, None], (len(self.prior), len(self.held.labels)))

    def _answers_chosen_elsewhere(self) -> tuple[NDArray[Any], NDArray[Any]]:
        if self.best is None or self.allowance is None:
            return self._baseline_proba(), np.full(len(self.held.labels), self.prior.argmax())
        proba, parts = self.best.stack.proba.copy(), self.held.parts(_PARTS)
        predicted = self.best.blend.rule.decide(proba)
        for part in np.unique(parts) if np.ptp(parts) else []:
            own, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
            held = self.held.subset(others)
            stacked = stack(self.best.results, held, self.prior, self.allowance, others)
            rule, _ = self.scorer.best_rule(stacked.proba, held, others)
            evidence = [result.evidence[:, own] for result in self.best.results]
            proba[:, own] = pooled(evidence, stacked.weights, self.prior)
            predicted[own] = rule.decide(proba[:, own])
        return proba, predicted

    def _measures(self, proba: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
        has_rows = self.best is not None or not self.scorer.reads_rows
        score = self.scorer.score(proba, predicted, self.held) if has_rows else math.nan
        return {"score": score, **measures(proba, predicted, self.held)}

    def _leaderboard(self) -> dict[str, list[Any]]:
        shares = self.best.shares() if self.best else {}
        blank: dict[str, Any] = dict.fromkeys(COLUMNS, math.nan) | {"rows": 0, "weight": 0.0}
        proba = self._baseline_proba()
        baseline = blank | self._measures(proba, proba.argmax(axis=0))
        baseline |= {"candidate": BASELINE, "fit_time": 0.0, "predict_time": 0.0}
        baseline |= {"weight": float(not shares), "note": "always the commonest class"}
        rows, idle = [baseline], []
        for name in dict.fromkeys(self.names):
            row = blank | {"candidate": name, "note": self.notes.get(name, "")}
            row["fit_time"] = float(self.seconds.get(name, 0))
            row["weight"] = float(sum(w for each, w in shares.items() if each.candidate == name))
            if own := [each for each in self.results if each.setting.candidate == name]:
                rows.append(row | self._results(min(own, key=lambda each: each.loss)))
            else:
                idle.append(row | {"note": row["note"] or "not tried"})
        leads = not self.beats_baseline()
        rows.sort(key=lambda row: (not (leads and row is baseline), -row["score"], row["log_loss"]))
        return {column: [row[column] for row in rows + idle] for column in COLUMNS}

    def _results(self, result: Result) -> dict[str, Any]:
        proba = pooled([result.evidence], [1], self.prior)
        rule, _ = self.scorer.best_rule(proba, self.held)
        row: dict[str, Any] = self._measures(proba, rule.decide(proba))
        row |= {"rows": result.rows, "predict_time": result.seconds_per_row * _TIMED_ROWS}
        if not result.setting.may_blend and (gain := self._gain_from(result)):
            row["note"] = f"holds rows; `keep_rows=True` would lower the log loss by {gain:.0%}"
        return row

    def _gain_from(self, result: Result) -> float:
        """Return the share of the loss that it would have taken away, if that is clear."""
        assert self.best is not None
        results, loss = [*self.best.results, result], self.best.stack.loss
        free = Allowance(math.inf, math.inf, math.inf)
        before, after = (
            stack(each, self.held, self.prior, free).loss for each in (results[:-1], results)
        )
        is_clear = before - after > max(_CLEAR_HELP * loss, _CLEAR_LIKELIHOOD / self.held.size)
        return 1 - after / before if is_clear else 0.0


def _outside_deadlines(work: Callable[..., Any], *arguments: Any) -> Any:
    """A `Deadline` that ended the fit must not hide its figures."""
    return contextvars.Context().run(work, *arguments)
