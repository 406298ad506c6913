"""A small network, in NumPy: rectified layers, trained by Adam on mini-batches.

The model is a moving average of the weights (Polyak and Juditsky 1992), so training needs no
schedule and can stop at any step. All folds' networks are stacked and take each step together.
Every product is cut small enough that BLAS runs it on the calling thread: its own threads would
spin afterwards, and take a core from the trees.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import Timer, checkpoint
from timedlearn.auto._calibration import safe_log, softmax
from timedlearn.auto._data import Data
from timedlearn.auto._models import Model, Stage, Trainer, Unsuited

_UNSHARED_PRODUCT = 2**18  # multiplications, up to which OpenBLAS uses one thread
_TILE = 32
_SLOW_START = 350  # steps, for which a loss that does not fall says little
_PRODUCTS_PER_SECOND, _LONGEST_STEP = 2.5e10, 0.02  # a step cannot be cancelled
_MOST_CELLS = 2**27  # of the scaled rows that it learns from
_AVERAGED_SHARE = 0.1  # of the steps so far
_ROWS_AT_ONCE, _PRODUCTS_AT_ONCE = 512, 2**25
_MOMENTUM, _SQUARES_MOMENTUM, _WARM_UP = 0.9, 0.99, 10


class Network(Model):
    """One fold's finished network."""

    view, floor = "levels", None

    def __init__(self, layers: list[tuple[NDArray[Any], NDArray[Any]]]) -> None:
        self.layers = layers

    def outputs(self, rows: NDArray[Any], dtype: Any = np.float64) -> NDArray[Any]:
        """In float64, the rounding that depends on a row's place among the others is negligible."""
        logits = np.empty((len(self.layers[-1][1]), len(rows)), dtype)
        layers = [(w.astype(dtype, copy=False), b) for w, b in self.layers]
        step = int(np.clip(_PRODUCTS_AT_ONCE // sum(w.size for w, _ in layers), 16, _ROWS_AT_ONCE))
        for start in range(0, len(rows), step):
            checkpoint()
            signal = rows[start : start + step].astype(dtype, copy=False)
            for depth, (weights, biases) in enumerate(layers):
                signal = _product(np.maximum(signal, 0, out=signal) if depth else signal, weights)
                signal += biases
            logits[:, start : start + step] = signal.T
        return logits

    def export(self) -> dict[str, Any]:
        return {"layers": [{"weights": w.astype("f4"), "biases": b} for w, b in self.layers]}

    @classmethod
    def restore(cls, state: dict[str, Any], widths: dict[str, int], n_classes: int) -> "Network":
        layers, width = [], widths[cls.view]
        for layer in state["layers"]:
            weights = check_stored(layer, "weights", "f", (width, None), -1e30, 1e30)
            width = weights.shape[1]
            layers.append((weights, check_stored(layer, "biases", "f", (width,), -1e30, 1e30)))
        if not layers or width != n_classes:
            raise ValueError("A stored network does not end in the classes.")
        return cls(layers)


class NetworkTrainer(Trainer):
    """Trains a network for each fold. Effort is counted in steps."""

    def __init__(
        self, data: Data, seed: int, *, hidden: tuple[int, ...], rate: float, decay: float
    ) -> None:
        self.data, self.rate, self.decay, self.n_steps = data, rate, decay, 0
        split, width = data.split, data.scaler.width
        self.n_rows = min(split.n_train, _MOST_CELLS // width)
        self.batch = int(np.clip(2 ** int(np.log2(self.n_rows / 6 + 1)), 16, 256))
        self.least_effort = min(_SLOW_START, 40 + 3 * self.n_rows // self.batch)
        if self.n_rows < 8 * hidden[0] or width > 1000:
            hidden = tuple(size // 2 for size in hidden)
        self.sizes = list(itertools.pairwise([width, *hidden, data.n_classes]))
        n_weights = split.n_folds * sum((fan_in + 1) * fan_out for fan_in, fan_out in self.sizes)
        step_seconds = n_weights * (3 * self.batch + 100) / _PRODUCTS_PER_SECOND
        if step_seconds > min(data.seconds / 100, _LONGEST_STEP):
            raise Unsuited("too many columns or classes for the time")
        self.weights, self.gradient, self.mean, self.squares, self.update = np.zeros(
            (5, n_weights), np.float32
        )
        self.layers, self.gradients = self._layers(self.weights), self._layers(self.gradient)
        self._initialise(np.random.default_rng(seed))
        self.average = self.weights.copy()
        self.starts, self.n_held = (
            np.array(split.bounds[:-1])[:, None],
            np.diff(split.bounds)[:, None],
        )
        self.n_train = np.minimum(len(split.rows) - self.n_held, self.n_rows)
        self.zeros = [np.zeros((self.batch, size), np.float32) for size in hidden]

    def _layers(self, flat: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """View one vector as each layer's weights and biases, with folds along the first axis."""
        layers, start, n_folds = [], 0, self.data.split.n_folds
        for fan_in, fan_out in self.sizes:
            block = flat[start : start + n_folds * (fan_in + 1) * fan_out]
            block = block.reshape(n_folds, fan_in + 1, fan_out)
            layers.append((block[:, :-1], block[:, -1:]))
            start += block.size
        return layers

    def _initialise(self, rng: np.random.Generator) -> None:
        rows = self.data.scaled(64)[:64]
        length = max(1.0, float(np.sqrt((rows**2).sum(axis=1).mean())))
        self.first_rate = min(1.0, 6 / length)  # a step moves a unit by the sum of its inputs
        for depth, (weights, _) in enumerate(self.layers[:-1]):
            spread = np.sqrt(2 / weights.shape[1]) if depth else 1 / length
            weights[:] = (rng.random(weights.shape, np.float32) - 0.5) * (spread * np.sqrt(12))
        self.layers[0][1][:] = rng.normal(0, 0.3, self.layers[0][1].shape)
        self.layers[-1][1][:] = np.maximum(safe_log(self.data.shares), -12)

    def train(self, pause: Timer, threads: int) -> Stage:
        target = max(self.least_effort // 4, int(1.5 * self.n_steps))
        while self.n_steps < target:
            checkpoint()
            self._step()
            if pause.expired():
                break
        layers, split = self._layers(self.average.copy()), self.data.split
        rows = self.data.scaled(split.n_held)
        models = [Network([(w[f], b[f, 0]) for w, b in layers]) for f in range(split.n_folds)]
        scores = [model.outputs(rows[split.held(f)], np.float32) for f, model in enumerate(models)]
        self.is_warming_up = self.n_steps < self.least_effort
        seen = min(self.n_rows, self.n_steps * self.batch)
        return Stage(models, np.hstack(scores), seen, self.n_steps)

    def _step(self) -> None:
        split = self.data.split
        places = (self.n_steps * self.batch + np.arange(self.batch)) % self.n_train
        places += (places >= self.starts) * self.n_held
        rows = self.data.scaled(places.max() + 1).take(places, axis=0)
        weights = None if split.weights is None else split.weights.take(places)
        self._backpropagate(rows, split.labels.take(places), weights)
        self.n_steps += 1
        self._descend()

    def _backpropagate(
        self, rows: NDArray[Any], labels: NDArray[Any], row_weights: NDArray[Any] | None
    ) -> None:
        """Set `gradient` to that of the batch's summed log loss."""
        signals = [rows]
        for (weights, biases), zeros in zip(self.layers, self.zeros, strict=False):
            signal = _product(signals[-1], weights)
            signal += biases
            signals.append(np.maximum(signal, zeros, out=signal))  # twice as fast as with a scalar
        weights, biases = self.layers[-1]
        errors = softmax(_transposed(_product(signals[-1], weights) + biases))
        errors[np.arange(len(rows))[:, None], labels, np.arange(self.batch)] -= 1
        if row_weights is not None:
            errors *= row_weights[:, None, :]
        errors = _transposed(errors)
        for depth in reversed(range(len(self.layers))):
            of_weights, of_biases = self.gradients[depth]
            of_weights[:] = _product(signals[depth].swapaxes(1, 2), errors)
            np.einsum("fbh->fh", errors, out=of_biases[:, 0])
            if depth:
                errors = _product(errors, _transposed(self.layers[depth][0]))
                errors *= signals[depth] > 0

    def _descend(self) -> None:
        """Take a step of Adam with decoupled decay (Loshchilov and Hutter 2019)."""
        gradient, update, n_steps = self.gradient, self.update, self.n_steps
        gradient += 1e-12  # keeps a dead unit's moments from sinking into slow subnormal numbers
        self.mean *= _MOMENTUM
        self.mean += gradient
        self.squares *= _SQUARES_MOMENTUM
        self.squares += np.square(gradient, out=update)
        np.sqrt(self.squares, out=update)
        update += 1e-6
        np.divide(self.mean, update, out=update)
        unbiased = (1 - _SQUARES_MOMENTUM**n_steps) ** 0.5 / (1 - _MOMENTUM**n_steps)
        update *= self.rate * min(1, n_steps / _WARM_UP) * unbiased
        if self.first_rate < 1:
            update[: sum(part.size for part in self.layers[0])] *= self.first_rate
        self.weights *= 1 - self.decay * min(30, 10_000 / self.n_rows) ** 0.5
        self.weights -= update
        np.subtract(self.weights, self.average, out=update)
        update *= min(1, 1 / (_AVERAGED_SHARE * n_steps))
        self.average += update


def _transposed(stack: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(stack.swapaxes(-1, -2))


def _product(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Return ``left @ right``, computed tile by tile within one NumPy call."""
    *stack, n_rows, inner = left.shape
    n_columns = right.shape[-1]
    if n_rows * inner * n_columns <= _UNSHARED_PRODUCT:
        return left @ right
    width = _TILE if n_columns % _TILE == 0 and inner * n_columns > 2**13 else n_columns
    height = 1 << max(2, (_UNSHARED_PRODUCT // (inner * width)).bit_length() - 1)
    whole = n_rows - n_rows % height
    result = np.empty((*stack, n_rows, n_columns), left.dtype)
    panels = right.reshape(*stack, 1, inner, -1, width).swapaxes(-2, -3)
    for start, stop, step in ((0, whole, height), (whole, n_rows, n_rows - whole)):
        if start < stop:
            bands = left[..., start:stop, :].reshape(*stack, -1, 1, step, inner)
            tiles = result[..., start:stop, :].reshape(*stack, -1, step, n_columns // width, width)
            np.matmul(bands, panels, out=tiles.swapaxes(-2, -3))
    return result
