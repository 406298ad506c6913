"""One-vs-One with a choice of aggregation: the rivals of Nearest Matrix Classification."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from timedlearn._checks import check_choice, check_stored
from timedlearn._runtime import checkpoint, drafting
from timedlearn.pairwise import _aggregations, _pairs
from timedlearn.pairwise._base import OneVsOne
from timedlearn.pairwise._separate import Separate


class PairwiseClassifier(OneVsOne):
    """Train a classifier for each pair of classes, and combine their confidences.

    Ties go to the class with more training rows, then to the one that comes first in `classes_`.

    Parameters
    ----------
    estimator : classifier, "precomputed" or None, default=None
        The base learner. Its confidence is `predict_proba`, else the logistic of
        `decision_function`, else its vote. None is a Gaussian SVM with C = 10 on standardised
        features. With "precomputed", X holds the score-matrices of an ensemble of your own, with
        shape (n_rows, n_classes, n_classes), or their upper triangles. If the base learner takes a
        precomputed kernel or distance, so does this estimator.
    aggregation : str, default="vote_weighted"
        The default takes the class that beats most others and, of several, the one with the
        highest sum of confidences. The others are "vote", "weighted", "coupling", "dag",
        "non_dominance", "dynamic", "competence" and "templates". "dynamic" and "competence" store
        the training rows and search them.
    n_jobs : int or None, default=None
        Threads that train and run the pairs. None is every usable core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    pairs_ : ndarray of shape (n_pairs, 2)
        Positions (i, j) in `classes_`, with i < j, in row-major order.
    estimators_ : list
        A classifier for each pair, which learned class i as 0 and class j as 1.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        aggregation: str = "vote_weighted",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.aggregation = aggregation
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Train every pair.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        self._check_aggregation()
        with drafting(self) as draft:
            rows, codes = draft._take_in(X, y)
            trainer = draft._trainer(
                self.estimator, rows, codes, np.arange(len(rows)), calibrate=True
            )
            draft.pairs_ = _pairs.all_pairs(len(draft.classes_))
            draft._ensemble = trainer.train(draft.pairs_)
            draft._fit_aggregation(rows, codes)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row the class with the aggregation's highest score.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        codes = [_aggregations.winners(scores, self._class_sizes) for scores in self._scores(X)]
        return self.classes_[np.concatenate(codes)]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the aggregation's scores, scaled to add up to 1.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            They rank the classes, but only those of "coupling" estimate probabilities.
        """
        scores = np.concatenate(list(self._scores(X)))
        winners = _aggregations.winners(scores, self._class_sizes)
        scores[scores.max(axis=1) == 0] = 1
        scores /= scores.sum(axis=1, keepdims=True)
        # Show the tie rule in the last bit, so that the greatest probability is the prediction.
        tied = np.flatnonzero(scores.argmax(axis=1) != winners)
        scores[tied, winners[tied]] = np.nextafter(scores[tied].max(axis=1), 1)
        return scores

    def _check_aggregation(self) -> None:
        check_choice("aggregation", self.aggregation, _aggregations.NAMES)
        if self.aggregation in _aggregations.NEED_ROWS and (
            self._precomputed or self._takes_kernel
        ):
            raise ValueError(
                f"aggregation={self.aggregation!r} searches the features, so it cannot work on "
                "precomputed score-matrices, kernels or distances."
            )

    def _fit_aggregation(self, rows: NDArray[Any], codes: NDArray[np.int32]) -> None:
        self._class_sizes = np.bincount(codes).astype(np.int64)
        self._prepared_for = self.aggregation
        self._state: Any = None
        if self.aggregation == "templates":
            members = (rows[codes == code] for code in range(len(self.classes_)))
            self._state = np.array([self._vectors(each).mean(axis=0) for each in members])
        elif self.aggregation in _aggregations.NEED_ROWS:
            self._state = _aggregations.Neighbourhood(
                rows.copy(), codes, by_class=self.aggregation == "competence"
            )

    def _scores(self, X: Any) -> Iterator[NDArray[np.float64]]:
        pieces = self._pieces(X, len(getattr(self, "classes_", ())) ** 2)
        self._check_prepared()
        return map(self._class_scores, pieces)

    def _check_prepared(self) -> None:
        self._check_aggregation()
        if self.aggregation not in (*_aggregations.PLAIN, "dag", self._prepared_for):
            raise ValueError(f"Call fit again: aggregation={self.aggregation!r} learns from rows.")

    def _class_scores(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        checkpoint()
        if len(self.classes_) == 1:
            return np.ones((len(rows), 1))
        sizes, ensemble = self._class_sizes, self._ensemble
        if self.aggregation == "dag" and isinstance(ensemble, Separate):  # run only the pairs met
            return _aggregations.dag(
                lambda k, some: ensemble.column(k, rows[some]), len(rows), sizes
            )
        vectors = self._vectors(rows)
        if self.aggregation == "dag":
            return _aggregations.dag(lambda k, some: vectors[some, k], len(rows), sizes)
        if self.aggregation == "templates":
            return _aggregations.templates(cdist(vectors, self._state, "sqeuclidean"))
        matrices = _pairs.to_matrices(vectors, self.pairs_, len(self.classes_))
        if self.aggregation in _aggregations.NEED_ROWS:
            return self._state.scores(matrices, rows, self.n_jobs)
        return _aggregations.PLAIN[self.aggregation](matrices)

    def _export(self) -> dict[str, Any]:
        self._check_prepared()
        state = self._ensemble.export() | {"class_sizes": self._class_sizes}
        if self.aggregation == "templates":
            state["templates"] = self._state
        elif self.aggregation in _aggregations.NEED_ROWS:
            state |= {"rows": self._state.rows, "codes": self._state.codes}
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_aggregation()
        m = len(self.classes_)
        self._class_sizes = check_stored(state, "class_sizes", "i", (m,), 1)
        self.pairs_ = _pairs.all_pairs(m)
        self._restore_ensemble(state)
        self._prepared_for, self._state = self.aggregation, None
        if self.aggregation == "templates":
            shape = (m, len(self.pairs_))
            self._state = check_stored(state, "templates", "f", shape, 0, 1)
        elif self.aggregation in _aggregations.NEED_ROWS:
            rows = check_stored(state, "rows", "biuf", (None, self.n_features_in_))
            codes = check_stored(state, "codes", "i", (len(rows),), 0, m - 1)
            if not np.array_equal(np.bincount(codes), self._class_sizes):
                raise ValueError("The stored rows do not match the sizes of the classes.")
            self._fit_aggregation(rows, codes)
