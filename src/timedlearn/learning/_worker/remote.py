"""Strict mode: a `Trainer` whose estimator runs in a process that can be ended at any moment.

A row is sent when it is first needed and then stays with the worker. Each model is sent back as
soon as it is fitted, so ending the worker loses only the call under way.
"""

import itertools
import os
import pickle
import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config

from timedlearn._runtime import Cancelled, capabilities_of, checkpoint, now, thread_count
from timedlearn.learning._pool import Indices, RandomOrder
from timedlearn.learning._rows import Rows
from timedlearn.learning._trainer import Model, is_pairwise
from timedlearn.learning._worker import parcel
from timedlearn.learning._worker.process import Worker, workers

_MODELS_KEPT = 3  # by the worker; selection="auto" alternates between two and scores a third
_DOINGS = {"fit": "fitting", "mistakes": "classifying", "score": "scoring"}


class WorkerFailed(Exception):
    """The worker crashed or raised. The message names the cause."""


class _RowsRefused(WorkerFailed, ValueError):
    """The estimator raised an error that a larger sample may cure."""


def _surroundings() -> dict[str, Any]:
    """Collect what may have changed in this process since the worker was started."""
    return {
        "path": sys.path,
        "folder": os.getcwd(),
        "environment": dict(os.environ),
        "cores": os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None,
        "config": get_config(),
        "threads": thread_count(None),
    }


class RemoteTrainer:
    """Use it as a context manager, which leaves a worker warm for the next fit."""

    def __init__(self, estimator: Any, table: Rows, scoring: Any, order: RandomOrder) -> None:
        if not hasattr(os, "fork"):
            raise ValueError("strict=True needs a system that can fork, such as Linux or macOS.")
        try:
            self._parcel, self._definitions = parcel.pack((estimator, scoring))
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(f"strict=True needs an estimator that pickles: {error}") from error
        self._table, self._order = table, order
        self._incremental = capabilities_of(estimator).incremental
        self._pairwise = is_pairwise(estimator)
        self._worker: Worker | None = None
        self._keys = itertools.count()
        #: What the worker was doing when it was last ended for being late.
        self.ended: str | None = None

    def __enter__(self) -> "RemoteTrainer":
        return self

    def __exit__(self, *exception: object) -> None:
        worker = self._worker or workers.acquire()
        try:
            worker.send(pickle.dumps(("release", ())))
        except ConnectionError:
            worker.end()
        else:
            workers.release(worker)

    def connect(self) -> None:
        """Wait until a worker has loaded the estimator."""
        if self._worker is None:
            try:
                self._start()
            except WorkerFailed:  # an idle worker may have died just now, or hold stale modules
                if self._worker is not None:
                    self._worker.end()
                self._start()

    def _start(self) -> None:
        table, self._worker = self._table, workers.acquire()
        self._held: dict[Model, int] = {}
        self._is_sent, self._prefetched = np.zeros(table.size, bool), 0
        is_weighted, places = table.weights is not None, table.places if self._pairwise else None
        layout = (table.size, table.spellings, is_weighted, places)
        self._call("start", _surroundings(), self._parcel, layout)

    def fit(self, support: Indices, base: Model | None = None) -> Model:
        self._send(support)
        base_key = self._key(base) if base is not None and self._incremental else None
        self._held = dict(list(self._held.items())[1 - _MODELS_KEPT :])
        key = next(self._keys)
        estimator = self._call("fit", key, support, base_key, list(self._held.values()))
        model = Model(estimator, support)
        self._held[model] = key
        return model

    def mistakes(self, model: Model, rows: Indices) -> NDArray[np.bool_]:
        self._send(rows)
        return self._call("mistakes", self._key(model), rows)

    def score(self, model: Model, rows: Indices) -> float:
        self._send(rows)
        return self._call("score", self._key(model), rows)

    def _key(self, model: Model) -> int:
        """Make sure that the worker holds the model, and mark it as the latest used."""
        key = self._held.pop(model, None)
        if key is None:
            self._call("keep", key := next(self._keys), model.estimator, model.support)
        self._held[model] = key
        return key

    def _send(self, rows: Indices) -> None:
        self.connect()
        table, missing = self._table, rows[~self._is_sent[rows]]
        if not len(missing):
            return
        # The worker joins what it has after each delivery, so deliveries grow geometrically.
        start, self._prefetched = self._prefetched, self._prefetched * 3 // 2 + len(missing)
        ahead = self._order.read(start, self._prefetched)
        for batch in (missing, ahead):
            batch = batch[~self._is_sent[batch]]
            for start in range(0, len(batch), table.piece):
                piece = batch[start : start + table.piece]
                weights = None if table.weights is None else table.weights[piece]
                self._call("add", piece, table.features(piece), table.codes[piece], weights)
                self._is_sent[piece] = True

    def _call(self, method: str, *arguments: Any) -> Any:
        worker, start = self._worker, now()
        assert worker is not None
        doing = f"{_DOINGS[method]} {len(arguments[1]):,} rows" if method in _DOINGS else None
        if method != "start":
            checkpoint()  # spare the worker if it is already too late
        self._worker = None  # until the reply is in: a worker left in mid-call is of no use
        try:
            known = [] if method == "start" else self._definitions
            worker.send(parcel.dumps((method, arguments), known))
            value, failure, heard = parcel.load(worker.replies, self._definitions)
            self._worker = worker
        except ConnectionError:
            cause = worker.cause_of_death()
            raise WorkerFailed(f"crashed ({cause}) while {doing or 'loading'}") from None
        except Cancelled:
            if doing:
                self.ended = f"{doing} for {now() - start:.3g} s"
            raise
        finally:
            if self._worker is None:
                worker.end()
        for message, category in heard:
            try:
                warning = category(message)
            except TypeError:  # it has a constructor of its own
                warning = UserWarning(f"{category.__name__}: {message}")
            warnings.warn(warning, stacklevel=2)
        if failure:
            kind = _RowsRefused if failure[1] else WorkerFailed
            raise kind(f"raised, while {doing or 'loading'}, {failure[0]}")
        return value
