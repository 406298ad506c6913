"""NumPy's .npy layout, as data files and saved models both hold it."""

import io
import math
import tokenize
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def parse_npy(data: bytes) -> NDArray[Any]:
    """Read a .npy file of numbers, text or dates, trusting its header no further than its size."""
    stream = io.BytesIO(data)
    try:
        shape, fortran_order, dtype = _HEADER_READERS[npy.read_magic(stream)](stream)
    except (ValueError, KeyError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        raise ValueError("its array header is damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded")
    size, held = math.prod(shape) * dtype.itemsize, len(data) - stream.tell()
    if size != held or not dtype.itemsize or not all(0 <= n < 2**40 for n in shape):
        raise ValueError(f"its header claims the shape {shape}, but it holds {held:,} bytes")
    flat = np.frombuffer(data, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
    if dtype.kind == "U" and flat.view(np.uint32).max(initial=0) > 0x10FFFF:
        raise ValueError("its text is not Unicode")
    return flat.reshape(shape, order="F" if fortran_order else "C")
