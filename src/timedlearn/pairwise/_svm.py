"""The default base learner: a Gaussian SVM with C = 10 on standardised features.

An ensemble of them is trained and run as one (_joint.py). `PairSVC` is a single pair, as
`estimators_` shows it.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from timedlearn._checks import check_rows
from timedlearn._runtime import pieces
from timedlearn._task import AnyLabelsMixin
from timedlearn.pairwise._pairs import Floats
from timedlearn.svm import SVMClassifier, finite

#: The kernel's width, 1 / (features that vary), is folded into the scale.
DEFAULT_SVM = SVMClassifier(C=10.0, gamma=1.0)


def standardisation(rows: NDArray[Any], codes: NDArray[np.int32]) -> Floats:
    """Return a centre and a scale that give the rows of an average pair a total variance of 1.

    A pair has all the variance within the classes, and a share of that between them. A constant
    feature gets a scale of 0.
    """
    ranges = [(rows[part].min(axis=0), rows[part].max(axis=0)) for part in pieces(*rows.shape)]
    low, high = (extreme(np.array(ranges, float), axis=(0, 1)) for extreme in (np.min, np.max))
    unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])  # keeps the squares in range
    sizes, origin = np.bincount(codes), rows[0] / unit
    sums, squares = np.zeros((len(sizes), len(unit))), np.zeros(len(unit))
    for part in pieces(*rows.shape):
        values = rows[part] / unit - origin
        np.add.at(sums, codes[part], values)
        squares += np.einsum("ij,ij->j", values, values)
    mean, m = sums.sum(axis=0) / len(rows), len(sizes)
    between = sizes @ np.square(sums / sizes[:, None] - mean) / len(rows)
    within = np.maximum(squares / len(rows) - np.square(mean) - between, 0)
    spread = unit * np.sqrt(within + between * m / max(1, 2 * m - 2))
    varies = (low < high) & (spread > 1e-300)
    scale = np.divide(1, spread * varies.sum() ** 0.5, np.zeros_like(spread), where=varies)
    return np.array([unit * (origin + mean), scale])


class PairSVC(AnyLabelsMixin, BaseEstimator):
    """A fitted ``make_pipeline(StandardScaler(), SVC(C=10))`` that ignores constant features."""

    classes_: NDArray[Any]
    n_features_in_: int

    def decision_function(self, X: Any) -> Floats:
        """Return each row's margin, which is positive for the second class."""
        points = (check_rows(self, X) - self.centre_) * self.scale_
        margins = np.empty(len(points))
        for part in pieces(len(points), 4 * len(self.support_vectors_)):
            kernel = np.exp(-cdist(points[part], self.support_vectors_, "sqeuclidean"))
            # Unlike BLAS, einsum starts no threads and sums a row alike in any batch.
            margins[part] = np.einsum("ij,j", kernel, self.dual_coef_)
        return margins + self.intercept_

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    @classmethod
    def of(cls, scaling: Floats, vectors: Floats, weights: Floats, intercept: float) -> Self:
        """Make one pair of a joint ensemble, whose margins favour the first class."""
        model = cls()
        model.classes_, model.n_features_in_ = np.arange(2), vectors.shape[1]
        model.centre_, model.scale_, model.support_vectors_ = *scaling, vectors
        model.dual_coef_, model.intercept_ = -weights, -float(intercept)
        return model

    def _export(self) -> dict[str, Any]:
        names = ("centre", "scale", "support_vectors", "dual_coef")
        return {name: getattr(self, f"{name}_") for name in names} | {
            "intercept": np.array([self.intercept_])
        }

    def _restore(self, state: dict[str, Any]) -> None:
        width = self.n_features_in_
        self.centre_, self.scale_ = finite(state, "centre", width), finite(state, "scale", width)
        self.support_vectors_ = finite(state, "support_vectors", None, width)
        self.dual_coef_ = finite(state, "dual_coef", len(self.support_vectors_))
        self.intercept_ = float(finite(state, "intercept", 1)[0])
        if len(self.classes_) != 2 or not len(self.dual_coef_):
            raise ValueError("A stored SVM must have two classes and a support vector.")
