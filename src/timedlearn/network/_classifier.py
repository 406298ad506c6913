"""The network as a classifier of raw tables."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from timedlearn._checks import (
    check_choice,
    check_fitted,
    check_flag,
    check_integer,
    check_number,
    check_run_parameters,
    check_seed,
)
from timedlearn._runtime import STOP_REASONS, Capabilities, Timer, drive, thread_count, warm_start
from timedlearn._table import Encoding, Predictor, Schema, TableModelMixin, training_cells
from timedlearn._task import AnyLabelsMixin, read_target
from timedlearn.network._fitting import Fitted, NetworkFit, Options
from timedlearn.network._learner import NetworkSettings
from timedlearn.network._model import Network
from timedlearn.network._native._network import MOST_LAYERS

_DEFAULTS = NetworkSettings()
_MOST_UNITS, _LARGEST_BATCH, _MOST_FREQUENCIES = 4096, 2**14, 64
_RECORDED = ("history_", "elapsed_", "overrun_", "stop_reason_", "_rows_seen", "_seed")
_COUNTS = ("n_rows", "n_steps", "n_epochs")


class NetworkClassifier(TableModelMixin, AnyLabelsMixin, BaseEstimator):
    """A neural network for tables that starts at once and stops on time.

    Numbers need no scaling, and gaps, categories, dates and text no preparation. Without a time
    limit, one `random_state` gives the same model on any number of threads.

    Parameters
    ----------
    time_limit : float or None, default=None
        Seconds for all of `fit`. A short limit on a large table learns from part of it.
    max_iter : int, default=200
        The most epochs in all, those of an earlier fit included if `warm_start`.
    hidden : sequence of int, or int, default=(96, 64)
        The sizes of the hidden layers, up to 4,096. With ``()`` each column has an effect of its
        own, and they add up.
    learning_rate : float, default=0.012
        Adam's. It stays the same, and the model is a moving average of the weights.
    weight_decay : float, default=0.06
        As in AdamW, for 10,000 rows. It grows as the square root of how many times fewer they are.
    dropout : float, default=0.0
        The share of hidden units that each training row goes without, up to 0.9.
    n_frequencies : int, default=4
        Each number also enters as so many sines, which let its effect bend sharply. A wide table
        gets fewer: 256 in all.
    batch_size : int or None, default=None
        Rows in a step. None is from 16 to 256, by the size of the table.
    early_stopping : bool, default=True
        Hold out the rows most like those to come, as `AutoClassifier` does, and keep the weights
        that do best on them. A table of under 200 rows has none to spare, and stops after 400
        steps.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights.
    day_first : bool or None, default=None
        Whether "03/04/2024" is in April. It is needed only if no date in the column shows it.
    warm_start : bool, default=False
        Let the next `fit`, on the same rows, go on from this one's weights.
    callback : callable or None, default=None
        Called with the model so far at each entry of ``history_``. If it returns True, `fit` stops.
    n_jobs : int or None, default=None
        Threads. None is every core. Each takes 128 rows of a batch, or half of a smaller one.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The epochs behind the weights that the model keeps.
    history_ : list of dict
        From time to time: ``n_iter``, the ``rows`` in use, the held-out ``loss`` and ``elapsed``.
    elapsed_, overrun_ : float
        The seconds that `fit` took, and those of them that were over the limit.
    stop_reason_ : str
        "converged", "max_iter", "time_limit", "cancelled", "callback" or "interrupted".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from timedlearn import NetworkClassifier
    >>> model = NetworkClassifier(time_limit=0.5).fit(*load_digits(return_X_y=True))
    """

    classes_: NDArray[Any]
    n_features_in_: int
    _fitted: Fitted
    _seed: int

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        max_iter: int = 200,
        hidden: Sequence[int] | int = _DEFAULTS.hidden,
        learning_rate: float = _DEFAULTS.rate,
        weight_decay: float = _DEFAULTS.decay,
        dropout: float = _DEFAULTS.dropout,
        n_frequencies: int = _DEFAULTS.n_frequencies,
        batch_size: int | None = None,
        early_stopping: bool = True,
        class_weight: Any = None,
        day_first: bool | None = None,
        warm_start: bool = False,
        callback: Callable[[Any], Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.time_limit = time_limit
        self.max_iter = max_iter
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.n_frequencies = n_frequencies
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.class_weight = class_weight
        self.day_first = day_first
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train until the held-out loss stops falling or the time is up.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows of weight 0 are left out.

        Returns
        -------
        self
        """
        check_run_parameters(self)
        drive(self, lambda draft, timer: draft._start(X, y, sample_weight, timer))
        return self

    @property
    def encoding_(self) -> Encoding:
        """How the columns that `schema_` reads become the features of `network_`."""
        check_fitted(self)
        return self._fitted.encoding

    @property
    def network_(self) -> Network:
        """The weights, and the scaling of the features."""
        check_fitted(self)
        return self._fitted.network

    def _settings(self) -> NetworkSettings:
        check_integer("max_iter", self.max_iter)
        check_flag("early_stopping", self.early_stopping)
        check_number("learning_rate", self.learning_rate, least=1e-9, most=1)
        check_number("weight_decay", self.weight_decay)
        check_number("dropout", self.dropout, most=0.9)
        _check_count("n_frequencies", self.n_frequencies, 0, _MOST_FREQUENCIES)
        if self.batch_size is not None:
            _check_count("batch_size", self.batch_size, 1, _LARGEST_BATCH)
        is_listed = isinstance(self.hidden, list | tuple | np.ndarray)
        hidden: Any = self.hidden if is_listed else [self.hidden]
        _check_count("The number of hidden layers", len(hidden), 0, MOST_LAYERS - 1)
        for size in hidden:
            _check_count("Each size in hidden", size, 1, _MOST_UNITS)
        return NetworkSettings(
            tuple(map(int, hidden)),
            self.learning_rate,
            self.weight_decay,
            self.dropout,
            self.n_frequencies,
            batch=self.batch_size,
        )

    def _start(self, X: Any, y: Any, sample_weight: Any, timer: Timer) -> NetworkFit:
        settings, threads, earlier = self._settings(), thread_count(self.n_jobs), None
        cells = training_cells(self, X)
        target = read_target(y, cells.shape[0], sample_weight, self.class_weight)
        self.classes_ = target.classes
        if warm_start.continues(self, cells.X, target.labels, target.weights):
            earlier = self._fitted
        else:
            self._seed = check_seed("random_state", self.random_state) % 2**63
        # In an array of numbers, whole ones that never repeat are features like any other.
        schema = Schema.infer(
            cells, day_first=self.day_first, counters=cells.is_numeric, learn=False
        )
        options = Options(settings, self.max_iter, self.early_stopping, self._seed, threads)
        return NetworkFit(cells, schema, target, options, timer, earlier)

    def _predictor(self) -> Predictor:
        state = vars(self)
        return Predictor(state["_fitted"].schema, state["classes_"], state["_fitted"].proba)

    def _export(self) -> dict[str, Any]:
        fitted = self._fitted._asdict()
        state = {name: part if name in _COUNTS else part.export() for name, part in fitted.items()}
        return state | {name.strip("_"): getattr(self, name) for name in _RECORDED}

    def _restore(self, state: dict[str, Any]) -> None:
        self._settings()
        schema = Schema.restore(state["schema"], self.n_features_in_)
        encoding = Encoding.restore(state["encoding"], schema)
        network = Network.restore(state["network"], len(encoding.sources), len(self.classes_))
        check_choice("stop_reason", state["stop_reason"], STOP_REASONS)
        for name in (*_COUNTS, "seed"):
            check_integer(f"The stored {name}", state[name], least=0)
        if not all(isinstance(record, dict) for record in state["history"]):
            raise ValueError("The stored history is not valid.")
        self._fitted = Fitted(schema, encoding, network, *(state[name] for name in _COUNTS))
        self.__dict__.update({name: state[name.strip("_")] for name in _RECORDED})
        self.n_iter_ = self._fitted.n_epochs

    def _capabilities(self) -> Capabilities:
        return Capabilities(cancellable=True, anytime=True)


def _check_count(name: str, value: Any, least: int, most: int) -> None:
    check_integer(name, value, least=least)
    check_number(name, value, least=least, most=most)
