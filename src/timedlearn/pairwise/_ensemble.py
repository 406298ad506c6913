"""An ensemble: the classifiers of some pairs, which give each row a vector of confidences.

There are three kinds: any classifier, once for each pair (_separate.py); Gaussian SVMs that share
their kernel values (_joint.py); and the user's own, whose confidences are given as X.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn.pairwise._pairs import Floats, Indices, positions


class Ensemble(Protocol):
    """Nothing changes once it is built."""

    @property
    def members(self) -> list[Any]:
        """A classifier for each pair."""

    def vectors(self, rows: NDArray[Any], threads: int) -> Floats:
        """Return each row's confidences in the pairs' first classes."""

    def only(self, places: Indices) -> Self:
        """Keep the pairs at these places, in this order."""

    def joined(self, other: Self) -> Self:
        """Append the pairs of another ensemble from the same trainer."""

    def export(self) -> dict[str, Any]:
        """Return the saved state."""


class Trainer(Protocol):
    """Holds a sample of the rows, and trains pairs on it."""

    def train(self, pairs: Indices) -> Ensemble: ...


@dataclass(frozen=True)
class Given:
    """Reads its pairs' `columns` off whole vectors, and passes those cut down already."""

    n_classes: int
    columns: Indices

    @property
    def members(self) -> list[Any]:
        return []

    def train(self, pairs: Indices) -> "Given":
        return Given(self.n_classes, positions(pairs[:, 0], pairs[:, 1], self.n_classes))

    def vectors(self, rows: NDArray[Any], threads: int) -> Floats:
        is_whole = 2 * rows.shape[1] == self.n_classes * (self.n_classes - 1)
        return rows.take(self.columns, axis=1) if is_whole else rows

    def only(self, places: Indices) -> "Given":
        return Given(self.n_classes, self.columns[places])

    def joined(self, other: "Given") -> "Given":
        return Given(self.n_classes, np.append(self.columns, other.columns))

    def export(self) -> dict[str, Any]:
        return {"estimators": []}
