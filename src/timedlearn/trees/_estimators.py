"""The two tree classifiers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from timedlearn._checks import check_choice, check_flag, check_integer, check_number, check_size
from timedlearn._runtime import thread_count
from timedlearn.trees._base import TreesClassifier
from timedlearn.trees._boosting import Boosting
from timedlearn.trees._fitting import FEW_ROWS
from timedlearn.trees._forest import RandomTrees
from timedlearn.trees._model import TreeModel
from timedlearn.trees._order import Rows, SpreadOrder
from timedlearn.trees._settings import MOST_LEAVES
from timedlearn.trees._table import TreeTable, values_per_row

_MOST_HELD = 10_000
_HELD_VALUES_A_SECOND = 1e6  # of the time limit
_LEAST_OF_A_HELD_CLASS = 10  # rows; a smaller class keeps all of them to learn from
_UNJUDGED_ROUNDS = 100  # of early stopping on a table with no rows to spare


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
        "auto" is from 0.16 to 0.5, higher for many rows or little time, and is halved when the
        held-out loss stalls. It starts from 0.1 if no rows are held out.
    max_leaves : int or "auto", default="auto"
        From 2 to 256. "auto" grows with the rows. A tree stops sooner if no split beats chance.
    early_stopping : bool, default=True
        Hold out a tenth of the rows, 10,000 at most, and keep the rounds that do best on them. A
        table of under 200 rows has none to spare, and stops after 100 rounds.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights.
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
        class_weight: Any = None,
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
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state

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

    def _grower(
        self, table: TreeTable, order: SpreadOrder, seconds: float | None, earlier: TreeModel | None
    ) -> Boosting:
        held, max_iter = order[:0], self.max_iter
        if self.early_stopping and len(order) >= FEW_ROWS:
            held, order = _hold_out(table, order, seconds)
        if self.early_stopping and not len(held):
            max_iter = min(max_iter, _UNJUDGED_ROUNDS + (len(earlier.trees) if earlier else 0))
        return Boosting(
            table.rows(order),
            table.rows(held),
            seed=self._seed,
            threads=thread_count(self.n_jobs),
            max_iter=max_iter,
            learning_rate=self.learning_rate,
            max_leaves=self.max_leaves,
            seconds=seconds,
            earlier=earlier,
        )

    def _set_limits(self, grower: Boosting) -> None:
        grower.threads, grower.max_iter = thread_count(self.n_jobs), self.max_iter


def _hold_out(
    table: TreeTable, order: SpreadOrder, seconds: float | None
) -> tuple[Rows, SpreadOrder]:
    """Return the rows to judge by, and the rest. A short limit reads only some of the former."""
    size = min(len(order) // 10, _MOST_HELD)
    counts = np.bincount(table.labels[order[: min(10 * size, 2**14)]], minlength=table.n_classes)
    held = order[:size]
    is_rare = counts[table.labels[held]] < _LEAST_OF_A_HELD_CLASS
    if seconds is not None:
        values = values_per_row(table.X) + table.n_classes
        size_read = max(128, int(_HELD_VALUES_A_SECOND * seconds / values))
        return held[~is_rare][:size_read], order.after(size, held[is_rare])
    return held[~is_rare], order.after(size, held[is_rare])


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
        Multiplies the sample weights. A row that weighs less than the mean is left out of that
        share of the trees.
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
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        check_integer("n_trees", self.n_trees)
        check_integer("min_samples_leaf", self.min_samples_leaf)
        check_size("max_features", self.max_features, word="sqrt")

    def _grower(
        self, table: TreeTable, order: SpreadOrder, seconds: float | None, earlier: TreeModel | None
    ) -> RandomTrees:
        return RandomTrees(
            table.rows(order),
            seed=self._seed,
            threads=thread_count(self.n_jobs),
            n_trees=self.n_trees,
            min_samples_leaf=self.min_samples_leaf,
            max_features=self.max_features,
            seconds=seconds,
            earlier=earlier,
        )

    def _set_limits(self, grower: RandomTrees) -> None:
        grower.threads, grower.n_trees = thread_count(self.n_jobs), self.n_trees
