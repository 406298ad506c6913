"""What both One-vs-One estimators share: input checks, the ensemble, and its saved form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags

from timedlearn._checks import check_fitted, check_labels, check_rows, densify, is_classifier
from timedlearn._runtime import Capabilities, capabilities_of, thread_count
from timedlearn._task import AnyLabelsMixin
from timedlearn.pairwise import _pairs
from timedlearn.pairwise._ensemble import Ensemble, Given, Trainer
from timedlearn.pairwise._joint import Joint, JointTrainer, shares_kernel
from timedlearn.pairwise._separate import Separate, SeparateTrainer, takes_kernel

#: Rows are predicted in pieces whose score-matrices hold about this many values.
_VALUES_AT_ONCE = 2**22


class OneVsOne(MetaEstimatorMixin, AnyLabelsMixin, BaseEstimator):
    """With ``estimator="precomputed"`` the rows are vectors already, and nothing is trained."""

    estimator: Any
    n_jobs: int | None
    n_features_in_: int
    classes_: NDArray[Any]
    pairs_: NDArray[np.intp]
    _ensemble: Ensemble

    @property
    def estimators_(self) -> list[Any]:
        """The classifier of each of `pairs_`."""
        check_fitted(self)
        return self._ensemble.members

    def score_matrices(self, X: Any) -> NDArray[np.float64]:
        """Return each row's score-matrix.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes, n_classes)
            ``[row, i, j]`` is the confidence in class i against class j, and ``[row, j, i]`` is
            1 minus that. The diagonal is 0. A pair that was pruned is NaN.
        """
        vectors = self._vectors(self._check_queries(X))
        return _pairs.to_matrices(vectors, self.pairs_, len(self.classes_), np.nan)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._takes_kernel
        return tags

    def _capabilities(self) -> Capabilities:
        if self.estimator is None or self._precomputed:
            return Capabilities(cancellable=True, numeric=True)
        base = capabilities_of(self.estimator)
        return Capabilities(base.cancellable, base.has_foreign_parts, numeric=True)

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.estimator, str)

    @property
    def _takes_kernel(self) -> bool:
        return is_classifier(self.estimator) and takes_kernel(self.estimator)

    def _check_estimator(self) -> None:
        given = self.estimator
        if given is None or (self._precomputed and given == "precomputed"):
            return
        if not (is_classifier(given) and hasattr(given, "get_params")):
            raise ValueError(
                f"estimator must be a classifier, 'precomputed' or None; got {given!r}."
            )

    def _take_in(self, X: Any, y: Any) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Check the training set; return the rows and their positions in `classes_`."""
        self._check_estimator()
        rows = check_rows(self, _triangles(X) if self._precomputed else X, reset=True)
        self.classes_, codes = check_labels(y, len(rows))
        if self._takes_kernel and rows.shape[0] != rows.shape[1]:
            raise ValueError(
                "The base learner takes a precomputed kernel or distance, so X must be a square "
                f"matrix; its shape is {rows.shape}."
            )
        if self._precomputed:
            self._check_width(rows.shape[1])
            return _confidences(rows), codes
        return rows, codes

    def _trainer(
        self,
        estimator: Any,
        rows: NDArray[Any],
        codes: NDArray[np.int32],
        sample: NDArray[np.intp],
        *,
        calibrate: bool,
    ) -> Trainer:
        if self._precomputed:
            return Given(len(self.classes_), np.arange(rows.shape[1]))
        problem = estimator, rows, codes, self.classes_, sample, thread_count(self.n_jobs)
        if shares_kernel(estimator):
            return JointTrainer(*problem, calibrate=calibrate)
        return SeparateTrainer(*problem)

    def _check_width(self, width: int) -> None:
        m = len(self.classes_)
        if width != m * (m - 1) // 2:
            raise ValueError(
                f"{m} classes make {m * (m - 1) // 2} pairs, but the score-matrices hold {width}."
            )

    def _check_queries(self, X: Any) -> NDArray[Any]:
        """Return checked rows or, if precomputed, the columns of `pairs_`."""
        if not self._precomputed or "classes_" not in self.__dict__:
            return check_rows(self, X)
        X = _triangles(X)
        if len(self.pairs_) == self.n_features_in_:
            return _confidences(check_rows(self, X))
        # The pairs that were dropped may be NaN, so check_rows would refuse too much.
        vectors = np.asarray(densify(X), np.float64)
        if vectors.ndim != 2 or vectors.shape[1] not in (len(self.pairs_), self.n_features_in_):
            raise ValueError(
                f"X must hold score-matrices, a column for each of the {self.n_features_in_} pairs "
                f"or one for each of the {len(self.pairs_)} kept; its shape is {vectors.shape}."
            )
        first, second = self.pairs_.T
        kept = _pairs.positions(first, second, len(self.classes_))
        is_whole = vectors.shape[1] == self.n_features_in_
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            expected = list(self.feature_names_in_ if is_whole else self.feature_names_in_[kept])
            if list(X.columns) != expected:
                raise ValueError(
                    f"The feature names should be {expected}, as in fit; got {list(X.columns)}."
                )
        return _confidences(vectors[:, kept] if is_whole else vectors)

    def _vectors(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        return self._ensemble.vectors(rows, thread_count(self.n_jobs))

    def _pieces(self, X: Any, values_a_row: int) -> Iterator[NDArray[Any]]:
        rows = self._check_queries(X)
        step = max(1, _VALUES_AT_ONCE // max(1, values_a_row))
        return (rows[top : top + step] for top in range(0, len(rows), step))

    def _restore_ensemble(self, state: dict[str, Any]) -> None:
        self._check_estimator()
        sizes = len(self.pairs_), self.n_features_in_
        if self._precomputed:
            self._check_width(self.n_features_in_)
            self._ensemble = Given(len(self.classes_), np.arange(0)).train(self.pairs_)
        elif "estimators" not in state and shares_kernel(self.estimator):
            self._ensemble = Joint.restore(state, *sizes, self.estimator)
        else:
            self._ensemble = Separate.restore(state, *sizes, kernel=self._takes_kernel)


def _triangles(X: Any) -> Any:
    """Reduce whole score-matrices to their upper triangles; leave anything else to the checks."""
    if np.ndim(X) != 3:
        return X
    matrices = np.asarray(X)
    if matrices.shape[1] != matrices.shape[2]:
        raise ValueError(f"Score-matrices must be square, but X has shape {matrices.shape}.")
    first, second = np.triu_indices(matrices.shape[1], 1)
    return matrices[:, first, second]


def _confidences(vectors: NDArray[Any]) -> NDArray[np.float64]:
    if not len(vectors):
        raise ValueError("X holds no score-matrix.")
    valid = (vectors >= 0) & (vectors <= 1)
    if not valid.all():
        row, column = np.unravel_index(np.argmin(valid), valid.shape)
        raise ValueError(
            f"Confidences must lie from 0 to 1, but row {row} holds {vectors[row, column]}."
        )
    return np.asarray(vectors, np.float64)
