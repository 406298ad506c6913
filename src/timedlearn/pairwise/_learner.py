"""NMC as an anytime learner: the steps of training (_training.py), then those of the search.

Every step builds its model whole, index included, while it can still be cancelled. So nothing is
left to do when the time is up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Finished, Step, Timer, attempt
from timedlearn.neighbors import KNNClassifier
from timedlearn.pairwise._sample import Sample, slices
from timedlearn.pairwise._search import Search, Settings
from timedlearn.pairwise._small_classes import best_shrunk, shrink
from timedlearn.pairwise._training import Scored, Training

_CANCELLING_SECONDS = 1e-3
_SHRINKING_SHARE = 0.6  # of a step's time, at most


@dataclass(frozen=True, eq=False)
class Model:
    """The pairs and matrices that are kept, and the search among those."""

    kept: Scored
    codes: NDArray[Any]
    nearest: KNNClassifier

    @classmethod
    def of(cls, kept: Scored, codes: NDArray[Any], n_neighbors: int, n_jobs: int | None) -> "Model":
        nearest = KNNClassifier(n_neighbors, n_jobs=n_jobs)
        return cls(kept, codes, nearest.fit(at_least_one_column(kept.vectors), codes))

    def attributes(self, classes: NDArray[Any]) -> dict[str, Any]:
        return {
            "_ensemble": self.kept.ensemble,
            "_nearest": self.nearest,
            "pairs_": self.kept.pairs,
            "references_": self.kept.vectors,
            "reference_indices_": self.kept.rows,
            "reference_labels_": classes[self.codes],
        }


class NearestLearner:
    """`report(share of the budget spent, record)` is called after each generation."""

    def __init__(
        self,
        training: Training,
        classes: NDArray[Any],
        codes: NDArray[np.int32],
        settings: Settings,
        timer: Timer,
        report: Callable[[float, dict[str, Any]], None],
    ) -> None:
        self.training, self._classes, self._codes = training, classes, codes
        self._settings, self._timer, self._report = settings, timer, report
        self._is_trained = False
        self._sample: Sample | None = None
        self._whole: Scored | None = None  # all the matrices, once it is known how far they shrink
        self._search: Search | None = None
        self._model: Model
        self._modelled: Any = None  # the chromosome that `_model` stands for
        self._building_seconds = 0.0

    def advance(self, seconds: float) -> Step | Finished:
        if not self._is_trained and self.training.step(seconds, self._build):
            return Step(self._model, None)
        self._is_trained = True
        whole, size = self.training.best.scored, self.training.best.size
        if self._settings.prune is None or not len(whole.pairs):
            binds = "time_limit" if self._timer.remaining() <= seconds else "iteration_time_limit"
            return Finished("converged" if self.training.is_complete() else binds)
        if self._sample is None:
            k = min(self._settings.n_neighbors, len(whole.rows))
            self._sample = Sample(whole.vectors, self._codes[whole.rows], k)
            return Step(self._model, None)
        if self._whole is None:
            self._whole = whole
            if self._settings.prune != "classifiers":
                attempt(Timer(_SHRINKING_SHARE * seconds), self._shrink, self._sample, whole)
            return Step(self._model, None)
        if self._search is None:
            self._search = Search(
                self._sample, whole.pairs, size, self._settings, self._timer, seconds
            )
            self._modelled = self._search.best
        elif reason := self._generation(self._search, self._whole, seconds):
            if reason == "converged":
                self._report(1, self._search.record())
            return Finished(reason)
        record = self._search.record()
        self._report(min(1, max(self._search.spent())), record)
        return Step(self._model, record)

    def attributes(self, model: Model) -> dict[str, Any]:
        return model.attributes(self._classes)

    def _shrink(self, sample: Sample, whole: Scored) -> None:
        shrunk = best_shrunk(sample, self._settings.threads)
        if shrunk.shrinkage:
            vectors = shrink(whole.vectors, self._codes[whole.rows], shrunk.shrinkage)
            self._build(whole := replace(whole, vectors=vectors))
            self._sample, self._whole = shrunk, whole

    def _generation(self, search: Search, whole: Scored, seconds: float) -> str | None:
        """Run a generation, and leave the time to build the model of a new best."""
        kept_back = _CANCELLING_SECONDS + 1.5 * self._building_seconds
        if self._timer.remaining() < kept_back:
            return "time_limit"
        limit = None if seconds == math.inf else max(seconds / 2, seconds - kept_back)
        if reason := search.generation(Timer(limit)):
            return reason
        if search.best is not self._modelled:
            self._build(self._pruned(whole, *search.choice()))
            self._modelled = search.best
        return None

    def _pruned(self, whole: Scored, rows: NDArray[np.intp] | None, pairs: Any) -> Scored:
        if rows is None:
            rows = np.arange(len(whole.rows))
        else:  # larger classes first, so that ties go as they do in the aggregations
            codes = self._codes[whole.rows]
            rows = rows[np.lexsort((rows, codes[rows], -np.bincount(codes)[codes[rows]]))]
        vectors = np.empty((len(rows), len(pairs)))
        for part in slices(len(rows), len(whole.pairs)):
            vectors[part] = whole.vectors[rows[part]].take(pairs, axis=1)
        return Scored(whole.ensemble.only(pairs), whole.pairs[pairs], whole.rows[rows], vectors)

    def _build(self, kept: Scored) -> None:
        watch, settings = Timer(None), self._settings
        self._model = Model.of(kept, self._codes[kept.rows], settings.n_neighbors, settings.threads)
        self._building_seconds = watch.elapsed()


def at_least_one_column(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    """One class makes no pair, and k-NN needs a feature."""
    return vectors if vectors.shape[1] else np.zeros((len(vectors), 1))
