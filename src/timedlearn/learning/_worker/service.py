"""The inside of a strict-mode worker: a `LocalTrainer` that answers over a socket.

A request is a pickled ``(method, arguments)``. A reply is ``(value, failure, warnings)``.
"""

import os
import socket
import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import set_config
from threadpoolctl import ThreadpoolController

from timedlearn.learning._pool import Indices
from timedlearn.learning._rows import Rows, gather, stack
from timedlearn.learning._trainer import SHORT_OF_ROWS, LocalTrainer, Model
from timedlearn.learning._worker import parcel

_THREAD_POOLS = ThreadpoolController()  # found once, by the supervisor


class ReceivedRows(Rows):
    """The rows that have arrived so far, under their numbers in the whole table."""

    def __init__(
        self, size: int, spellings: NDArray[Any], is_weighted: bool, places: Indices | None
    ) -> None:
        self.spellings, self.codes, self.places = spellings, np.empty(size, np.int32), places
        self.weights = np.empty(size) if is_weighted else None
        self._arrival = np.empty(size, np.int32)
        self._parts: list[Any] = []
        self._count = 0

    def add(self, rows: Indices, features: Any, codes: NDArray[np.int32], weights: Any) -> None:
        self._arrival[rows] = np.arange(self._count, self._count + len(rows))
        self._count += len(rows)
        self.codes[rows] = codes
        if self.weights is not None:
            self.weights[rows] = weights
        self._parts.append(features)

    def features(self, rows: Indices) -> Any:
        if len(self._parts) > 1:
            self._parts = [stack(self._parts)]
        return gather(self._parts[0], self._arrival[rows])

    def labels(self, rows: Indices) -> NDArray[Any]:
        return self.spellings[self.codes[rows]]


class Service:
    """Serves one call of `TimedLearner.fit`. Models are kept under keys that the caller chose."""

    def __init__(self) -> None:
        self.definitions: list[Any] = []
        self._models: dict[int, Model] = {}

    def start(self, surroundings: dict[str, Any], packed: bytes, layout: tuple[Any, ...]) -> None:
        _adopt(**surroundings)
        (estimator, scoring), self.definitions = parcel.unpack(packed)
        self._table = ReceivedRows(*layout)
        self._trainer = LocalTrainer(estimator, self._table, scoring)

    def add(self, *part: Any) -> None:
        self._table.add(*part)

    def keep(self, key: int, estimator: Any, support: Indices) -> None:
        self._models[key] = Model(estimator, support)

    def fit(self, key: int, support: Indices, base: int | None, kept: list[int]) -> Any:
        self._models = {key: self._models[key] for key in kept}
        self._models[key] = self._trainer.fit(support, None if base is None else self._models[base])
        return self._models[key].estimator

    def mistakes(self, key: int, rows: Indices) -> NDArray[np.bool_]:
        return self._trainer.mistakes(self._models[key], rows)

    def score(self, key: int, rows: Indices) -> float:
        return self._trainer.score(self._models[key], rows)


def serve(channel: socket.socket) -> None:
    """Answer requests until the channel closes."""
    np.random.seed()  # noqa: NPY002 - every fork would otherwise draw the same numbers
    requests, service = channel.makefile("rb"), Service()
    while requests.peek(1):
        method, arguments = parcel.load(requests, service.definitions)
        if method == "release":
            service = Service()
        else:
            channel.sendall(_answer(service, method, arguments))


def _adopt(
    path: list[str],
    folder: str,
    environment: dict[str, str],
    cores: set[int] | None,
    config: Any,
    threads: int,
) -> None:
    sys.path[:] = path
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment, OMP_NUM_THREADS=str(threads))
    if cores:
        os.sched_setaffinity(0, cores)
    for pool in _THREAD_POOLS.lib_controllers:
        pool.set_num_threads(min(threads, _asked_of(pool) or threads))
    set_config(**config)


def _asked_of(pool: Any) -> int:
    """Read a pool's own variable, such as OPENBLAS_NUM_THREADS, or 0."""
    value = os.environ.get(f"{pool.internal_api.upper()}_NUM_THREADS", "")
    return int(value) if value.isdecimal() else 0


def _answer(service: Service, method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            value = getattr(service, method)(*arguments)
        heard = list(dict.fromkeys((str(each.message), each.category) for each in caught))
        return parcel.dumps((value, None, heard), service.definitions)
    except BaseException as error:
        failure = (f"{type(error).__name__}: {error}", isinstance(error, SHORT_OF_ROWS))
        return parcel.dumps((None, failure, []), [])
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
