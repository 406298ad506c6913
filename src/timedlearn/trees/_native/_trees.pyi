from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

BLOCK: int

def unpack(trees: Sequence[bytes], n_scores: int) -> tuple[NDArray[Any], ...]: ...
def gather(
    job: Job, source: NDArray[np.uint8], rows: NDArray[np.int64], blocks: NDArray[np.uint8]
) -> None: ...

class Binner:
    def __init__(
        self,
        starts: NDArray[np.int64],
        edges: NDArray[np.float64],
        slots: NDArray[np.int32],
        is_category: NDArray[np.uint8],
        n_columns: int,
    ) -> None: ...
    def bin(
        self,
        job: Job,
        X: Any,
        rows: NDArray[np.int64] | None,
        n_rows: int,
        blocks: NDArray[np.uint8],
    ) -> None: ...

class Scorer:
    def __init__(
        self,
        binner: Binner,
        trees: tuple[bytes, ...],
        base: NDArray[np.float32],
        n_classes: int,
        are_votes: bool,
    ) -> None: ...
    def predict(self, job: Job | None, X: Any, result: NDArray[Any], are_raw: bool) -> None: ...
    def add_to(self, job: Job, blocks: NDArray[np.uint8], scores: NDArray[np.float32]) -> None: ...
    def normalise(self, scores: NDArray[np.float32]) -> NDArray[np.float64]: ...

class Booster:
    trees: list[bytes]
    losses: NDArray[np.float64]
    held_scores: NDArray[np.float32]
    best_scores: NDArray[np.float32]
    def __init__(
        self,
        binner: Binner,
        train: Any,
        held: Any,
        base: NDArray[np.float32],
        n_classes: int,
        seed: int,
        trees: Sequence[bytes],
        monotonic: NDArray[np.int8] | None,
    ) -> None: ...
    @property
    def best(self) -> int: ...
    def prepare(
        self,
        settings: Mapping[str, float],
        n_rows: int,
        n_trees: int,
        seconds: float,
        patience: int,
        since: int,
        threads: int,
    ) -> None: ...
    def dismiss(self) -> None: ...
    def run(self, job: Job) -> None: ...

def grow_random(
    job: Job,
    binner: Binner,
    rows: Any,
    n_rows: int,
    n_classes: int,
    least_leaf: int,
    n_tries: int,
    n_cuts: int,
    row_share: float,
    seed: int,
    first: int,
    trees: list[bytes],
) -> None: ...
