"""The learning loop in strict mode, where even the first fit may be ended."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from timedlearn._runtime import Finished, Step, attempt
from timedlearn.learning import _faults
from timedlearn.learning._loop import Loop
from timedlearn.learning._pool import NO_ROWS
from timedlearn.learning._trainer import Model
from timedlearn.learning._worker.remote import RemoteTrainer, WorkerFailed


class StrictLoop:
    """Begins with a majority-class model, and turns a worker's failure into the end of the run."""

    def __init__(self, loop: Loop, trainer: RemoteTrainer, *, is_resumed: bool) -> None:
        self._loop, self._trainer, self._is_resumed = loop, trainer, is_resumed
        self._is_connected, self._has_model = False, is_resumed
        self.failure: WorkerFailed | None = None

    def advance(self, seconds: float) -> Step | Finished:
        plan = self._loop.plan
        if self.failure is not None:
            return Finished("error")
        is_first, self._is_connected = not self._is_connected, True
        try:
            if is_first:  # the wait for a worker belongs to no iteration
                attempt(plan.timer, self._trainer.connect)
            else:
                outcome = self._loop.advance(seconds)
                self._has_model |= isinstance(outcome, Step)
                return outcome
        except WorkerFailed as failure:
            if isinstance(failure, ValueError):
                _faults.explain(failure, plan.estimator, plan.rows, has_model=self._has_model)
            self.failure = failure
            if not is_first:
                return Finished("error")
        return self._loop.advance(seconds) if self._is_resumed else Step(self._majority(), None)

    def attributes(self, model: Model) -> dict[str, Any]:
        return self._loop.attributes(model)

    def _majority(self) -> Model:
        rows = self._loop.plan.rows
        counts = np.bincount(rows.codes + 1, rows.weights)[1:]  # less the unlabelled rows
        majority = DummyClassifier().fit(rows.classes[:, None], rows.classes, sample_weight=counts)
        return Model(majority, NO_ROWS)
