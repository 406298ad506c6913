"""What a comparison consists of: a plan, and a record for each trial.

The field names here are the keys of the results file.
"""

import base64
import itertools
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: From best to worst. A trial ranks below every trial with a better status, whatever its score.
STATUSES = ("ok", "late", "failed")

#: The selection of an anytime estimator, which is given the whole learning half.
ALL_ROWS = "all"

#: Prediction is timed on this many test rows, or on all if they are fewer.
TIMED_ROWS = 1000

#: Sets of rows are unpacked this much at a time, which also keeps float32 counts exact.
_CHUNK_BYTES = 4096


class Trial(NamedTuple):
    """One run of one estimator."""

    estimator: str
    selection: str
    time_limit: float
    repeat: int
    dataset: str


@dataclass(frozen=True)
class DataSet:
    """What is kept of a data set: `data` is the digest of its values."""

    data: str
    n_rows: int
    n_columns: int
    classes: list[str]


@dataclass(frozen=True)
class Plan:
    """All that decides a comparison's outcome, as JSON values. A run resumes on an equal plan."""

    datasets: dict[str, DataSet]
    estimators: dict[str, Any]
    #: The estimators that keep the time limit themselves, and so run without a TimedLearner.
    anytime: list[str]
    selections: list[str]
    time_limits: list[float]
    n_repeats: int
    scoring: Any
    random_state: int
    n_threads: int
    max_test_size: int | None
    preprocessor: Any
    learner: dict[str, Any]

    @cached_property
    def contestants(self) -> dict[str, tuple[str, str]]:
        """Label each estimator and selection that is ranked."""
        return {
            name if len(own) == 1 else f"{name} ({selection})": (name, selection)
            for name in self.estimators
            for own in [[ALL_ROWS] if name in self.anytime else self.selections]
            for selection in own
        }

    @property
    def n_trials(self) -> int:
        return self.n_repeats * len(self.datasets) * len(self.time_limits) * len(self.contestants)

    @property
    def scoring_name(self) -> str:
        return self.scoring if isinstance(self.scoring, str) and len(self.scoring) < 32 else "score"

    def trials(self) -> list[Trial]:
        """List the trials a repeat at a time, so that an unfinished run can be ranked."""
        grid = itertools.product(
            range(self.n_repeats), self.datasets, self.time_limits[::-1], self.contestants.values()
        )
        return [Trial(*pair, limit, repeat, dataset) for repeat, dataset, limit, pair in grid]

    def includes(self, trial: Trial) -> bool:
        return (
            trial[:2] in self.contestants.values()
            and trial.dataset in self.datasets
            and trial.time_limit in self.time_limits
            and 0 <= trial.repeat < self.n_repeats
        )


@dataclass
class Record:
    """A trial's outcome. Only a failed trial lacks a score."""

    estimator: str
    selection: str
    time_limit: float
    repeat: int
    dataset: str
    status: str = "failed"
    score: float | None = None
    n_train: int = 0
    elapsed: float | None = None
    #: How much of `elapsed` went on waiting for a core, where that is known.
    waited: float | None = None
    #: Seconds to predict `TIMED_ROWS` rows.
    predict_time: float | None = None
    #: The score of always answering with the learning half's majority class.
    baseline: float | None = None
    n_iter: int = 0
    stop_reason: str = ""
    message: str = ""
    machine: str = ""
    #: The rows trained on, from `pack_rows`.
    support: str = ""
    #: In the first repeat, some learning rows in 2-D, as [x, y, class]; class is -1 if not chosen.
    points: list[list[float]] | None = None

    @property
    def trial(self) -> Trial:
        return Trial(self.estimator, self.selection, self.time_limit, self.repeat, self.dataset)


def learning_rows(n_rows: int, n_classes: int) -> int:
    """Count the rows of the learning half, which holds every class."""
    return max(-(-n_rows // 2), n_classes)


def pack_rows(rows: NDArray[np.integer], n_rows: int) -> str:
    """Write a set of rows as text: a bit a row, deflated, in base 64."""
    member = np.zeros(n_rows, bool)
    member[rows] = True
    return base64.b64encode(zlib.compress(np.packbits(member).tobytes())).decode()


def unpack_bits(text: str, n_rows: int) -> NDArray[np.uint8]:
    """Undo `pack_rows` as far as the bits, eight rows a byte."""
    size = -(-n_rows // 8)
    try:
        bits = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), size + 1)
    except (ValueError, OverflowError, zlib.error):
        bits = b""
    if len(bits) != size:
        raise ValueError(f"support is not a set of rows out of {n_rows}")
    return np.frombuffer(bits, np.uint8)


def correlate(supports: list[str], n_rows: int) -> NDArray[np.float64]:
    """Return Pearson's coefficient between the members of each two packed sets of rows."""
    if not supports:
        return np.empty((0, 0))
    bits = np.stack([unpack_bits(support, n_rows) for support in supports])
    shared = np.zeros((len(bits), len(bits)))
    for start in range(0, bits.shape[1], _CHUNK_BYTES):
        members = np.unpackbits(bits[:, start : start + _CHUNK_BYTES], axis=1).astype(np.float32)
        shared += members @ members.T
    covariance = n_rows * shared - np.outer(shared.diagonal(), shared.diagonal())
    spread = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    # A majority-class model has no rows, and so is independent of every other.
    return np.divide(covariance, spread, out=np.eye(len(bits)), where=spread > 0)
