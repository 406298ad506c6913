"""What both tree classifiers share: checking the input, running the driver, answering, saving."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array

from timedlearn._checks import (
    check_choice,
    check_fitted,
    check_integer,
    check_labels,
    check_names,
    check_run_parameters,
    check_seed,
    check_weights,
    weigh_classes,
)
from timedlearn._runtime import STOP_REASONS, Capabilities, Timer, drive, thread_count, warm_start
from timedlearn._table import Columns
from timedlearn._task import AnyLabelsMixin
from timedlearn.trees._fitting import Fitted, TreeFit
from timedlearn.trees._frames import Categories, EncodedFrame
from timedlearn.trees._grower import Grower
from timedlearn.trees._model import TreeModel
from timedlearn.trees._order import SpreadOrder
from timedlearn.trees._table import TreeTable

#: Parameters that a warm start may change and still go on with the same grower.
_LIMITS = ("time_limit", "max_iter", "n_trees", "callback", "n_jobs")
_RECORDED = ("history_", "elapsed_", "overrun_", "stop_reason_", "_rows_seen", "_seed")


class TreesClassifier(AnyLabelsMixin, BaseEstimator, ABC):
    """A subclass adds its parameters, their checks and its grower."""

    class_weight: Any
    warm_start: bool
    callback: Any
    n_jobs: int | None
    random_state: Any
    classes_: NDArray[Any]
    n_features_in_: int
    _fitted: Fitted
    _seed: int
    _has_votes: bool

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow trees until they are finished or the time is up.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may have gaps. A frame's columns of text or categories are read as categories.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows of weight 0 are left out.

        Returns
        -------
        self
        """
        check_run_parameters(self)
        drive(self, lambda draft, timer: draft._start(X, y, sample_weight, timer))
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Estimate each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The columns that `fit` was given, in the same order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        check_fitted(self)
        trees, categories = self._fitted
        rows = self._checked(X, reset=False)
        if categories.known or hasattr(rows, "columns") or rows.dtype.kind not in "biuf":
            if not trees.trees:  # it has not learned which columns hold categories
                return trees.predict_proba(np.zeros((rows.shape[0], 1)))
            rows = EncodedFrame(Columns(rows), categories)
        return trees.predict_proba(rows, 1 if rows.shape[0] <= 64 else thread_count(self.n_jobs))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Give each row its likeliest class; of equally likely ones, the first.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The columns that `fit` was given, in the same order.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the gain of all splits."""
        check_fitted(self)
        return self._fitted.trees.importances(self.n_features_in_)

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _grower(
        self, table: TreeTable, order: SpreadOrder, seconds: float | None, earlier: TreeModel | None
    ) -> Grower:
        """Make the learner for the rows in `order`, to go on from any `earlier` trees."""

    @abstractmethod
    def _set_limits(self, grower: Any) -> None:
        """Give an earlier fit's grower this one's threads and number of trees."""

    def _start(self, X: Any, y: Any, sample_weight: Any, timer: Timer) -> TreeFit:
        self._check_parameters()
        thread_count(self.n_jobs)
        is_warm = self.warm_start and "history_" in vars(self)
        known = self.classes_ if is_warm else None
        X = self._checked(X, reset=not is_warm)
        self.classes_, labels = check_labels(y, X.shape[0])
        weights = check_weights(sample_weight, len(labels))
        weights = weigh_classes(self.class_weight, self.classes_, labels, weights)
        if weights is not None and not weights.any():
            raise ValueError("sample_weight and class_weight leave no row with any weight.")
        if not warm_start.continues(self, X, labels, weights):
            self._seed = check_seed("random_state", self.random_state) % 2**63
        elif known is None or len(known) != len(self.classes_):
            raise ValueError("warm_start=True goes on from the last fit, so it needs its classes.")
        is_numeric = not hasattr(X, "columns") and X.dtype.kind in "biuf"
        return TreeFit(
            X if is_numeric else Columns(X),
            labels,
            len(self.classes_),
            weights,
            seed=self._seed,
            timer=timer,
            make=self._grower,
            earlier=self._fitted if is_warm else None,
            every_round=self.callback is not None,
            shelf=self._shelf(is_warm, timer.remaining()),
        )

    def _shelf(self, is_warm: bool, seconds: float) -> list[Grower] | None:
        """Return where this fit leaves its grower, with the last fit's if that one can go on.

        That saves binning the rows again and running the trees over them. But a grower that began
        under a much shorter limit holds out too few rows for this one.
        """
        shelf, old_settings, old_seconds = self.__dict__.pop("_shelved", ([], None, 0.0))
        growers, shelf[:] = shelf[:], []  # copies of this model share the old shelf
        if not self.warm_start:
            return None
        settings = repr({k: v for k, v in self.get_params().items() if k not in _LIMITS})
        if is_warm and growers and settings == old_settings and seconds <= 4 * old_seconds:
            self._set_limits(growers[0])
            self._shelved = (growers, settings, old_seconds)
        else:
            self._shelved = ([], settings, seconds)
        return self._shelved[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_shelved"}

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """Return X as a 2-D array, a CSR matrix or a frame, without reading its values."""
        state = vars(self)
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
            if not reset and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in state:
                return X
        elif sparse.issparse(X):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        elif not hasattr(X, "columns") or 0 in X.shape:
            X = _as_array(X)
        check_names(self, X, reset=reset)
        return X

    def _export(self) -> dict[str, Any]:
        trees, categories = self._fitted
        recorded = {name.strip("_"): getattr(self, name) for name in _RECORDED}
        return {"trees": trees.export(), "categories": categories.export(), **recorded}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        trees = TreeModel.restore(state["trees"], self.n_features_in_, len(self.classes_))
        if trees.trees and trees.are_votes != self._has_votes:
            raise ValueError("The stored trees are of another kind of model.")
        check_choice("stop_reason", state["stop_reason"], STOP_REASONS)
        check_integer("seed", state["seed"], least=0)
        if not all(isinstance(record, dict) for record in state["history"]):
            raise ValueError("The stored history is not valid.")
        self._fitted = Fitted(trees, Categories.restore(state["categories"], self.n_features_in_))
        self.__dict__.update({name: state[name.strip("_")] for name in _RECORDED})
        self.n_iter_ = len(trees.trees)

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True, anytime=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _as_array(X: Any) -> NDArray[Any]:
    """Convert anything else, with scikit-learn's errors. A list of mixed rows keeps its numbers."""
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    is_mixed = array.dtype.kind in "SU" and not isinstance(X, np.ndarray)
    return np.array(X, dtype=object) if is_mixed else array
