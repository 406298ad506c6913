"""A finished network, or the mean of several of one shape. It never changes, and holds no row.

A row costs `n_weights` multiply-adds in one native call, and gets the same bits in any batch.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import run
from timedlearn._table import Scaler
from timedlearn.network._inputs import Inputs
from timedlearn.network._native import _network

Floats32 = NDArray[np.float32]

_PRODUCTS_IN_A_GRAIN = 2**22  # about a tenth of a millisecond
_LARGEST_WEIGHT = 1e30


class Parts(NamedTuple):
    """Views of a network's weights. The first axis of each counts the members."""

    scales: Floats32
    frequencies: Floats32
    phases: Floats32
    embeddings: Floats32
    #: For each layer, a row for each of its inputs and a last row of biases.
    layers: list[Floats32]


class Shape:
    """Where each part of a network lies in its one vector of weights."""

    def __init__(self, inputs: Inputs, sizes: Sequence[int], has_sine_units: bool = False) -> None:
        """`sizes` are those of the hidden layers, and then the count of classes."""
        self.inputs, self.has_sine_units = inputs, has_sine_units
        self.sizes = (inputs.width, *map(int, sizes))
        self.fans = list(itertools.pairwise(self.sizes))
        self.n_weights = sum((fan_in + 1) * fan_out for fan_in, fan_out in self.fans)
        lengths = [
            _network.stride(inputs.width + 2 * len(inputs.sines)),
            _network.stride(inputs.n_embeddings * _network.EMBEDDING),
            *((fan_in + 1) * _network.stride(fan_out) for fan_in, fan_out in self.fans),
        ]
        self.starts = list(itertools.accumulate(lengths))

    def zeros(self, n_members: int = 1) -> Floats32:
        return _network.zeros(n_members, self.starts[-1])

    def parts(self, weights: Floats32) -> Parts:
        width, n_sines, count = self.sizes[0], len(self.inputs.sines), len(weights)
        rows = self.inputs.n_embeddings
        embeddings = weights[:, self.starts[0] :][:, : rows * _network.EMBEDDING]
        layers = [
            weights[:, start:stop].reshape(count, fan_in + 1, -1)[:, :, :fan_out]
            for (fan_in, fan_out), start, stop in zip(
                self.fans, self.starts[1:], self.starts[2:], strict=False
            )
        ]
        return Parts(
            weights[:, :width],
            weights[:, width : width + n_sines],
            weights[:, width + n_sines : width + 2 * n_sines],
            embeddings.reshape(count, rows, _network.EMBEDDING),
            layers,
        )

    def native(self, weights: Floats32) -> _network.Layers:
        return _network.Layers(self.inputs, self.sizes, self.starts, weights, self.has_sine_units)


