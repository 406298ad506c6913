import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, Ids, Job

class Margins:
    def __init__(
        self,
        kernels: object,
        points: NDArray[np.float32],
        class_starts: Ids,
        blocks: NDArray[np.float32],
        block_classes: Ids,
        queries: Ids,
        weights: Floats,
        own_rank: int,
        other_rank: int,
        softness: float,
        floor: float,
    ) -> None: ...
    def totals(self, job: Job, population: NDArray[np.uint8], totals: Floats) -> None: ...
    def neighbours(
        self, job: Job, genes: NDArray[np.uint8], distances: NDArray[np.float32], ids: Ids | None
    ) -> None: ...
