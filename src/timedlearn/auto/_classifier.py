"""`AutoClassifier`, the public face of the chooser."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from timedlearn._checks import check_fitted, check_run_parameters
from timedlearn._output import StrPath, atomic_write, check_writable
from timedlearn._runtime import Capabilities, drive, thread_count
from timedlearn._table import DataWarning, Predictor, Schema, TableModelMixin
from timedlearn._task import AnyLabelsMixin, Scorer, softmax
from timedlearn.auto import _report, _storage
from timedlearn.auto._assessment import Assessment, Figures
from timedlearn.auto._blend import Blend
from timedlearn.auto._chooser import Chooser, Progress
from timedlearn.auto._importances import importances_of_table


class AutoClassifier(TableModelMixin, AnyLabelsMixin, BaseEstimator):
    """The best classifier of a table that the time allows.

    It reads the columns, races a portfolio of trees, networks and kernel models on held-out rows,
    and blends the best into one calibrated model. Dates, free text, categories, gaps and
    identifiers need no preparation.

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
        Any of "boost", "trees", "network", "kernel", "lsvm", "ksvm", "knn" and "opf", which all
        race by default, and any scikit-learn classifiers. A dict, or pairs, give them names.
    columns : dict or None, default=None
        Overrules ``columns_`` for the columns that it names.
    cv : "auto", "random", "time", splitter or list of (train, test), default="auto"
        Which rows to hold out. "auto" finds time order, groups and oversampled copies. "time"
        takes the rows to be in time order.
    day_first : bool or None, default=None
        Whether 01/02 is the 1st of February, where the dates do not show it.
    pos_label : optional
        Of two classes, the one that a scorer such as "f1" is about. By default it is 1 or True, or
        else the rarer one.
    keep_rows : bool, default=False
        Let "ksvm", "knn" and "opf" join the blend. They consist of training rows, which a saved
        model then holds. Naming one in `candidates` lets it join too.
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
    split_ : str
        "random", "groups", "time" or "given".
    split_reason_ : str
        A sentence on which rows were held out, and why.
    threshold_ : float
        With two classes, `predict` gives ``classes_[1]`` where its probability is above this.
    feature_importances_ : ndarray of shape (n_features,)
    giveaways_ : list
        The columns that alone give the label away.
    blend_ : object
        The members, their weights and the encoding of the columns.
    history_ : list of dict
        For each step: the candidates ``trained``, the blend's ``leader``, ``rows``, held-out
        ``score`` and ``log_loss``, and the time ``elapsed``.
    stop_reason_ : str
        "converged" (no candidate can improve), "time_limit", "iteration_time_limit", "max_iter",
        "callback", "cancelled", "interrupted" or "error" (every candidate failed).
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
    history_: list[dict[str, Any]]
    stop_reason_: str
    giveaways_: list[Any]
    blend_: Blend
    _schema: Schema
    _assessment: Assessment | Figures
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
        cv: Any = "auto",
        day_first: bool | None = None,
        pos_label: Any = None,
        keep_rows: bool = False,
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
        self.cv = cv
        self.day_first = day_first
        self.pos_label = pos_label
        self.keep_rows = keep_rows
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

        ``score`` is by `scoring`; ``interval`` is a 95% one, and ``uncertainty`` its reach. There
        are also ``accuracy``, ``f1_macro``, ``auc``, ``log_loss`` and ``beats_baseline``.
        """
        check_fitted(self)
        return dict(self._assessment.findings.scores)

    @property
    def columns_(self) -> dict[Any, str]:
        schema, encoding = self.schema_, self.blend_.encoding
        return dict(zip(schema.labels, (encoding or schema).kinds, strict=True))

    @property
    def threshold_(self) -> float:
        check_fitted(self)
        if len(self.classes_) != 2:
            raise AttributeError("Only a model of two classes has a threshold_.")
        return self.blend_.rule.threshold

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the rise in held-out log loss when the columns are shuffled."""
        check_fitted(self)
        return self._assessment.importances.shares(self.n_features_in_)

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
        predictor, blend = self._ready(), self.blend_
        cells = predictor.schema.match(X)
        prior = softmax(blend.biases[:, None].copy())[:, 0]
        scorer = Scorer(self.scoring, self.classes_, prior, self.pos_label, cells.X)
        found = importances_of_table(predictor, blend, scorer, cells, y, thread_count(self.n_jobs))
        return found.named(self.columns_)

    def report(self, path: StrPath) -> None:
        """Write one HTML file that shows the race, the model's errors and the columns.

        It needs Matplotlib, from the ``plot`` extra.

        Parameters
        ----------
        path : str or path
        """
        check_fitted(self)
        check_writable(path)
        content = _report.page_of(self, self._assessment.findings, self._assessment.importances)
        with atomic_write(path) as file:
            file.write(content)

    def _predictor(self) -> Predictor:
        state = self.__dict__  # another thread's fit may replace it
        blend = state["blend_"]
        return Predictor(state["_schema"], state["classes_"], blend.proba, blend.decide)

    def _warn(self) -> None:
        if self.giveaways_:
            warnings.warn(_report.giveaway_warning(self.giveaways_), DataWarning, stacklevel=3)
        assessment = self._assessment  # a pickle's figures, if a warm start has brought nothing
        if isinstance(assessment, Assessment) and (excuse := assessment.excuse()):
            warnings.warn(f"Nothing beat the baseline: {excuse}.", UserWarning, stacklevel=3)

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

    def __getstate__(self) -> dict[str, Any]:
        """Only under `warm_start` does a pickle hold the race, which has the rows."""
        state = dict(super().__getstate__())
        if state.get("_progress") and not self.warm_start:
            state["_progress"] = replace(state["_progress"], race=None)
        return state

    def _export(self) -> dict[str, Any]:
        return _storage.export(self)

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_storage.restore(state, self.n_features_in_, len(self.classes_)))

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True, anytime=True)
