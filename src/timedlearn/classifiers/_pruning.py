"""Drop the rows of an optimum-path forest that no evaluation row needs (Papa et al. 2010).

Each round keeps the rows on the paths that classify the evaluation rows, and fits them anew. A
round costs one fit and one prediction, and the rows only ever get fewer.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from timedlearn._engine import validation
from timedlearn._engine.deadline import checkpoint
from timedlearn._engine.fitting import draft_of
from timedlearn._engine.index import Paths
from timedlearn._engine.metrics import Ids, Matrix
from timedlearn._engine.precomputed import PrecomputedPaths
from timedlearn._engine.threads import thread_count
from timedlearn.classifiers._base import IndexedClassifier


class PrunableForest(IndexedClassifier):
    """A classifier whose answers come along paths of training rows."""

    predecessors_: NDArray[np.intp]
    kept_indices_: NDArray[np.intp]
    _paths: Paths | PrecomputedPaths

    def prune(self, X_eval: ArrayLike, y_eval: ArrayLike, *, max_loss: float = 0.01) -> Self:
        """Return a smaller model, without the samples that the evaluation rows do not need.

        Each round keeps the samples on the optimum paths that classify the evaluation rows, and is
        fitted on those. The rounds end when none is dropped, or before the first that loses more
        than `max_loss`. This model is not changed.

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
        validation.check_number("max_loss", max_loss, most=1)
        queries = self._queries(X_eval)
        truth = self._positions_of(y_eval, len(queries))
        model, kept = draft_of(self), np.arange(len(self._labels), dtype=np.int32)
        model.metric = self._fitted_metric
        conquerors = model._conquerors(queries, kept)
        first_hits = np.count_nonzero(model._labels[conquerors] == truth)
        while len(needed := _on_paths(model.predecessors_, conquerors)) < len(kept):
            smaller = model._on_rows(needed)
            conquerors = smaller._conquerors(queries, kept[needed])
            hits = np.count_nonzero(smaller._labels[conquerors] == truth)
            if (first_hits - hits) / len(truth) > max_loss:
                break
            model, kept = smaller, kept[needed]
        model.kept_indices_ = kept.astype(np.intp)
        if model.metric == "precomputed":
            validation.check_names(model, model._index.rows, reset=True)
        return model

    def _positions_of(self, y: ArrayLike, n_rows: int) -> NDArray[np.intp]:
        """Return each label's position in `classes_`; -1, which is never predicted, for others."""
        labels, codes = validation.check_labels(y, n_rows)
        known = {label: position for position, label in enumerate(self.classes_.tolist())}
        positions = np.array([known.get(label, -1) for label in labels.tolist()])
        if positions.max() < 0:
            raise ValueError(
                f"y_eval has none of the model's classes: its labels are such as "
                f"{labels.tolist()[0]!r}, and the model's such as {next(iter(known))!r}."
            )
        return positions.take(codes)

    def _conquerors(self, queries: NDArray[Any], columns: Ids) -> Ids:
        """Return the sample that classifies each query; if precomputed, by its `columns`."""

        def search(chunk: Matrix, threads: int) -> tuple[Ids]:
            chunk = chunk.take(columns, axis=1) if self.metric == "precomputed" else chunk
            return self._paths.cheapest(chunk, threads)[1:]

        return self._answer(queries, search, len(columns) if self.metric == "precomputed" else 1)[0]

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
