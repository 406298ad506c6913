"""The model that a race yields: the members' calibrated evidence, added up, and a decision rule.

It is immutable. Rows are encoded and answered in pieces, so memory beyond the result is bounded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import map_on_threads
from timedlearn._table import Features, Scaler
from timedlearn.auto._calibration import Calibration, safe_log, softmax
from timedlearn.auto._decision import Rule
from timedlearn.auto._models import Model

_PIECE_ROWS, _PIECE_CELLS = 2500, 2**20
_ENCODED_CELLS = 2**23


class Member(NamedTuple):
    """One setting of a candidate: its folds' models, and their calibration."""

    models: Sequence[Model]
    calibration: Calibration

    def evidence(self, rows: NDArray[Any], prior: NDArray[Any], fold: int | None) -> NDArray[Any]:
        """Answer by the mean of the folds, or by one of them."""
        first, *others = self.models if fold is None else [self.models[fold]]
        outputs = np.array(first.outputs(rows), np.float64, order="C")
        for model in others:
            outputs += model.outputs(rows)
        return self.calibration.evidence(first.scores(outputs / (1 + len(others))), prior)


@dataclass(frozen=True)
class Blend:
    """Everything that prediction needs. With no members it is the baseline."""

    prior: NDArray[Any]
    rule: Rule
    features: Features | None = None
    scaler: Scaler | None = None
    members: Sequence[Member] = ()
    weights: Sequence[float] = ()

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
        views = {"features": values}
        if self.scaler is not None:
            views["levels"] = self.scaler.transform(values)
            views["scaled"] = np.ascontiguousarray(views["levels"][:, : self.scaler.plain_width])
        logits = safe_log(self.prior)[:, None]
        for member, weight in zip(self.members, self.weights, strict=True):
            logits = logits + weight * member.evidence(
                views[member.models[0].view], self.prior, fold
            )
        return softmax(logits)
