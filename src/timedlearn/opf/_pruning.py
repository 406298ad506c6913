"""Drop the rows of an optimum-path forest that no evaluation row needs (Papa et al. 2010).

Each round keeps the rows on the paths that classify the evaluation rows, and fits them anew, at the
cost of one fit and one prediction. The paper's rounds soon drop nothing more, and lose nothing on
the rows that guide them. So they are run anew with fewer guides, and the other rows show the loss.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._checks import check_labels, check_names, check_number
from timedlearn._runtime import Ids, Matrix, checkpoint, draft_of, thread_count
from timedlearn.neighbors import IndexedClassifier, Paths, PrecomputedPaths

_SETTLED = 0.98  # a round that keeps more than this share is the last
_FEWER_GUIDES = 0.7


class PrunableForest(IndexedClassifier):
    """A classifier whose answers come along paths of training rows."""

    predecessors_: NDArray[np.intp]
    kept_indices_: NDArray[np.intp]
    _paths: Paths | PrecomputedPaths

    def prune(self, X_eval: ArrayLike, y_eval: ArrayLike, *, max_loss: float = 0.01) -> Self:
        """Return a smaller model, without the samples that the evaluation rows do not need.

        The samples on the optimum paths that classify evaluation rows rightly are kept and fitted
        anew, again and again. That is tried with all evaluation rows as guides, and then with ever
        fewer, until more than `max_loss` is lost: on all of them, or on those that were no guides.
        This model is not changed.

        Parameters
        ----------
        X_eval : array-like of shape (n_rows, n_features)
            Rows that the model has not learned. The fewer they are, the more is dropped, and the
            more is lost on other rows: measure the result on a third set.
        y_eval : array-like of shape (n_rows,)
        max_loss : float, default=0.01
            The accuracy on these rows may fall this far below the present model's.

        Returns
        -------
        model
            A new model with the same `classes_`. Its ``kept_indices_`` are the positions of its
            samples among this model's. With ``metric="precomputed"`` it takes only those columns.
        """
        check_number("max_loss", max_loss, most=1)
        queries = self._queries(X_eval)
        truth = self._positions_of(y_eval, len(queries))
        whole = best = draft_of(self)
        whole.metric, whole.kept_indices_ = self._fitted_metric, np.arange(len(self._labels))
        conquerors = whole._conquerors(queries)
        was_right = self._labels[conquerors] == truth
        order = guides = np.random.default_rng(0).permutation(len(truth))  # they may be sorted
        while len(followed := guides[was_right[guides]]):
            model = whole._guided(queries[followed], truth[followed], conquerors[followed])
            is_right = model._labels[model._conquerors(queries)] == truth
            losses = (was_right.astype(np.int8) - is_right)[order]
            unbiased = losses[len(guides) :]
            if losses.mean() > max_loss or (len(unbiased) and unbiased.mean() > max_loss):
                break
            best = min(best, model, key=lambda each: len(each._labels))
            guides = guides[: int(_FEWER_GUIDES * len(guides))]
        if best.metric == "precomputed":
            check_names(best, best._index.rows, reset=True)
        return best

    def _guided(self, queries: NDArray[Any], truth: NDArray[np.intp], ends: Ids) -> Self:
        """Keep the paths to `ends`, which classify the queries rightly; refit, and repeat."""
        model = self
        while 0 < len(needed := _on_paths(model.predecessors_, ends)) < len(model._labels):
            earlier, model = model, model._on_rows(needed)
            model.kept_indices_ = earlier.kept_indices_[needed]
            if len(needed) > _SETTLED * len(earlier._labels):
                break
            ends = model._conquerors(queries)
            ends = ends[model._labels[ends] == truth]
        return model

    def _positions_of(self, y: ArrayLike, n_rows: int) -> NDArray[np.intp]:
        """Return each label's position in `classes_`; -1, which is never predicted, for others."""
        labels, codes = check_labels(y, n_rows)
        known = {label: position for position, label in enumerate(self.classes_.tolist())}
        positions = np.array([known.get(label, -1) for label in labels.tolist()])
        if positions.max() < 0:
            raise ValueError(
                f"y_eval has none of the model's classes: its labels are such as "
                f"{labels.tolist()[0]!r}, and the model's such as {next(iter(known))!r}."
            )
        return positions.take(codes)

    def _conquerors(self, queries: NDArray[Any]) -> Ids:
        """Return the sample that classifies each query, given as for the unpruned model."""
        columns = self.kept_indices_ if self.metric == "precomputed" else None

        def search(chunk: Matrix, threads: int) -> tuple[Ids]:
            return self._paths.cheapest(chunk if columns is None else chunk[:, columns], threads)[
                1:
            ]

        return self._answer(queries, search, 1 if columns is None else len(columns))[0]

    def _on_rows(self, members: Ids) -> Self:
        """Return a supervised forest of the samples `members` alone."""
        model = draft_of(self)
        model._index = self._index.subset(members, thread_count(self.n_jobs))
        model._labels = self._labels[members]
        model._learn(None)
        return model


def _on_paths(predecessors: NDArray[np.intp], ends: Ids) -> Ids:
    """List the rows on the paths to `ends`. The steps double, since a path may hold every row."""
    ancestors = np.where(predecessors < 0, np.arange(len(predecessors)), predecessors)
    is_needed = np.zeros(len(ancestors), bool)
    is_needed[ends] = True
    while not is_needed[reached := ancestors[is_needed]].all():
        checkpoint()
        is_needed[reached] = True
        ancestors = ancestors.take(ancestors)
    return np.flatnonzero(is_needed).astype(np.int32)