class Network:
    """Scores rows of features, with NaN for gaps and codes for categories."""

    def __init__(self, shape: Shape, weights: Floats32, n_features: int) -> None:
        self.shape, self.weights, self.n_features = shape, weights, n_features
        self.n_weights = shape.n_weights * len(weights)

    @cached_property
    def native(self) -> _network.Layers:
        return self.shape.native(self.weights)

    @property
    def parts(self) -> Parts:
        return self.shape.parts(self.weights)

    @property
    def nbytes(self) -> int:
        """The bytes that its weights take in a file."""
        return sum(part.nbytes for part in (*self.parts[:-1], *self.parts.layers))

    def scores(self, values: NDArray[Any], rows: Any = None, threads: int = 1) -> Floats32:
        """Return the logits of the `rows` of `values`, or of all, as rows x classes."""
        return self.signals(values, rows, len(self.shape.fans), threads)

    def signals(self, values: NDArray[Any], rows: Any, depth: int, threads: int = 1) -> Floats32:
        """Return what comes out of the first `depth` layers."""
        values = as_features(values, self.n_features)
        rows = None if rows is None else as_rows(rows, len(values))
        out = np.zeros((len(values if rows is None else rows), self.shape.sizes[depth]), np.float32)
        if len(out):
            grain = max(4, _PRODUCTS_IN_A_GRAIN // self.n_weights // 4 * 4)
            run(self.native.signals, len(out), grain, threads, values, rows, depth, out)
        return out

    @classmethod
    def merged(cls, models: Sequence[Self]) -> Self:
        """Return one model of the mean scores of these, which one setting learned from one plan."""
        shape, stack = models[0].shape, np.concatenate([model.weights for model in models])
        last = shape.starts[-2]
        if (stack[:, :last] == stack[0, :last]).all():  # the scores are linear in the rest
            stack = np.r_[stack[0, :last], stack[:, last:].mean(axis=0)][None]
        weights = shape.zeros(len(stack))
        weights[:] = stack
        return cls(shape, weights, models[0].n_features)

    @classmethod
    def from_layers(
        cls, scaler: Scaler, n_categories: NDArray[Any], layers: Sequence[tuple[Any, Any]]
    ) -> Self:
        """Build the network of these weights and biases, rectified, over a scaler's columns."""
        state = {
            "inputs": Inputs.scaled_by(scaler.state, n_categories).export(),
            "has_sine_units": False,
            "scales": np.ones((1, scaler.width)),
            "frequencies": np.zeros((1, 0)),
            "phases": np.zeros((1, 0)),
            "embeddings": np.zeros((1, 0, _network.EMBEDDING)),
            "layers": [np.vstack(layer)[None] for layer in layers],
        }
        return cls.restore(state, len(n_categories), len(layers[-1][1]))

    def export(self) -> dict[str, Any]:
        *arrays, layers = self.parts
        state: dict[str, Any] = dict(zip(Parts._fields, map(np.array, arrays), strict=False))
        state |= {"layers": list(map(np.array, layers)), "inputs": self.shape.inputs.export()}
        return state | {"has_sine_units": self.shape.has_sine_units}

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int, n_classes: int) -> Self:
        """Check and rebuild what `export` gave."""

        def checked(array: Any, name: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
            return check_stored({name: array}, name, "f", shape, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)

        inputs = Inputs.restore(state["inputs"], n_features)
        sizes: list[int] = []
        count = len(checked(state["scales"], "scales", (None, inputs.width)))
        for layer in state["layers"]:
            fan_in = sizes[-1] if sizes else inputs.width
            sizes.append(checked(layer, "layers", (count, fan_in + 1, None)).shape[2])
        if not (count and 0 < len(sizes) <= _network.MOST_LAYERS and sizes[-1] == n_classes):
            raise ValueError("A stored network does not end in the classes.")
        shape = Shape(inputs, sizes, state["has_sine_units"] is True)
        weights = shape.zeros(count)
        *arrays, layers = shape.parts(weights)
        for name, array in zip(Parts._fields, arrays, strict=False):
            array[:] = checked(state[name], name, array.shape)
        for layer, stored in zip(layers, state["layers"], strict=True):
            layer[:] = stored
        return cls(shape, weights, n_features)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.export(), self.n_features, self.shape.sizes[-1])


def as_features(values: NDArray[Any], n_features: int) -> NDArray[Any]:
    """Return rows as the native code reads them: the same array, if they are so already."""
    if values.ndim != 2 or values.shape[1] != n_features:
        raise ValueError(f"The network takes rows of {n_features} features; got {values.shape}.")
    is_read = values.dtype == np.float32 or values.dtype == np.float64
    if is_read and values.flags.c_contiguous and values.flags.aligned:
        return values
    return np.array(
        values, np.float32 if np.can_cast(values.dtype, np.float32) else float, order="C"
    )


def as_rows(rows: Any, n_rows: int) -> NDArray[np.int64]:
    """Return a copy of row numbers, which the native code trusts."""
    numbers = np.array(rows, np.int64)
    if numbers.size and not 0 <= numbers.min() <= numbers.max() < n_rows:
        raise IndexError(f"Row numbers must be from 0 to {n_rows - 1}.")
    return numbers
