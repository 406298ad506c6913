"""An ensemble of Gaussian SVMs that share one kernel.

All pairs are trained in one native call, and a row's distance to a support vector is computed once
for every pair that the vector is in. So scoring costs rows * distinct support vectors, however
many pairs there are. `members` makes ordinary classifiers of the pairs, for those who ask.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from timedlearn._checks import check_stored
from timedlearn._runtime import pieces, take
from timedlearn.pairwise._pairs import Floats, Indices
from timedlearn.pairwise._svm import DEFAULT_SVM, PairSVC, standardisation
from timedlearn.svm import (
    LARGEST,
    Expansion,
    PairSolver,
    SVMClassifier,
    binary_classifier,
    binary_machine,
    finite,
    is_one_gaussian,
    points_of,
)


@dataclass(frozen=True, eq=False)
class Joint:
    """A pair's confidence is the logistic of slope * margin + offset, which are in `sigmoids`."""

    estimator: SVMClassifier | None  # None for the default base learner,
    scaling: Floats | None  # which subtracts the first row of this and multiplies by the second
    centre: Floats
    gamma: float
    ids: Indices  # of the support vectors among the training rows, rising
    support_vectors: NDArray[Any]  # scaled
    weights: sparse.csr_array  # a row for each of them, a column for each pair
    intercepts: Floats
    sigmoids: Floats

    @cached_property
    def _margins(self) -> Expansion:
        points = points_of(self.support_vectors, self.centre, self.gamma)
        return Expansion(points, self.weights, self.intercepts)

    @cached_property
    def members(self) -> list[Any]:
        columns, members = self.weights.tocsc(), []
        for place, own in enumerate(map(slice, columns.indptr, columns.indptr[1:])):
            rows, weights = columns.indices[own], columns.data[own]
            vectors, intercept = self.support_vectors[rows], self.intercepts[place]
            if self.scaling is not None:
                members.append(PairSVC.of(self.scaling, vectors, weights, intercept))
                continue
            terms = self.ids[rows], vectors, weights, intercept
            machine = binary_machine(*terms, self.centre, self.gamma)
            members.append(binary_classifier(self.estimator, machine, self.sigmoids[place]))
        return members

    def vectors(self, rows: NDArray[Any], threads: int) -> Floats:
        vectors, (slopes, offsets) = np.empty((len(rows), len(self.intercepts))), self.sigmoids.T
        for part in pieces(len(rows), min(rows.shape[1] + len(slopes), 2048)):
            points = points_of(_scaled(rows[part], self.scaling), self.centre, self.gamma)
            expit(self._margins(points, threads) * slopes + offsets, out=vectors[part])
        return vectors

    def only(self, places: Indices) -> "Joint":
        weights = self.weights[:, places]
        used = np.flatnonzero(np.diff(weights.indptr))
        return replace(
            self,
            ids=self.ids[used],
            support_vectors=self.support_vectors[used],
            weights=weights[used],
            intercepts=self.intercepts[places],
            sigmoids=self.sigmoids[places],
        )

    def joined(self, other: "Joint") -> "Joint":
        ids, firsts, rows = np.unique(
            np.append(self.ids, other.ids), return_index=True, return_inverse=True
        )
        both = sparse.block_diag([self.weights, other.weights], "coo")
        return replace(
            self,
            ids=ids,
            support_vectors=np.vstack([self.support_vectors, other.support_vectors])[firsts],
            weights=sparse.csr_array(
                (both.data, (rows[both.row], both.col)), (len(ids), both.shape[1])
            ),
            intercepts=np.append(self.intercepts, other.intercepts),
            sigmoids=np.vstack([self.sigmoids, other.sigmoids]),
        )

    def export(self) -> dict[str, Any]:
        names = ("scaling", "centre", "ids", "support_vectors", "intercepts", "sigmoids")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None} | {
            "gamma": np.array([self.gamma]),
            "term_counts": np.diff(self.weights.indptr),
            "term_pairs": self.weights.indices,
            "term_weights": self.weights.data,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], size: int, width: int, estimator: Any) -> "Joint":
        ids = check_stored(state, "ids", "i", (None,), 0)
        counts = check_stored(state, "term_counts", "i", (len(ids),), 0, size)
        columns = check_stored(state, "term_pairs", "i", (int(counts.sum()),), 0, size - 1)
        terms = finite(state, "term_weights", len(columns)), columns, np.append(0, counts.cumsum())
        return cls(
            estimator,
            finite(state, "scaling", 2, width) if estimator is None else None,
            finite(state, "centre", width),
            float(check_stored(state, "gamma", "f", (1,), 5e-324, LARGEST)[0]),
            ids,
            check_stored(state, "support_vectors", "f", (len(ids), width), -LARGEST, LARGEST),
            sparse.csr_array(terms, (len(ids), size)),
            finite(state, "intercepts", size),
            finite(state, "sigmoids", size, 2),
        )


def shares_kernel(estimator: Any) -> bool:
    """Tell whether a base learner makes a `Joint` ensemble."""
    return estimator is None or is_one_gaussian(estimator)


class JointTrainer:
    """Trains on the rows `sample`, which rise. Without `calibrate`, sigmoids are plain."""

    def __init__(
        self,
        estimator: SVMClassifier | None,
        rows: NDArray[Any],
        codes: NDArray[np.int32],
        classes: NDArray[Any],
        sample: Indices,
        threads: int,
        *,
        calibrate: bool,
    ) -> None:
        self.estimator, self.sample = estimator, sample
        rows, codes = take(rows, sample.astype(np.int32)), codes[sample]
        self.scaling = standardisation(rows, codes) if estimator is None else None
        if self.scaling is not None:
            scaled = np.empty(rows.shape)
            for part in pieces(len(rows), scaled[0].size):
                scaled[part] = _scaled(rows[part], self.scaling)
            rows = scaled
        self.solver = PairSolver(estimator or DEFAULT_SVM, rows, classes, codes, threads)
        self.calibrate = calibrate and estimator is not None

    def train(self, pairs: Indices) -> Joint:
        solver = self.solver
        support, *terms = solver.fit(pairs, calibrate=self.calibrate)
        kernel = self.estimator, self.scaling, solver.centre, solver.gamma
        return Joint(*kernel, self.sample[support], solver.rows[support], *terms)


def _scaled(rows: NDArray[Any], scaling: Floats | None) -> NDArray[Any]:
    return rows if scaling is None else (rows - scaling[0]) * scaling[1]
