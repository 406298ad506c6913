from timedlearn._runtime import Floats, Ids, Job

def conquer(
    job: Job, ids: Ids, k: int, densities: Floats, classes: Ids | None
) -> tuple[Ids, Floats]: ...
def normalised_cuts(
    job: Job, ids: Ids, weights: Floats, densities: Floats, cuts: Floats
) -> None: ...
