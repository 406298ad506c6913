from timedlearn._runtime import Floats, Job, Matrix

def scale_rows(
    job: Job, kernels: object, matrix: Matrix, length: float, scaled: Matrix
) -> None: ...
def project(
    job: Job,
    kernels: object,
    matrix: Matrix,
    centre: Floats,
    panels: Matrix,
    scale: float,
    widening: float,
    out: Matrix,
) -> None: ...
def orthonormalise(job: Job, columns: Floats) -> None: ...
