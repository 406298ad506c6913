"""Forms of the rows that are cheaper to compare, and never farther apart than the rows are.

*Unit rows* turn cosine distance into squared Euclidean distance. A *sketch* keeps a row's
coordinates along a few principal directions, and the norm of what they leave out. A search walks
and filters on such a form and measures on the rows, so a poor form costs time and never an answer.
"""

import math
from typing import NamedTuple

import numpy as np

from timedlearn._runtime import Floats, Matrix, run, simd, solo
from timedlearn.neighbors._metrics import COSINE
from timedlearn.neighbors._native import _sketch

_PANEL = 16  # TL_PANEL
_CHUNK = 64  # TL_CHUNK
_GRAIN_VALUES = 2**18  # read in about 0.1 ms
_GRAIN_PRODUCTS = 2**23  # multiplied in about 0.2 ms

# Two unit rows of length 1 / sqrt(2) are the root of their cosine distance apart. A little less
# leaves room for rounding them to float32; see TL_COSINE_SLACK.
_UNIT_LENGTH = math.sqrt(0.5) * (1 - 2**-13)
# The share of a squared distance that a sketch gives up, twice, to cover its rounding.
_GIVEN_UP = 2**-7
_POWER_STEPS = 2


class Forms(NamedTuple):
    """The same rows as the definition measures them, and as the two filters before it read them."""

    measured: Matrix
    estimated: Matrix
    walked: Matrix


def forms_of(rows: Matrix, kernel: int, sketch: "Sketch | None", threads: int) -> Forms:
    """Return the forms that a search by the metric `kernel` needs."""
    estimated = _unit_rows(rows, threads) if kernel == COSINE else rows
    return Forms(rows, estimated, sketch.of(estimated, threads) if sketch else estimated)


def _unit_rows(rows: Matrix, threads: int) -> Matrix:
    scaled = np.empty((len(rows), rows.shape[1] + 1), np.float32)
    grain = 1 + _GRAIN_VALUES // rows.shape[1]
    run(_sketch.scale_rows, len(rows), grain, threads, simd.kernels(), rows, _UNIT_LENGTH, scaled)
    return scaled


class Sketch:
    """Maps a row x, taken from `centre`, to y = x B and r = sqrt((1 + g) |x|^2 - |y|^2).

    g is `_GIVEN_UP`. While B stretches nothing by more than 1 + g / 2, r is a norm, so two sketches
    are at most sqrt(1 + g) times as far apart as their rows. Also r >= sqrt(g / 2) |x|, so the
    subtraction makes the rounding in y at most 17 times larger, and a computed sketch is within
    `error` |x| of the true one. With |p| <= |q| + |q - p| and (a + b)^2 <= (1 + g) a^2 +
    (1 + 1 / g) b^2, scaled sketches are then no farther apart, in squares, than their rows, plus
    `slack_share` of the query's squared norm.
    """

    def __init__(self, centre: Floats, directions: Matrix) -> None:
        width, self.size = directions.shape
        self.centre, self.panels = centre, _panels(directions)
        error = 19 * math.sqrt(self.size) * (_CHUNK + width / _CHUNK + 5) * 2**-24
        self.scale = 1 / (1 + _GIVEN_UP + 2 * error)
        self.slack_share = 4.1 * error**2 * (1 + 1 / _GIVEN_UP)

    def of(self, rows: Matrix, threads: int) -> Matrix:
        sketches = np.empty((len(rows), self.size + 1), np.float32)
        _project(rows, self.centre, self.panels, threads, self.scale, 1 + _GIVEN_UP, sketches)
        return sketches


class Spectrum:
    """How a sample of rows spreads about its mean."""

    def __init__(self, sample: Matrix) -> None:
        with np.errstate(all="ignore"):
            self.centre = sample.mean(axis=0, dtype=np.float64)
            centred = sample - self.centre.astype(sample.dtype)
            extent = float(max(centred.max(), -centred.min()))
            #: Whether sketches of such rows are well within float32's range.
            self.is_in_range = 1e-12 < extent < 1e12
            self.rows = (centred / extent if self.is_in_range else centred).astype("f", copy=False)

    def dimensions(self) -> float:
        """Estimate how many directions share the variance, from the products of a few rows."""
        few = self.rows[:_CHUNK]
        products = _multiply(few, few.T, 1).astype(np.float64)
        norms2 = products.diagonal().copy()
        np.fill_diagonal(products, 0)
        return float(norms2.mean() ** 2 / (np.square(products).mean() + 1e-300))

    def directions(self, count: int, threads: int) -> Matrix | None:
        """Approach the first principal directions by subspace iteration (Halko et al. 2011).

        Returns None if rounding left them too far from orthonormal for a `Sketch`.
        """
        columns, directions = np.ascontiguousarray(self.rows.T), self.rows[:count].T
        for _ in range(_POWER_STEPS):
            coordinates = _multiply(self.rows, directions, threads)
            directions = _multiply(columns, coordinates, threads).astype(np.float64)
            _sketch.orthonormalise(solo(), directions)
        directions = directions.astype(np.float32)
        products = _multiply(np.ascontiguousarray(directions.T), directions, 1)
        # No eigenvalue exceeds the largest sum of a row (Gershgorin), nor do the products err by
        # more than the other quarter.
        return directions if abs(products).sum(axis=1).max() < 1 + _GIVEN_UP / 4 else None


def _multiply(left: Matrix, right: Matrix, threads: int) -> Matrix:
    """Multiply without BLAS, whose threads would ignore `n_jobs` and spin long after."""
    product = np.empty((len(left), right.shape[1]), np.float32)
    _project(left, np.zeros(len(right)), _panels(right), threads, 1, 0, product)
    return product


def _panels(matrix: Matrix) -> Matrix:
    """Cut a matrix into C-ordered panels of 16 columns."""
    padded = np.zeros((len(matrix), -(-matrix.shape[1] // _PANEL) * _PANEL), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return np.ascontiguousarray(padded.reshape(len(matrix), -1, _PANEL).swapaxes(0, 1))


def _project(
    rows: Matrix,
    centre: Floats,
    panels: Matrix,
    threads: int,
    scale: float,
    widening: float,
    out: Matrix,
) -> None:
    grain = 6 * (1 + _GRAIN_PRODUCTS // 6 // panels.size)  # whole tiles of TL_PROJECTED rows
    arguments = simd.kernels(), rows, centre, panels, scale, widening, out
    run(_sketch.project, len(rows), grain, threads, *arguments)
