from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Job

EMBEDDING: int
MOST_LAYERS: int

def stride(size: int) -> int: ...
def zeros(height: int, width: int) -> NDArray[np.float32]: ...

class Layers:
    def __init__(
        self,
        inputs: Any,
        sizes: Sequence[int],
        starts: Sequence[int],
        weights: NDArray[np.float32],
        has_sine_units: bool,
    ) -> None: ...
    def signals(
        self,
        job: Job,
        values: NDArray[Any],
        rows: NDArray[np.int64] | None,
        depth: int,
        out: NDArray[np.float32],
    ) -> None: ...
    def add_products(
        self, job: Job, rows: NDArray[np.float32], width: int, sums: NDArray[np.float32]
    ) -> None: ...
    def solve(
        self, job: Job, system: NDArray[np.float32], width: int, least_pivot: float
    ) -> bool: ...

class Descent:
    n_steps: int
    gradients: NDArray[np.float32]
    average: NDArray[np.float32]
    def __init__(
        self,
        layers: Layers,
        matrices: Sequence[NDArray[np.float32]],
        values: NDArray[Any],
        labels: NDArray[np.int32],
        row_weights: NDArray[np.float32] | None,
        order: NDArray[np.int64],
        count: int,
        masks: NDArray[np.float32] | None,
        seed: int,
        *,
        n_parts: int,
        n_steps: int,
        rate: float,
        first_rate: float,
        decay: float,
        momenta: tuple[float, float],
        averaged_share: float,
    ) -> None: ...
    def prepare(self, threads: int) -> None: ...
    def dismiss(self) -> None: ...
    def run(self, job: Job, last: int) -> None: ...
