from timedlearn._runtime import Floats, Ids, Job

class Components:
    count: int
    component_array: Ids
    caps_array: Floats
    distance_array: Floats
    candidate_array: Ids
    ends_array: Ids
    lengths_array: Floats
    def __init__(
        self,
        first_copy: Ids,
        ids: Ids,
        listed_distance: Floats,
        listed: Ids,
        first_listed: int,
        known: Ids,
        known_length: Floats,
    ) -> None: ...
    def propose(self, job: Job) -> int: ...
    def searchers(self, among: Ids) -> Ids: ...
    def translate(self, rows: Ids, ids: Ids) -> None: ...
    def resolve(self, searchers: Ids) -> None: ...
    def merge(self, job: Job) -> None: ...
