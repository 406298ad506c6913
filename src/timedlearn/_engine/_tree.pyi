from timedlearn._engine.forms import Forms
from timedlearn._engine.metrics import Ids, Matrix
from timedlearn._engine.threads import Job

class Tree:
    n_nodes: int
    n_leaves: int
    def __init__(
        self,
        job: Job,
        forms: Forms,
        ids: Ids,
        metric: int,
        prunes: bool,
        has_boxes: bool,
        slack_share: float,
        kernels: object,
    ) -> None: ...
    def grow(self, job: Job, leaf_size: int, scratch: Ids) -> None: ...
    def cut(self, leaf_size: int) -> None: ...
    def pack(self, job: Job, coded: bool) -> None: ...
    def spread(self, job: Job, keys: Ids) -> tuple[Ids, Ids]: ...
    def locate(self, job: Job, queries: Matrix, homes: Ids) -> None: ...
    def group(self, homes: Ids) -> Ids: ...
