"""Nearest Matrix Classification (Galar et al. 2017): k-NN over score-matrices, with pruning.

Once a class is read off the nearest stored score-matrix, dropping a pair is feature selection and
dropping a matrix is prototype selection, and one search (_search.py) does both.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._engine import validation
from timedlearn._engine.deadline import DeadlineWarning, Timer
from timedlearn._engine.pauses import full_collections_deferred
from timedlearn._engine.progress import progress
from timedlearn._engine.threads import thread_count
from timedlearn.classifiers import KNNClassifier
from timedlearn.pairwise._base import OneVsOne
from timedlearn.pairwise._pool import score_pool
from timedlearn.pairwise._search import Search, Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class NearestMatrixClassifier(OneVsOne):
    """One-vs-One that classifies by the nearest score-matrices, and drops what it does not need.

    Parameters
    ----------
    estimator : classifier, "precomputed" or None, default=None
        The base learner, as for `PairwiseClassifier`. None is a Gaussian SVM with C = 10 on
        standardised features. With "precomputed", X holds score-matrices or their upper triangles;
        once fitted, it may also hold just the columns of `pairs_`.
    n_neighbors : int, default=1
        The stored matrices that vote.
    prune : {"both", "classifiers", "matrices", None}, default="both"
    time_limit : float or None, default=None
        Seconds from entry to `fit`. The base classifiers are always trained; if that alone takes
        longer, nothing is pruned and there is a `DeadlineWarning`.
    iteration_time_limit : float or None, default=None
        Seconds for each generation of the search. Members not scored by then are discarded.
    population_size : int, default=50
    max_evaluations : int or None, default=None
        Chromosomes to score. None is 10,000; fewer on large data, if there is no `time_limit`.
    classifier_reward : float, default=0.1
        The accuracy that dropping every classifier is worth; dropping half earns 7/8 of it.
    matrix_reward : float, default=0.015
        The accuracy that dropping every matrix is worth.
    verbose : int, default=0
        If positive, show the search's progress on standard error.
    n_jobs : int or None, default=None
        Threads. None is every usable core.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the search, and a base learner that has no seed. Without time limits, a seeded fit
        is the same on any number of threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    pairs_ : ndarray of shape (n_pairs_kept, 2)
        Positions (i, j) in `classes_`, with i < j, of the pairs kept.
    estimators_ : list
        Their classifiers. Each learned class i as 0 and class j as 1.
    references_ : ndarray of shape (n_references, n_pairs_kept)
        The stored score-matrices: the confidence in i against j for each of `pairs_`. Of two at the
        same distance the earlier wins. Pruned matrices have the larger classes first.
    reference_labels_, reference_indices_ : ndarray of shape (n_references,)
        Their classes, and the training rows that they came from.
    history_ : list of dict
        The unpruned model, then the best after each generation: ``stage``, ``evaluations``,
        ``fitness``, ``n_pairs``, ``n_references`` and ``elapsed``. Empty if no search ran.
    stop_reason_ : str or None
        "max_evaluations", "converged", "time_limit", "iteration_time_limit" or "interrupted".
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_neighbors: int = 1,
        prune: str | None = "both",
        time_limit: float | None = None,
        iteration_time_limit: float | None = None,
        population_size: int = 50,
        max_evaluations: int | None = None,
        classifier_reward: float = 0.1,
        matrix_reward: float = 0.015,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors
        self.prune = prune
        self.time_limit = time_limit
        self.iteration_time_limit = iteration_time_limit
        self.population_size = population_size
        self.max_evaluations = max_evaluations
        self.classifier_reward = classifier_reward
        self.matrix_reward = matrix_reward
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train every pair, then prune. Ctrl-C in the search leaves the best model so far."""
        with full_collections_deferred(self.time_limit):
            self._fit(X, y)
        return self

    def _fit(self, X: Any, y: Any) -> None:
        validation.check_seconds("time_limit", self.time_limit)
        deadline = Timer(self.time_limit)
        settings = self._settings()
        with self._whole_or_unchanged():
            seed = None if self.random_state is None else settings.seed % 2**32
            rows, codes = self._fit_ensemble(X, y, seed)
            self.history_: list[dict[str, Any]] = []
            self.stop_reason_: str | None = None
            if self.prune and len(self.pairs_) and not deadline.expired():
                self._prune(rows, codes, settings, deadline)
            else:
                self._store(np.array(self._vectors(rows)), codes, np.arange(len(rows)))
                if self.prune and len(self.pairs_):
                    self.stop_reason_ = "time_limit"
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt
        self._warn_if_late(len(rows), deadline)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        codes = [self._nearest.predict(piece) for piece in self._queries(X)]
        return self.classes_[np.concatenate(codes)]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each class's share of the `n_neighbors` nearest stored matrices."""
        return np.concatenate([self._nearest.predict_proba(piece) for piece in self._queries(X)])

    def plot_convergence(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the best fitness, and the shares of classifiers and matrices kept, by evaluation."""
        from timedlearn.pairwise import _plots

        validation.check_fitted(self)
        if not self.history_:
            raise ValueError("There is no history: no search ran, or the model came from a file.")
        return _plots.convergence(self.history_, ax)

    def plot_pairs(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the score-matrix's upper triangle, with the pairs that were kept filled in."""
        from timedlearn.pairwise import _plots

        validation.check_fitted(self)
        return _plots.pairs(self.classes_, self.pairs_, ax)

    def _settings(self) -> Settings:
        validation.check_choice("prune", self.prune, ("both", "classifiers", "matrices", None))
        validation.check_integer("n_neighbors", self.n_neighbors)
        validation.check_integer("population_size", self.population_size, least=2)
        validation.check_integer("max_evaluations", self.max_evaluations, optional=True)
        validation.check_number("matrix_reward", self.matrix_reward)
        validation.check_number("classifier_reward", self.classifier_reward)
        validation.check_seconds("iteration_time_limit", self.iteration_time_limit)
        validation.check_verbose(self.verbose)
        return Settings(
            str(self.prune),
            int(self.n_neighbors),
            int(self.population_size),
            self.max_evaluations,
            self.matrix_reward,
            self.classifier_reward,
            self.iteration_time_limit,
            thread_count(self.n_jobs),
            validation.check_seed("random_state", self.random_state),
        )

    def _prune(
        self, rows: NDArray[Any], codes: NDArray[np.int32], settings: Settings, deadline: Timer
    ) -> None:
        scored, vectors, searched = score_pool(self._vectors, rows, codes, settings, deadline)
        with progress("Pruning", 100, unit="%", shown=self.verbose > 0) as show:

            def report(done: float, best: dict[str, Any]) -> None:
                kept = {"pairs": best["n_pairs"], "matrices": best["n_references"]}
                show(math.floor(100 * done), fitness=f"{best['fitness']:.4f}", **kept)

            search = Search(settings, deadline, report)
            with suppress(KeyboardInterrupt):  # raised again once the model is stored
                search.run(vectors, codes[scored], searched, len(rows))
            if search.history and search.stop_reason == "converged":
                report(1, search.history[-1])
        self.history_, self.stop_reason_ = search.history, search.stop_reason
        kept, pairs = search.choice() or (None, np.arange(len(self.pairs_)))
        if kept is None:
            kept = np.argsort(scored)
        else:  # larger classes first, so that ties go as they do in the aggregations
            classes = codes[scored[kept]]
            kept = kept[np.lexsort((scored[kept], classes, -np.bincount(codes)[classes]))]
        self.pairs_ = self.pairs_[pairs]
        if not self._precomputed:
            self.estimators_ = [self.estimators_[position] for position in pairs]
        references = (
            vectors[kept] if len(pairs) == vectors.shape[1] else vectors[np.ix_(kept, pairs)]
        )
        self._store(references, codes[scored[kept]], scored[kept])

    def _store(self, references: NDArray[Any], codes: NDArray[Any], indices: NDArray[Any]) -> None:
        self._nearest = KNNClassifier(self.n_neighbors, n_jobs=self.n_jobs)
        self._nearest.fit(_at_least_one_column(references), codes)
        self.references_, self.reference_indices_ = references, indices
        self.reference_labels_ = self.classes_[codes]

    def _queries(self, X: Any) -> Iterator[NDArray[np.float64]]:
        pieces = self._pieces(X, len(getattr(self, "pairs_", ())))
        self._nearest.n_jobs = self.n_jobs
        return (_at_least_one_column(self._vectors(piece)) for piece in pieces)

    def _warn_if_late(self, n_rows: int, deadline: Timer) -> None:
        reason = self.stop_reason_
        if reason is None and deadline.expired():
            message = f"fit took {deadline.elapsed():.3g} s, over time_limit={self.time_limit:g} s."
            warnings.warn(f"{message} There was no search to cut short.", DeadlineWarning, 4)
        if reason not in ("time_limit", "iteration_time_limit"):
            return
        pruned = bool(self.history_) and self.history_[-1]["fitness"] > self.history_[0]["fitness"]
        limit = f"{reason}={getattr(self, reason):g} s"
        if reason == "iteration_time_limit":
            message = f"Pruning stopped early: {limit} is too short to score one chromosome."
        elif not pruned:
            message = (
                f"Pruning was skipped: training and running the base classifiers left too little "
                f"of {limit}. The model keeps every pair and {len(self.references_):,} of "
                f"{n_rows:,} score-matrices; fit took {deadline.elapsed():.3g} s."
            )
        else:
            return
        warnings.warn(message, DeadlineWarning, stacklevel=4)

    def _export(self) -> dict[str, Any]:
        return {
            "estimators": self.estimators_,
            "pairs": self.pairs_.astype(np.int32),
            "references": self.references_,
            "labels": np.searchsorted(self.classes_, self.reference_labels_).astype(np.int32),
            "indices": self.reference_indices_.astype(np.int64),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        validation.check_integer("n_neighbors", self.n_neighbors)
        m, stored = len(self.classes_), validation.check_stored
        pairs = stored(state, "pairs", "i", (None, 2), 0, m - 1).astype(np.intp)
        ascending = (np.diff(pairs[:, 0] * m + pairs[:, 1]) > 0).all()
        if not ascending or (pairs[:, 0] >= pairs[:, 1]).any() or (m > 1 and not len(pairs)):
            raise ValueError("The stored pairs are missing, repeated or out of order.")
        self._restore_ensemble(state.get("estimators"), len(pairs))
        references = stored(state, "references", "f", (None, len(pairs)), 0, 1)
        codes = stored(state, "labels", "i", (len(references),), 0, m - 1)
        if len(np.unique(codes)) != m:
            raise ValueError("The stored score-matrices lack a class.")
        self.pairs_, self.history_, self.stop_reason_ = pairs, [], None
        self._store(references, codes, stored(state, "indices", "i", (len(references),), 0))


def _at_least_one_column(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    """One class makes no pair, and k-NN needs a feature."""
    return vectors if vectors.shape[1] else np.zeros((len(vectors), 1))
