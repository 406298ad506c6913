"""`TimedLearner`, the public face of the learning loop."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from timedlearn._checks import (
    check_choice,
    check_names,
    check_number,
    check_rows,
    check_stored,
    check_table,
    column_names,
)
from timedlearn._runtime import (
    STOP_REASONS,
    Capabilities,
    capabilities_of,
    weight_keyword,
    weights_if,
)
from timedlearn._task import AnyLabelsMixin
from timedlearn.learning import _fit
from timedlearn.learning._rows import columns
from timedlearn.learning._trainer import is_pairwise
from timedlearn.opf import OPFClassifier


def _estimator_has(method: str) -> Callable[["TimedLearner"], bool]:
    def check(learner: "TimedLearner") -> bool:
        fitted = getattr(learner, "estimator_", None)
        is_real = fitted is not None and len(learner.support_)
        return hasattr(fitted if is_real else learner._template(), method)

    return check


class TimedLearner(MetaEstimatorMixin, AnyLabelsMixin, BaseEstimator):
    """Train a classifier on as many useful rows as a time limit allows.

    It starts from a small random sample that holds every class, finds misclassified rows among
    the rest, adds some of them and trains again (Saito et al., 2015, Algorithm 1).

    Parameters
    ----------
    estimator : classifier, default=None
        Any scikit-learn classifier or pipeline. None is ``OPFClassifier()``.
    time_limit : float or None, default=1.0
        Seconds from entry to `fit` until its return. The first small model is always completed;
        if that or anything else runs late, there is a `DeadlineWarning`.
    iteration_time_limit : float or None, default=None
        Seconds for each iteration, so that `callback` is called at least this often.
    max_iter : int or None, default=None
        The most iterations. The first one trains on the initial sample.
    selection : {"errors", "random", "auto"}, default="errors"
        Add misclassified rows, which gives a small model; add random rows; or add random rows
        unless errors prove better by `scoring` on held-out rows.
    growth : "double" or float, default="double"
        A step at most doubles the training set, or adds at most this share of all rows. With
        "double" and a time limit, random samples grow fourfold, to reach the largest one in time.
    initial_size : float or int, default=2e-4
        The first sample, as a share of all rows or a count. It is enlarged to hold every class,
        and further if the estimator refuses it.
    strict : bool, default=False
        Run the estimator in a worker process that is ended at the deadline. Until the first fit
        is complete the model predicts the majority class. See `warm_up`.
    scoring : str or callable, default="f1_macro"
        A scikit-learn scorer, for ``selection="auto"``.
    callback : callable or None, default=None
        Called with `estimator_` after each iteration; returning True stops the run. A model is
        never changed afterwards, so it may be kept or handed to another thread.
    warm_start : bool, default=False
        Let a second `fit` on the same rows go on from the first one's model, with a new
        `time_limit` and `max_iter`. Other rows are refused.
    verbose : int, default=0
        Show a progress bar on standard error.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the choice of rows, and any `random_state` of the estimator that is None.

    Attributes
    ----------
    estimator_ : classifier
        The last model, or with ``selection="auto"`` the best.
    support_ : ndarray of int
        The rows of X that it was trained on, in the order of training.
    history_ : list of dict
        For each iteration: ``rows`` trained on, ``fit_time``, the time ``elapsed`` when the model
        was ready, and the rows ``scanned`` with it, the ``errors`` among them and ``scan_time``.
        With ``selection="auto"``, also the ``selection`` used and the held-out ``score``.
    stop_reason_ : str
        "converged" (no errors or no rows are left), "time_limit", "iteration_time_limit" (not
        even the smallest step fits in it), "max_iter", "callback", "cancelled" (by a
        `Deadline`), "interrupted" or "error".
    elapsed_ : float
        Seconds that `fit` took.
    overrun_ : float
        Seconds by which `time_limit` was missed; 0.0 if it was kept.
    n_iter_ : int
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> learner = TimedLearner(time_limit=5.0, random_state=0).fit(X, y)
    >>> learner.stop_reason_, len(learner.support_) < 300
    ('converged', True)
    """

    estimator_: Any
    support_: NDArray[np.intp]
    history_: list[dict[str, Any]]
    stop_reason_: str
    elapsed_: float
    overrun_: float
    classes_: NDArray[Any]
    _pairwise: bool
    _rows_seen: list[int] | None

    def __init__(
        self,
        estimator: Any = None,
        *,
        time_limit: float | None = 1.0,
        iteration_time_limit: float | None = None,
        max_iter: int | None = None,
        selection: str = "errors",
        growth: str | float = "double",
        initial_size: float = 2e-4,
        strict: bool = False,
        scoring: Any = "f1_macro",
        callback: Callable[[Any], Any] | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.time_limit = time_limit
        self.iteration_time_limit = iteration_time_limit
        self.max_iter = max_iter
        self.selection = selection
        self.growth = growth
        self.initial_size = initial_size
        self.strict = strict
        self.scoring = scoring
        self.callback = callback
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state

    @weights_if(lambda self: weight_keyword(self._template()))
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn until the time is up or nothing is left to learn.

        Other threads predict with the last finished fit until this one returns. After Ctrl-C or
        an error from the estimator, the last complete model is in place.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of shape (n_samples, n_features)
            Whatever the estimator takes. It is read a few rows at a time.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Passed on to the estimator, or to a pipeline's last step. A row of weight 0 is left out.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the estimator takes no `sample_weight`, or `warm_start` is given other rows.
        """
        _fit.fit(self, self._template(), X, y, sample_weight)
        return self

    def warm_up(self) -> Self:
        """Start strict mode's worker now, so that no `fit` spends its limit waiting for it.

        The worker serves every later `TimedLearner` in this process. Without `strict`, do nothing.

        Returns
        -------
        self
        """
        if self.strict:
            _fit.warm_up(self._template())
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = self._query(X)
        return self.estimator_.predict(X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the estimator's probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        X = self._query(X)
        return self.estimator_.predict_proba(X)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the logarithms of the estimator's probabilities.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        X = self._query(X)
        return self.estimator_.predict_log_proba(X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the estimator's decision values.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
        """
        X = self._query(X)
        if len(self.support_):
            return self.estimator_.decision_function(X)
        priors = self.estimator_.predict_log_proba(X)
        return priors[:, 1] - priors[:, 0] if len(self.classes_) == 2 else priors

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def _capabilities(self) -> Capabilities:
        inner = capabilities_of(self._template())
        is_foreign = not (self.strict or inner.always_cancellable)
        return Capabilities(cancellable=True, has_foreign_parts=is_foreign, anytime=True)

    def _template(self) -> Any:
        return OPFClassifier() if self.estimator is None else self.estimator

    def _query(self, X: Any) -> Any:
        """Check what the estimator cannot, and keep the columns that it needs."""
        if "estimator_" not in self.__dict__:
            check_is_fitted(self, "estimator_")
        if self._pairwise or not len(self.support_):
            rows, dtype = check_table(BaseEstimator(), X, numeric=self._pairwise)
            if len(rows.shape) > 1:
                check_names(self, rows, reset=False)
            elif hasattr(self, "n_features_in_"):
                check_rows(self, rows)  # raises
            if self._pairwise and len(self.support_):
                return columns(rows if dtype is None else rows.to_numpy(dtype), self.support_)
        elif "_column_names" in vars(self) and column_names(X) is not None:
            check_names(self, X, reset=False)  # scikit-learn checks only text
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self._template(), "__sklearn_tags__"):
            inner = get_tags(self._template())
            tags.input_tags = inner.input_tags
            tags.non_deterministic = inner.non_deterministic
            if inner.classifier_tags is not None:
                tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
                tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags

    def _export(self) -> dict[str, Any]:
        names = ("estimator", "support", "history", "stop_reason", "elapsed", "overrun")
        return {name: getattr(self, f"{name}_") for name in names} | {"rows": self._rows_seen}

    def _restore(self, state: dict[str, Any]) -> None:
        estimator, history = state.get("estimator"), state.get("history")
        if (
            isinstance(estimator, type)
            or not hasattr(estimator, "predict")
            or not np.array_equal(getattr(estimator, "classes_", self.classes_), self.classes_)
        ):
            raise ValueError("The stored estimator does not match the learner's classes.")
        pairwise = is_pairwise(self._template())
        last = getattr(self, "n_features_in_", 0) - 1 if pairwise else np.inf
        support = check_stored(state, "support", "i", (None,), 0, last)
        if not len(support) and not isinstance(estimator, DummyClassifier):
            raise ValueError("The stored support is empty.")
        if not isinstance(history, list) or not all(isinstance(step, dict) for step in history):
            raise ValueError("The stored history is not a list of iterations.")
        check_choice("The stored stop reason", state.get("stop_reason"), STOP_REASONS)
        check_number("The stored time", state.get("elapsed"))
        check_number("The stored overrun", state.get("overrun"))
        self.estimator_, self.support_, self.history_ = estimator, support.astype(np.intp), history
        self.stop_reason_, self.elapsed_ = state["stop_reason"], state["elapsed"]
        self.overrun_, self._pairwise = state["overrun"], pairwise
        self._rows_seen = state.get("rows")
