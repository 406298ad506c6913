"""The two tree classifiers."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_choice, check_flag, check_integer, check_number, check_size
from timedlearn._runtime import thread_count
from timedlearn._table import Schema
from timedlearn._task import Target
from timedlearn.trees._base import TreesClassifier
from timedlearn.trees._boosting import Boosting
from timedlearn.trees._forest import RandomTrees
from timedlearn.trees._holding import Judging, Validation
from timedlearn.trees._model import TreeModel
from timedlearn.trees._settings import HIGHEST_RATE, MOST_LEAVES
from timedlearn.trees._table import BinnedRows

_UNJUDGED_ROUNDS = 100  # of early stopping on a table with no rows to spare
_MANY_ROUNDS = 300  # of which some dozens may learn from a part of the rows


class BoostedTreesClassifier(TreesClassifier):
    """Gradient-boosted trees that start at once and stop on time.

    Each round adds one tree for all classes. Gaps, categories and sparse matrices need no
    preparation. Without a time limit, one `random_state` gives the same model on any number of
    threads.

    Parameters
    ----------
    time_limit : float or None, default=None
        Seconds for all of `fit`. A short limit on a large table learns from part of it.
    max_iter : int, default=1000
        The most rounds in all, those of an earlier fit included if `warm_start`.
    learning_rate : float or "auto", default="auto"
        "auto" is from 0.11 to 0.5, higher for many rows or little time, and is halved when the
        held-out loss stalls. It starts from 0.1 if no rows are held out.
    max_leaves : int or "auto", default="auto"
        From 2 to 256. "auto" grows with the rows, and on a small table as the held-out loss falls.
        A tree stops sooner if no split beats chance.
    early_stopping : bool, default=True
        Keep the rounds that do best on `X_val`, or else on a tenth of the rows, 10,000 at most.
        If the table shows a time order or groups, it holds out the latest rows or whole groups. In
        time order, or with up to 50,000 rows, the kept rounds are then grown again on all rows. A
        table of under 200 rows has none to spare, and stops after 100 rounds.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        For each column, or for some by name: 1 if the probability of ``classes_[1]`` may only rise
        with it, -1 if it may only fall, and 0 for no constraint. It needs two classes.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights.
    day_first : bool or None, default=None
        Whether a date such as "03/04/2022" begins with its day, if no other date shows that.
    warm_start : bool, default=False
        Let the next `fit`, on the same rows, add rounds to this one's.
    callback : callable or None, default=None
        Called with the model so far after each round. If it returns True, `fit` stops.
    n_jobs : int or None, default=None
        Threads. None is every core.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The rounds that the model keeps.
    feature_importances_ : ndarray of shape (n_features,)
    history_ : list of dict
        From time to time: ``n_iter``, the ``rows`` in use, the held-out ``loss`` and ``elapsed``.
    elapsed_, overrun_ : float
        The seconds that `fit` took, and those of them that were over the limit.
    stop_reason_ : str
        "converged", "max_iter", "time_limit", "cancelled", "callback" or "interrupted".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from timedlearn import BoostedTreesClassifier
    >>> model = BoostedTreesClassifier(time_limit=0.5).fit(*load_digits(return_X_y=True))
    """

    _has_votes = False

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        max_iter: int = 1000,
        learning_rate: float | str = "auto",
        max_leaves: int | str = "auto",
        early_stopping: bool = True,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        day_first: bool | None = None,
        warm_start: bool = False,
        callback: Callable[[Any], Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.time_limit = time_limit
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.max_leaves = max_leaves
        self.early_stopping = early_stopping
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.day_first = day_first
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Grow trees until they are finished or the time is up.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may have gaps. A frame's columns may hold numbers, categories and dates.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows of weight 0 are left out.
        X_val, y_val : like X and y, default=None
            The rows to judge the rounds by. All of X is then learned from.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, X_val, y_val)

    def _check_parameters(self) -> None:
        check_integer("max_iter", self.max_iter)
        check_flag("early_stopping", self.early_stopping)
        if isinstance(self.learning_rate, str):
            check_choice("learning_rate", self.learning_rate, ("auto",))
        else:
            check_number("learning_rate", self.learning_rate, least=1e-9, most=10)
        if isinstance(self.max_leaves, str):
            check_choice("max_leaves", self.max_leaves, ("auto",))
        else:
            check_integer("max_leaves", self.max_leaves, least=2)
            check_number("max_leaves", self.max_leaves, least=2, most=MOST_LEAVES)

    def _judging(self, schema: Schema, target: Target, *validation: Any) -> Judging:
        if any(part is not None for part in validation):
            return Judging(given=Validation.of(validation[0], validation[1], schema, target))
        # Holding out the latest rows ends in learning them too, after which they cannot judge.
        return (
            Judging("random" if self.warm_start else "auto") if self.early_stopping else Judging()
        )

    def _monotonic(self, schema: Schema, target: Target) -> NDArray[np.int8] | None:
        given = self.monotonic_cst
        if given is None:
            return None
        if isinstance(given, Mapping):
            labels = schema.labels
            if strangers := [name for name in given if name not in labels]:
                raise ValueError(f"monotonic_cst names {strangers[0]!r}, which is no column of X.")
            given = [given.get(label, 0) for label in labels]
        signs = np.asarray(given)
        if signs.shape != (schema.n_columns,) or not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(
                f"monotonic_cst must give -1, 0 or 1 for each of the {schema.n_columns} columns, "
                f"or be a dict of those by name; got {self.monotonic_cst!r}."
            )
        if target.n_classes > 2 and signs.any():
            raise ValueError(f"monotonic_cst needs two classes, but y has {target.n_classes}.")
        for column in np.flatnonzero(signs * schema.n_categories)[:1]:
            name = schema.labels[column]
            raise ValueError(f"monotonic_cst constrains {name!r}, whose categories have no order.")
        return signs.astype(np.int8) if signs.any() else None

    def _grower(
        self, train: BinnedRows, held: BinnedRows, earlier: TreeModel | None, is_pilot: bool = False
    ) -> Boosting:
        max_iter = self.max_iter
        if self.early_stopping and not len(held):
            max_iter = min(max_iter, _UNJUDGED_ROUNDS + (len(earlier.trees) if earlier else 0))
        return Boosting(
            train,
            held,
            seed=self._seed,
            threads=1 if is_pilot else thread_count(self.n_jobs),
            max_iter=max_iter,
            learning_rate=HIGHEST_RATE if is_pilot else self.learning_rate,
            max_leaves=self.max_leaves,
            early_stopping=self.early_stopping,
            is_gradual=max_iter >= _MANY_ROUNDS and not earlier,
            earlier=earlier,
        )

    def _set_limits(self, grower: Boosting) -> None:
        grower.threads, grower.max_iter = thread_count(self.n_jobs), self.max_iter


class RandomTreesClassifier(TreesClassifier):
    """Extremely randomised trees that start at once and stop on time.

    Gaps, categories and sparse matrices need no preparation. Without a time limit, one
    `random_state` gives the same model on any number of threads.

    Parameters
    ----------
    time_limit : float or None, default=None
        Seconds for all of `fit`. A short limit on a large table learns from part of it.
    n_trees : int, default=100
        The most trees in all, those of an earlier fit included if `warm_start`.
    max_features : "sqrt", int or float, default="sqrt"
        How many features offer a random split at each node: a count, or a share of all.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf; a large node judges this by a sample. More give smaller trees,
        and better probabilities if the labels are noisy.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights. A row that weighs less than is usual is left out of that
        share of the trees.
    day_first : bool or None, default=None
        Whether a date such as "03/04/2022" begins with its day, if no other date shows that.
    warm_start : bool, default=False
        Let the next `fit`, on the same rows, add trees to this one's.
    callback : callable or None, default=None
        Called with the model so far after each tree. If it returns True, `fit` stops.
    n_jobs : int or None, default=None
        Threads. None is every core.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The number of trees.
    feature_importances_ : ndarray of shape (n_features,)
    history_ : list of dict
        From time to time: ``n_iter``, the ``rows`` in use and ``elapsed``.
    elapsed_, overrun_ : float
        The seconds that `fit` took, and those of them that were over the limit.
    stop_reason_ : str
        "max_iter" once it has `n_trees`; else "time_limit", "cancelled", "callback" or
        "interrupted".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from timedlearn import RandomTreesClassifier
    >>> model = RandomTreesClassifier(time_limit=0.5).fit(*load_digits(return_X_y=True))
    """

    _has_votes = True

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        n_trees: int = 100,
        max_features: float | str = "sqrt",
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        day_first: bool | None = None,
        warm_start: bool = False,
        callback: Callable[[Any], Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.time_limit = time_limit
        self.n_trees = n_trees
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.day_first = day_first
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow trees until they are finished or the time is up.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may have gaps. A frame's columns may hold numbers, categories and dates.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows of weight 0 are left out.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def _check_parameters(self) -> None:
        check_integer("n_trees", self.n_trees)
        check_integer("min_samples_leaf", self.min_samples_leaf)
        check_size("max_features", self.max_features, word="sqrt")

    def _grower(
        self, train: BinnedRows, held: BinnedRows, earlier: TreeModel | None, is_pilot: bool = False
    ) -> RandomTrees:
        return RandomTrees(
            train,
            seed=self._seed,
            threads=1 if is_pilot else thread_count(self.n_jobs),
            n_trees=self.n_trees,
            min_samples_leaf=self.min_samples_leaf,
            max_features=self.max_features,
            is_gradual=not (earlier or is_pilot),
            earlier=earlier,
        )

    def _set_limits(self, grower: RandomTrees) -> None:
        grower.threads, grower.n_trees = thread_count(self.n_jobs), self.n_trees
