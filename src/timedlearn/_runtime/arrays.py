"""The types of the arrays that packages and kernels hand to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ids = NDArray[np.int32]
#: A C-ordered float32 or float64 matrix.
Matrix = NDArray[Any]
