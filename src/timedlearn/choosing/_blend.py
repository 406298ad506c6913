"""The model that a race yields: a weighted mean of calibrated members, itself calibrated.

Members are chosen by forward selection with replacement on the held-out log loss (Caruana et al.
2004), which needs only each member's probability of each row's own class. A member joins only if
it gains enough, and if the blend stays quick to use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._columns.features import Features
from timedlearn._columns.scaled import Scaler
from timedlearn._engine.deadline import checkpoint
from timedlearn._engine.threads import map_on_threads
from timedlearn.choosing._calibration import Calibration, Truth, calibrate, safe_log
from timedlearn.choosing._models import Model

_STEPS = 12
_LEAST_GAIN = 5e-4  # of the loss, for which a further member is worth its time
_MOST_LATENCY = 25  # calls of a model for one row, of about 40 µs each
_PIECE_ROWS, _PIECE_CELLS = 2500, 2**20
_ENCODED_CELLS = 2**23


class Member(NamedTuple):
    """One setting of a candidate: its folds' models, and their calibration."""

    models: Sequence[Model]
    calibration: Calibration

    def proba(self, rows: NDArray[Any], fold: int | None = None) -> NDArray[Any]:
        """Answer by the mean of the folds, or by one of them."""
        first, *others = self.models if fold is None else [self.models[fold]]
        outputs = np.array(first.outputs(rows), np.float64, order="C")
        for model in others:
            outputs += model.outputs(rows)
        return self.calibration.apply(first.scores(outputs / (1 + len(others))))


class Entry(NamedTuple):
    """A member with its results on the held-out rows."""

    candidate: str
    member: Member | None  # None once a finished fit has no use for it
    proba: NDArray[np.float32]
    loss: float
    rows: int
    seconds_per_row: float = 0.0
    latency: int = 0


class Mix(NamedTuple):
    """Weights for some entries, and what they give on the held-out rows."""

    weights: NDArray[Any]
    calibration: Calibration
    proba: NDArray[np.float32]
    loss: float


@dataclass(frozen=True)
class Blend:
    """Everything that prediction needs. With no members it is the baseline."""

    prior: NDArray[Any]
    #: A row's label is the class with the largest probability times factor.
    factors: NDArray[Any]
    features: Features | None = None
    scaler: Scaler | None = None
    members: Sequence[Member] = ()
    weights: Sequence[float] = ()
    calibration: Calibration | None = None

    def proba(self, X: Any, threads: int) -> NDArray[np.float64]:
        """Return rows x classes for a raw table."""
        n_rows = X.shape[0]
        if self.features is None or not self.members:
            return np.tile(self.prior, (n_rows, 1))
        result = np.empty((n_rows, len(self.prior)))
        step = max(1, _ENCODED_CELLS // len(self.features.sources))
        for start in range(0, n_rows, step):
            rows = slice(start, start + step)
            values = (
                self.features.transform(X, rows) if n_rows > step else self.features.transform(X)
            )
            result[rows] = self.proba_of_features(values, threads).T
        return result

    def proba_of_features(
        self, values: NDArray[Any], threads: int, fold: int | None = None
    ) -> NDArray[np.float64]:
        """Return classes x rows for encoded rows, in pieces that stay in the cache."""
        step = max(1, min(_PIECE_ROWS, _PIECE_CELLS // (values.shape[1] + len(self.prior))))
        if len(values) <= step:
            return self._piece(values, fold)
        if any(member.models[0].is_foreign for member in self.members):
            threads = 1  # it may not be safe to share, and may have threads of its own
        pieces = [values[start : start + step] for start in range(0, len(values), step)]
        return np.hstack(map_on_threads(lambda piece: self._piece(piece, fold), pieces, threads))

    def _piece(self, values: NDArray[Any], fold: int | None) -> NDArray[np.float64]:
        assert self.calibration is not None
        views = {"features": values}
        if self.scaler is not None:
            views["levels"] = self.scaler.transform(values)
            views["scaled"] = np.ascontiguousarray(views["levels"][:, : self.scaler.plain_width])
        mean = sum(
            weight * member.proba(views[member.models[0].view], fold)
            for member, weight in zip(self.members, self.weights, strict=True)
        )
        return self.calibration.apply(safe_log(np.asarray(mean)))


def mix(
    entries: Sequence[Entry],
    truth: Truth,
    prior: NDArray[Any],
    seconds_per_row: float,
    rows: NDArray[Any] | slice = slice(None),
) -> Mix:
    """Blend entries on some held-out `rows`, whose `truth` is given, within a time to predict."""
    answers = [entry.proba[:, rows] for entry in entries]
    own = np.array([truth.of_label(proba) for proba in answers])
    costs = np.array([(entry.seconds_per_row, entry.latency) for entry in entries])
    weights = _select(own, truth, costs, np.array([seconds_per_row, _MOST_LATENCY]))
    calibration, proba = calibrate(safe_log(weighted_mean(answers, weights)), truth, prior, prior)
    return Mix(weights, calibration, proba, truth.log_loss(proba))


def weighted_mean(answers: Sequence[NDArray[Any]], weights: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(sum(float(weights[n]) * answers[n] for n in np.flatnonzero(weights)))


def _select(
    own: NDArray[Any], truth: Truth, costs: NDArray[Any], budget: NDArray[Any]
) -> NDArray[np.float64]:
    """Return the entries' weights, given each one's probability of each row's own class."""
    is_affordable = costs[:, 0] <= budget[0]
    if not is_affordable.any():
        is_affordable = costs[:, 0] == costs[:, 0].min()
    row_weights = truth.weights.astype(np.float32)
    counts, total = np.zeros(len(own)), np.zeros(own.shape[1], np.float32)
    best_counts, best_loss = counts, np.inf
    for step in range(1, _STEPS + 1 if len(own) > 1 else 2):
        checkpoint()
        is_new = counts == 0
        losses = np.log(step) - np.einsum("mn,n->m", safe_log(total + own), row_weights)
        losses += _LEAST_GAIN * abs(losses.min()) * (is_new + np.count_nonzero(counts))
        chosen = np.argmin(np.where(is_affordable | ~is_new, losses, np.inf))
        counts[chosen] += 1
        total += own[chosen]
        if losses[chosen] < best_loss:
            best_counts, best_loss = counts.copy(), losses[chosen]
        is_affordable = (costs + costs[counts > 0].sum(axis=0) <= budget).all(axis=1)
    return best_counts / best_counts.sum()
