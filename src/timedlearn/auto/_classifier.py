"""`AutoClassifier`, the public face of the chooser."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from timedlearn._checks import check_fitted, check_names, check_run_parameters
from timedlearn._output import StrPath, atomic_write, check_writable
from timedlearn._runtime import Capabilities, drive, thread_count
from timedlearn._table import DataWarning, listed
from timedlearn._task import AnyLabelsMixin
from timedlearn.auto import _importances, _report, _storage
from timedlearn.auto._blend import Blend
from timedlearn.auto._inputs import as_table
from timedlearn.auto._learner import Chooser, Progress
from timedlearn.auto._scoring import Scorer


class AutoClassifier(AnyLabelsMixin, BaseEstimator):
    """The best classifier of a table that the time allows.

    It reads the columns, races trees, a network, SVMs, k-NN and OPF on held-out rows, and blends
    the best into one calibrated model. Dates, free text, categories, gaps and identifiers need no
    preparation.

    Parameters
    ----------
    time_limit : float or None, default=1.0
        Seconds from entry to `fit` until its return. With None every candidate runs to its end,
        and a `random_state` fixes the result.
    iteration_time_limit : float or None, default=None
        Seconds for each step of the race, so that `callback` is called at least this often.
    max_iter : int or None, default=None
        The most steps.
    scoring : str or callable, default="f1_macro"
        Any scikit-learn scorer. `predict` weighs the probabilities for it.
    candidates : list, dict or None, default=None
        Any of "boost", "trees", "network", "lsvm", "ksvm", "knn" and "opf", which all race by
        default, and any scikit-learn classifiers. A dict, or pairs, give them names.
    columns : dict or None, default=None
        Overrules ``columns_`` for the columns that it names.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the rows' weights, in learning and in the scores.
    warm_start : bool, default=False
        Let a further `fit` on the same rows go on with the race, for another `time_limit`.
    callback : callable or None, default=None
        Called with a fitted copy after each step; returning True ends the fit.
    verbose : int, default=0
        Show a progress line on standard error.
    n_jobs : int or None, default=None
        Threads. None is every usable core.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the split and the candidates.

    Attributes
    ----------
    leaderboard_ : DataFrame
    scores_ : dict
    columns_ : dict
        For each column's name, or an array's position: "number", "category", "date", "text" or
        "ignored".
    history_ : list of dict
        For each step: the candidates ``trained``, the blend's ``leader``, ``rows``, held-out
        ``score`` and ``log_loss``, and the time ``elapsed``.
    stop_reason_ : str
        "converged" (no candidate can improve), "time_limit", "iteration_time_limit", "max_iter",
        "callback", "cancelled" or "interrupted".
    elapsed_, overrun_ : float
        Seconds that `fit` took, and by which it missed `time_limit`.
    n_iter_ : int
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = AutoClassifier(time_limit=1.0).fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.9
    True
    """

    classes_: NDArray[Any]
    n_features_in_: int
    columns_: dict[Any, str]
    history_: list[dict[str, Any]]
    stop_reason_: str
    _blend: Blend
    _assessment: Any  # has `findings`
    _progress: Progress | None

    def __init__(
        self,
        *,
        time_limit: float | None = 1.0,
        iteration_time_limit: float | None = None,
        max_iter: int | None = None,
        scoring: Any = "f1_macro",
        candidates: Any = None,
        columns: dict[Any, str] | None = None,
        class_weight: Any = None,
        warm_start: bool = False,
        callback: Callable[[Any], Any] | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.time_limit = time_limit
        self.iteration_time_limit = iteration_time_limit
        self.max_iter = max_iter
        self.scoring = scoring
        self.candidates = candidates
        self.columns = columns
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.callback = callback
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Race the candidates until the time is up or none can improve.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            A frame may be pandas', Polars' or pyarrow's.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            What each row counts for, in learning and in the scores. Rows of weight 0 are left out.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as one patient's visits, are held out together.

        Returns
        -------
        self

        Warns
        -----
        UserWarning
            If nothing beat the baseline, or if a column alone gives the label away.
        """
        check_run_parameters(self)
        drive(
            self,
            lambda draft, timer: Chooser(draft, timer, X, y, sample_weight, groups),
            max_steps=self.max_iter,
            title="Choosing",
            shown=("leader", "score"),
        )
        self._warn()
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate each class's probability.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The columns that `fit` was given, in the same order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Calibrated, and in the order of ``classes_``.
        """
        return self._answer(X)[1]

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row the class that serves `scoring` best.

        For "accuracy" that is the likeliest class. Other measures may favour rare ones.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The columns that `fit` was given, in the same order.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        state, proba = self._answer(X)
        return state["classes_"].take(state["_blend"].rule.decide(proba.T))

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """Each candidate's best held-out results, and those of the "baseline", best first.

        The columns are ``candidate``, the ``rows`` that it learned from, ``score``, ``log_loss``,
        ``fit_time``, ``predict_time`` (seconds of one thread for 20,000 rows), its ``weight`` in
        the blend, ``accuracy``, ``f1_macro``, ``auc``, and a ``note`` on one that has no result.
        """
        check_fitted(self)
        return pd.DataFrame(self._assessment.findings.leaderboard)

    @property
    def scores_(self) -> dict[str, Any]:
        """What to expect of this model on new rows, as measured on ``rows`` held-out ones.

        ``score`` is by `scoring`, and ``uncertainty`` half the width of a 95% interval. There
        are also ``accuracy``, ``f1_macro``, ``auc``, ``log_loss`` and ``beats_baseline``.
        """
        check_fitted(self)
        return dict(self._assessment.findings.scores)

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def importances(self, X: Any, y: Any) -> pd.Series:
        """Measure how far the score falls when each column is shuffled.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            Rows that the model did not learn from. Up to 5,000 of them are used.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        Series
            The fall in `scoring` for each column, largest first. Of more than 100 columns, only
            the 100 that differ most between the classes are shuffled; the others get NaN.
        """
        X = self._checked(X)
        scorer = Scorer(self.scoring, self.classes_, X)
        falls = _importances.on_table(self._blend, scorer, X, y, thread_count(self.n_jobs))
        return _importances.named(falls, self.columns_)

    def report(self, path: StrPath) -> None:
        """Write one HTML file that shows the race, the model's errors and the columns.

        It needs Matplotlib, from the ``plot`` extra.

        Parameters
        ----------
        path : str or path
        """
        check_fitted(self)
        check_writable(path)
        scorer, findings = Scorer(self.scoring, self.classes_), self._assessment.findings
        falls = _importances.on_examples(self._blend, scorer, findings, thread_count(self.n_jobs))
        content = _report.page_of(self, findings, _importances.named(falls, self.columns_))
        with atomic_write(path) as file:
            file.write(content)

    def _checked(self, X: Any) -> Any:
        check_fitted(self)
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c"
        if not is_plain or X.shape[1] != self.n_features_in_ or hasattr(self, "feature_names_in_"):
            X = as_table(X)
            check_names(self, X, reset=False)
        return X

    def _answer(self, X: Any) -> tuple[dict[str, Any], NDArray[np.float64]]:
        """Also return the state that answered, since another thread's fit may replace it."""
        state, X = self.__dict__, self._checked(X)
        threads = 1 if X.shape[0] == 1 else thread_count(self.n_jobs)
        return state, state["_blend"].proba(X, threads)

    def _warn(self) -> None:
        names = list(map(str, self.columns_))
        if self._progress and (giveaways := [names[j] for j in self._progress.plan.giveaways]):
            message = (
                f"Column {listed(giveaways)} alone gives the label away. If it is not known "
                "before the label is, leave it out: the score will not hold without it."
            )
            warnings.warn(message, DataWarning, stacklevel=3)
        if len(self.classes_) > 1 and not self._assessment.beats_baseline():
            message = f"Nothing beat the baseline: {self._assessment.excuse()}."
            warnings.warn(message, UserWarning, stacklevel=3)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "classes_" in vars(self):
            bundle["text/html"] = self._repr_html_()
        return bundle

    def _repr_html_(self) -> str:
        """Notebooks show a fitted model as its score and leaderboard."""
        if "classes_" not in vars(self):
            return super()._repr_html_()
        return _report.summary_of(self, self._assessment.findings)

    def _export(self) -> dict[str, Any]:
        return _storage.export(self)

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_storage.restore(self, state))

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True, anytime=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
