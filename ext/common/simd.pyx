"""Choose the instruction set: the best that this processor runs, or TIMEDLEARN_SIMD's."""

import os

from cpython.pycapsule cimport PyCapsule_New
from kernels cimport kernels_of, tl_kernels


cdef extern from "kernels/kernels.h":
    const tl_kernels* tl_supported(int rank)


cdef dict supported = {}
cdef const tl_kernels* found
while (found := tl_supported(len(supported))) != NULL:
    supported[found.name.decode()] = PyCapsule_New(<void*> found, "tl_kernels", NULL)


def variants():
    """Name the kernels that this processor runs, best first.

    One with byte dot products is named after its instruction set, as avx512_vnni is.
    """
    return list(supported)


def variant():
    """Name the kernels in use."""
    name = os.environ.get("TIMEDLEARN_SIMD", "").strip().lower() or next(iter(supported))
    if name not in supported:
        raise ValueError(
            f"TIMEDLEARN_SIMD is {name!r}, but this processor runs only {', '.join(supported)}."
        )
    return name


def levels():
    """Name the instruction sets that this processor runs, best first."""
    return [name for name in supported if "_" not in name]


def level():
    """Name the instruction set in use: avx512, avx2, neon or baseline."""
    return variant().partition("_")[0]


def kernels():
    """Return the kernels in use, for other extensions."""
    return supported[variant()]


def burn(Py_ssize_t rounds):
    """Run nothing but multiply-adds and return the flops done, to measure the machine's peak."""
    cdef const tl_kernels* chosen = kernels_of(kernels())
    cdef double flops
    with nogil:
        flops = chosen.burn(rounds)
    return flops
