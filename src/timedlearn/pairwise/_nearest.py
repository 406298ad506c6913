"""Nearest Matrix Classification (Galar et al. 2017): k-NN over score-matrices, with pruning.

Once a class is read off the nearest stored score-matrix, dropping a pair is feature selection and
dropping a matrix is prototype selection, and one search (_search.py) does both.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import (
    check_choice,
    check_fitted,
    check_integer,
    check_number,
    check_run_parameters,
    check_seed,
    check_stored,
    check_verbose,
)
from timedlearn._runtime import (
    STOP_REASONS,
    Capabilities,
    DeadlineWarning,
    Timer,
    adopt,
    drafting,
    drive,
    progress,
    seeded,
    thread_count,
)
from timedlearn.neighbors import KNNClassifier
from timedlearn.pairwise._base import OneVsOne
from timedlearn.pairwise._learner import Model, NearestLearner, at_least_one_column
from timedlearn.pairwise._search import Settings
from timedlearn.pairwise._training import Scored, Training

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
        Seconds for the whole of `fit`. If they are few, the base classifiers learn from fewer rows
        or, at worst, fewer pairs are trained.
    iteration_time_limit : float or None, default=None
        Seconds for each batch of base classifiers, and for each generation of the search.
    population_size : int, default=50
    max_evaluations : int or None, default=None
        Chromosomes to score. None is 10,000; fewer on large data, if there is no `time_limit`.
    classifier_reward : float, default=0.1
        The accuracy that dropping every classifier is worth; dropping half earns 7/8 of it. Pruning
        gives up no more accuracy than a fortieth of the two rewards.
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
        same distance the earlier wins. Pruned matrices have the larger classes first. If matrices
        may be pruned and classes are many and small, each may have moved towards its class's mean.
    reference_labels_, reference_indices_ : ndarray of shape (n_references,)
        Their classes, and the training rows that they came from.
    history_ : list of dict
        The unpruned model, then the best after each generation: ``stage``, ``evaluations``,
        ``fitness``, ``n_pairs``, ``n_references`` and ``elapsed``. Empty if no search ran.
    stop_reason_ : str
        "max_evaluations", "converged", "time_limit", "iteration_time_limit", "cancelled" or
        "interrupted".
    elapsed_, overrun_ : float
        The seconds that `fit` took, and those past `time_limit`.
    """

    references_: NDArray[np.float64]
    reference_labels_: NDArray[Any]
    reference_indices_: NDArray[np.intp]
    history_: list[dict[str, Any]]
    stop_reason_: str
    _nearest: KNNClassifier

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
        """Train the pairs, then prune. Ctrl-C or a `Deadline` leaves the best model so far.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        check_run_parameters(self)
        settings = self._settings()
        with (
            drafting(self) as fitted,  # an error in a late pair must not leave the early ones
            progress("Pruning", 100, unit="%", shown=self.verbose > 0) as show,
        ):

            def report(done: float, best: dict[str, Any]) -> None:
                kept = {"pairs": best["n_pairs"], "matrices": best["n_references"]}
                show(math.floor(100 * done), fitness=f"{best['fitness']:.4f}", **kept)

            try:
                drive(
                    fitted,
                    lambda draft, timer: draft._start(X, y, settings, timer, report),
                    title=None,
                    advice="a base classifier's fit cannot be cut short",
                )
            except KeyboardInterrupt:
                adopt(self, fitted)
                raise
        self._warn_if_unpruned()
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row the class of the nearest stored score-matrices.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        codes = [self._nearest.predict(piece) for piece in self._queries(X)]
        return self.classes_[np.concatenate(codes)]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each class's share of the `n_neighbors` nearest stored matrices.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return np.concatenate([self._nearest.predict_proba(piece) for piece in self._queries(X)])

    def plot_convergence(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the best fitness, and the shares of classifiers and matrices kept, by evaluation.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib Figure
        """
        from timedlearn.pairwise import _plots

        check_fitted(self)
        if not self.history_:
            raise ValueError("There is no history: no search ran, or the model came from a file.")
        return _plots.convergence(self.history_, ax)

    def plot_pairs(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the score-matrix's upper triangle, with the pairs that were kept filled in.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib Figure
        """
        from timedlearn.pairwise import _plots

        check_fitted(self)
        return _plots.pairs(self.classes_, self.pairs_, ax)

    def _settings(self) -> Settings:
        check_choice("prune", self.prune, ("both", "classifiers", "matrices", None))
        check_integer("n_neighbors", self.n_neighbors)
        check_integer("population_size", self.population_size, least=2)
        check_integer("max_evaluations", self.max_evaluations, optional=True)
        check_number("matrix_reward", self.matrix_reward)
        check_number("classifier_reward", self.classifier_reward)
        check_verbose(self.verbose)
        return Settings(
            self.prune,
            int(self.n_neighbors),
            int(self.population_size),
            self.max_evaluations,
            self.matrix_reward,
            self.classifier_reward,
            thread_count(self.n_jobs),
            check_seed("random_state", self.random_state),
        )

    def _start(
        self, X: Any, y: Any, settings: Settings, timer: Timer, report: Callable[..., None]
    ) -> NearestLearner:
        rows, codes = self._take_in(X, y)
        base = (
            self.estimator if self.random_state is None else seeded(self.estimator, settings.seed)
        )
        training = Training(
            # The plain logistic of an SVM's margins tells rows apart better than Platt's sigmoid.
            partial(self._trainer, base, rows, codes, calibrate=False),
            rows,
            codes,
            settings,
            timer,
            is_timed=timer.end < math.inf or self.iteration_time_limit is not None,
            cancellable=self._capabilities().always_cancellable,
        )
        return NearestLearner(training, self.classes_, codes, settings, timer, report)

    def _queries(self, X: Any) -> Iterator[NDArray[np.float64]]:
        pieces = self._pieces(X, len(getattr(self, "pairs_", ())))
        self._nearest.n_jobs = self.n_jobs
        return (at_least_one_column(self._vectors(piece)) for piece in pieces)

    def _warn_if_unpruned(self) -> None:
        reason, history = self.stop_reason_, self.history_
        if reason not in ("time_limit", "iteration_time_limit") or not getattr(self, reason):
            return
        limit, m = f"{reason}={getattr(self, reason):g} s", len(self.classes_)
        kept = (
            f"The model has {len(self.pairs_):,} of {m * (m - 1) // 2:,} pairs and "
            f"{len(self.references_):,} score-matrices."
        )
        if self.prune is None:
            message = f"{limit} was too short to train every pair on every row. {kept}"
        elif reason == "iteration_time_limit":
            message = f"Pruning stopped early: {limit} is too short to score one chromosome. {kept}"
        elif not history or history[-1]["fitness"] == history[0]["fitness"]:
            message = (
                f"Pruning was skipped: the base classifiers left too little of {limit}. {kept}"
            )
        else:
            return
        warnings.warn(message, DeadlineWarning, stacklevel=3)

    def _capabilities(self) -> Capabilities:
        return super()._capabilities()._replace(anytime=True)

    def _export(self) -> dict[str, Any]:
        return self._ensemble.export() | {
            "stop_reason": self.stop_reason_,
            "pairs": self.pairs_.astype(np.int32),
            "references": self.references_,
            "labels": np.searchsorted(self.classes_, self.reference_labels_).astype(np.int32),
            "indices": self.reference_indices_.astype(np.int64),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        check_integer("n_neighbors", self.n_neighbors)
        m, stored = len(self.classes_), check_stored
        pairs = stored(state, "pairs", "i", (None, 2), 0, m - 1).astype(np.intp)
        ascending = (np.diff(pairs[:, 0] * m + pairs[:, 1]) > 0).all()
        if not ascending or (pairs[:, 0] >= pairs[:, 1]).any() or (m > 1 and not len(pairs)):
            raise ValueError("The stored pairs are missing, repeated or out of order.")
        self.pairs_ = pairs
        self._restore_ensemble(state)
        references = stored(state, "references", "f", (None, len(pairs)), 0, 1)
        codes = stored(state, "labels", "i", (len(references),), 0, m - 1)
        if len(np.unique(codes)) != m:
            raise ValueError("The stored score-matrices lack a class.")
        rows = stored(state, "indices", "i", (len(references),), 0)
        kept = Scored(self._ensemble, pairs, rows, references)
        model = Model.of(kept, codes, self.n_neighbors, self.n_jobs)
        reason = state.get("stop_reason")
        check_choice("The stored stop reason", reason, (*STOP_REASONS, "max_evaluations"))
        self.__dict__.update(model.attributes(self.classes_), history_=[], stop_reason_=reason)
