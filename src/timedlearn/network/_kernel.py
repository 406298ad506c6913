"""A Gaussian kernel model that holds no rows: ridge regression on random Fourier features.

Sines of random directions stand in for the kernel (Rahimi and Recht 2007), so the model is a
`Network` whose one hidden layer is drawn and not learned. One pass over the rows gathers the normal
equations, at half of ``n_features ** 2`` multiply-adds a row, and they can be solved at any time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import run, solo, unhurried
from timedlearn.network._inputs import Inputs
from timedlearn.network._model import Network, Shape, as_features, as_rows
from timedlearn.network._native import _network

_LINE, _BAND = 16, 48  # the native product takes columns, and rows, so many at a time
_ROUNDING = 1e-7  # of float32
_LOGITS_IN_A_TARGET = 6.0  # a perfect fit of two classes then reads as a chance of 0.9975


class KernelSettings(NamedTuple):
    #: The sines, with the constant; it is rounded up to a multiple of 16.
    n_features: int = 512
    #: The kernel is ``exp(-sharpness * d ** 2 / v)``, where v is the inputs' summed variance.
    sharpness: float = 0.5
    #: As `alpha` in kernel ridge regression.
    penalty: float = 0.1
    #: The weight of the 0/1 inputs that stand for the values of numbers.
    levels: float = 0.5


class KernelLearner:
    """Takes the arguments of `NetworkLearner`. Learners of one seed merge into one small model."""

    batch = 256

    def __init__(
        self,
        inputs: Inputs,
        values: NDArray[Any],
        labels: NDArray[Any],
        n_classes: int,
        rows: Any,
        weights: NDArray[Any] | None = None,
        settings: KernelSettings = KernelSettings(),  # noqa: B008 - it is immutable
        seed: int = 0,
    ) -> None:
        self._values, self._rows = as_features(values, values.shape[1]), as_rows(rows, len(values))
        self._labels, self._weights, self._penalty = labels, weights, settings.penalty
        size = -(-settings.n_features // _LINE) * _LINE
        shape = Shape(inputs, (size - 1, n_classes), has_sine_units=True)
        self._sines = Network(shape, shape.zeros(), values.shape[1])
        _draw(self._sines, self._values[:256], settings, np.random.default_rng(seed))
        #: The sums of products of the sines and a 1, with themselves and then with the targets.
        self._sums = _network.zeros(size, _network.stride(size + n_classes))
        self._width, self.n_steps = size + n_classes, 0
        self.least_steps = self.steps_per_epoch = -(-len(self._rows) // self.batch)

    @property
    def is_exhausted(self) -> bool:
        return self.n_steps == self.steps_per_epoch

    def train(self, n_steps: int, threads: int = 1) -> None:
        """Take in so many more batches of rows. A cancelled call keeps those that it took."""
        size, add = len(self._sums), self._sines.native.add_products
        for step in range(self.n_steps, min(self.n_steps + n_steps, self.steps_per_epoch)):
            rows = self._rows[step * self.batch :][: self.batch]
            block = _network.zeros(len(rows), self._sums.shape[1])
            block[:, : size - 1] = self._sines.signals(self._values, rows, 1, threads)
            block[:, size - 1] = 1
            block[np.arange(len(rows)), size + self._labels[rows]] = _LOGITS_IN_A_TARGET
            if self._weights is not None:
                block *= np.sqrt(self._weights[rows], dtype=np.float32)[:, None]
            with unhurried():  # a millisecond; half a batch would leave the sums unsolvable
                run(add, size, _BAND, threads, block, self._width, self._sums)
            self.n_steps += 1

    def model(self) -> Network:
        """Solve for the rows so far."""
        shape, size = self._sines.shape, len(self._sums)
        system = _network.zeros(*self._sums.shape)
        # The kernel is the sines' product times 2 / size. No exact pivot is below the ridge, so one
        # that is shows that rounding has outweighed it.
        least = max(self._penalty * size / 2, _ROUNDING * float(self._sums.trace()), 1e-6)
        for ridge in least * 10.0 ** np.arange(9):
            system[:] = self._sums
            system[np.diag_indices(size)] += ridge
            if self._sines.native.solve(solo(), system, self._width, ridge / 2):
                break
        weights = shape.zeros()
        weights[:] = self._sines.weights
        shape.parts(weights).layers[1][0] = system[:, size : self._width]
        return Network(shape, weights, self._sines.n_features)


def _draw(
    network: Network, sample: NDArray[Any], settings: KernelSettings, rng: np.random.Generator
) -> None:
    """Draw directions from the kernel's spectrum, and give each a sine and a cosine."""
    scales, (directions,) = network.parts.scales, network.parts.layers[0]
    scales[:] = 1
    scales[:, network.shape.inputs.level_slots()] = settings.levels
    variance = max(1e-3, float(network.signals(sample, None, 0).var(axis=0).sum()))
    width, count = directions[:-1].shape
    drawn = rng.standard_normal((width, count // 2 + 1), np.float32)
    directions[:-1] = np.repeat(drawn, 2, axis=1)[:, :count]
    directions[:-1] *= np.sqrt(2 * settings.sharpness / variance)
    directions[-1, 1::2] = np.pi / 2
