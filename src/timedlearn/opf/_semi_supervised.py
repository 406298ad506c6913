"""The semi-supervised optimum-path forest (Amorim, Falcão and Carvalho 2014), with two path costs.

Labels spread along optimum paths, and a supervised forest is then grown on all rows. The time is
that of `OPFClassifier.fit`, plus one neighbour search for the summed cost.
"""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from timedlearn._checks import check_choice, check_labels
from timedlearn._runtime import Capabilities, Floats, Ids, drafting, overrides, solo, thread_count
from timedlearn.neighbors import METRICS, Rooted, forest
from timedlearn.opf._native import _spreading
from timedlearn.opf._supervised import OPFClassifier

_GRAPH_NEIGHBOURS = 15


class SemiSupervisedOPFClassifier(OPFClassifier):
    """Optimum-Path Forest that also learns from unlabelled samples.

    Each unlabelled sample takes the label that reaches it by the cheapest path. The model is then
    an `OPFClassifier` of all samples, with its methods and attributes, but no `partial_fit`.

    Parameters
    ----------
    path_cost : {"sum", "max"}, default="sum"
        "sum" starts from every labelled sample, and adds up squared distances on the graph that
        joins each sample to its 15 nearest. One that no path reaches gets the answer of the
        labelled samples' OPF. "max" is LibOPF's ``opf_semi``: it starts from the labelled samples'
        prototypes, and a path costs its longest arc. It may overrule given labels, and where
        classes overlap it can be far worse than ignoring the unlabelled samples.
    unlabelled : int, str or None, default=-1
        The label that marks an unlabelled sample. None and NaN always do. Pass None if -1 is one
        of your classes.
    metric : str, default="log_euclidean"
        Any of `OPFClassifier`'s. "log_euclidean" gives the same labels as "euclidean".
    algorithm : {"auto", "tree", "brute"}, default="auto"
        How to search. It changes the speed and never the result.
    n_jobs : int, optional
        Threads. None is every usable core, capped by ``OMP_NUM_THREADS``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    transduction_ : ndarray of shape (n_samples,)
        The label that each training sample ended with.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [6], [7]]
    >>> SemiSupervisedOPFClassifier().fit(X, [0, -1, -1, -1, -1, 1, -1]).transduction_
    array([0, 0, 0, 0, 0, 1, 1])
    """

    def __init__(
        self,
        path_cost: str = "sum",
        *,
        unlabelled: int | str | None = -1,
        metric: str = "log_euclidean",
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(metric=metric, algorithm=algorithm, n_jobs=n_jobs)
        self.path_cost = path_cost
        self.unlabelled = unlabelled

    # A new row can change the label of any old one, so there is nothing to add rows to.
    partial_fit = available_if(lambda self: False)(OPFClassifier.partial_fit)

    def _capabilities(self) -> Capabilities:
        is_usual = not overrides(self, SemiSupervisedOPFClassifier, "fit")
        return Capabilities(cancellable=True, has_foreign_parts=not is_usual, numeric=is_usual)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("path_cost", self.path_cost, ("sum", "max"))
        if not isinstance(self.unlabelled, Integral | str | None):
            raise ValueError(
                f"unlabelled must be an integer, a string or None; got {self.unlabelled!r}."
            )

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from labelled and unlabelled samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            It is copied. With ``metric="precomputed"``, the square matrix of distances among the
            samples.
        y : array-like of shape (n_samples,)
            Labels of any type that can be sorted; -1, None or NaN for an unlabelled sample.

        Returns
        -------
        self
        """
        self._check_parameters()
        with drafting(self) as draft:
            rows = draft._checked(X, reset=True)
            draft.classes_, labels = self._encode_labels(y, len(rows))
            draft._warn_of_signs(labels)
            draft._adopt(rows, labels)
            tree, draft._labels = draft._spread()
            draft._tree = tree
            draft._set_forest(*forest.compete(solo(), *tree, draft._labels))
        return self

    def _encode_labels(self, y: Any, n_rows: int) -> tuple[NDArray[Any], Ids]:
        """Return the sorted classes, and each row's position among them; -1 if it is unlabelled."""
        if y is None:
            return check_labels(y, n_rows)  # raises
        given = _label_array(y)
        if len(given) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(given)} "
                "labels."
            )
        labelled = np.flatnonzero(~_is_unlabelled(given, self.unlabelled))
        if not len(labelled):
            raise ValueError(
                f"y has no labelled row: every label is {self.unlabelled!r}, None or NaN. To group "
                "rows without labels, use OPFClustering."
            )
        known = given[labelled]
        codes = np.full(n_rows, -1, np.int32)
        # As a list, numbers that were objects only because of a None become numbers again.
        classes, codes[labelled] = check_labels(
            known.tolist() if known.dtype.kind == "O" else known, len(known)
        )
        return classes, codes

    def _warn_of_signs(self, labels: Ids) -> None:
        if self.unlabelled == -1 and self.classes_.tolist() == [1] and labels.min() < 0:
            warnings.warn(
                "The only class in y is 1, since -1 marks an unlabelled row. If -1 is a class, "
                "pass unlabelled=None, and mark unlabelled rows with None or NaN.",
                stacklevel=3,
            )

    def _spread(self) -> tuple[Rooted, Ids]:
        """Return the spanning tree of all rows, and a label for each."""
        labelled = np.flatnonzero(self._labels >= 0).astype(np.int32)
        if len(self.classes_) == 1:
            return self._rooted_tree(None), np.zeros_like(self._labels)
        return (self._spread_by_sum if self.path_cost == "sum" else self._spread_by_max)(labelled)

    def _spread_by_max(self, labelled: Ids) -> tuple[Rooted, Ids]:
        prototypes = labelled[self._on_rows(labelled).prototype_indices_]
        labels = np.full_like(self._labels, -1)
        labels[prototypes] = self._labels[prototypes]
        tree = parents, lengths, _ = self._rooted_tree(None)  # optimum paths lie on it
        _spreading.spread(solo(), parents[:, None], lengths[:, None], labels, False)
        return tree, labels

    def _spread_by_sum(self, labelled: Ids) -> tuple[Rooted, Ids]:
        labels, threads = self._labels.copy(), thread_count(self.n_jobs)
        if len(labelled) == len(labels):
            return self._rooted_tree(None), labels
        k = min(_GRAPH_NEIGHBOURS, len(labels) - 1)
        listed = sums, ids = self._index.nearest_others(k, threads)
        _spreading.spread(solo(), ids, _squared_distances(sums, self.metric), labels, True)
        unreached = np.flatnonzero(labels < 0)
        if len(unreached):
            supervised = self._on_rows(labelled)
            cells = np.ix_(unreached, labelled) if self.metric == "precomputed" else unreached
            labels[unreached] = supervised._winners(self._index.rows[cells], threads)[0]
        return self._rooted_tree(None, listed), labels

    def _set_forest(self, costs: Floats, predecessors: Ids) -> None:
        super()._set_forest(costs, predecessors)
        self.transduction_ = self.classes_.take(self._labels)


def _squared_distances(sums: Floats, metric: str) -> Floats:
    if metric in ("euclidean", "log_euclidean"):
        return sums
    with np.errstate(over="ignore"):
        return np.square(METRICS[metric].report(sums))


def _label_array(y: Any) -> NDArray[Any]:
    """Return y as a vector, without turning whole numbers into floats or -1 into text."""
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)
    elif hasattr(y, "factorize") and not isinstance(y.dtype, np.dtype):  # pandas' own types
        y = y.astype(object)
    y = np.asarray(y)
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def _is_unlabelled(y: NDArray[Any], marker: int | str | None) -> NDArray[np.bool_]:
    """Among text the marker may be text too, since NumPy makes "-1" of it there."""
    marks = () if marker is None else (marker, str(marker))
    if y.dtype.kind == "O":
        import pandas as pd  # slow to import, and numbers do not need it

        return np.asarray(pd.isna(y) | pd.Series(y, dtype=object).isin(marks))
    is_unlabelled: NDArray[np.bool_] = y != y
    if marks:
        is_unlabelled |= y == marks[y.dtype.kind == "U"]
    return is_unlabelled
