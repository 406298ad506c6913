"""Trains a network of rectified layers by Adam on mini-batches, for as many steps as it is given.

The model is a moving average of the weights (Polyak and Juditsky 1992), so there is no schedule
to finish and it is good after any step. A step costs three multiply-adds a weight and row. Its
result depends neither on the threads nor on where the work was interrupted.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import run, thread_count
from timedlearn._task import class_shares
from timedlearn.network._inputs import Inputs
from timedlearn.network._model import Network, Shape, as_features, as_rows
from timedlearn.network._native import _network

_MOST_SINES = 256  # on a wide table they would cost more than they give
_PRODUCTS_IN_A_STEP = 2**28  # a step is not cut short, so it takes milliseconds at most
_PRODUCTS_IN_A_PART = 750_000  # of a step's forward pass; with fewer, a thread gains nothing
_MOST_PARTS = 16
_AVERAGED_SHARE = 0.2  # of the steps so far
_MASKS = 2**12  # places at which a row's dropout may start


class NetworkSettings(NamedTuple):
    """The defaults gave the least log loss for the work on nine public tables, Poker among them."""

    #: The sizes of the hidden layers. With none, the model is linear in its inputs.
    hidden: tuple[int, ...] = (96, 64)
    rate: float = 0.012
    #: The weights shrink by ``rate * decay`` in a step on 10,000 rows, and by more on fewer.
    decay: float = 0.06
    dropout: float = 0.0
    #: Sines of each number, and the spread of their first frequencies.
    n_frequencies: int = 4
    frequency: float = 2.0
    #: None is a sixth of the rows, from 16 to 128, and 256 from 38,400 rows.
    batch: int | None = None


class NetworkLearner:
    """Learns from some `rows` of `values`. `labels` and `weights` have an entry for every row."""

    is_exhausted = False

    def __init__(
        self,
        inputs: Inputs,
        values: NDArray[Any],
        labels: NDArray[Any],
        n_classes: int,
        rows: Any,
        weights: NDArray[Any] | None = None,
        settings: NetworkSettings = NetworkSettings(),  # noqa: B008 - it is immutable
        seed: int = 0,
        earlier: tuple[Network, int] | None = None,
    ) -> None:
        """An `earlier` network of these settings and rows, and its steps, is where to go on."""
        values, rows = as_features(values, values.shape[1]), as_rows(rows, len(values))
        rng, self._n_features = np.random.default_rng(seed), values.shape[1]
        inputs = inputs.with_sines(_smooth_numbers(inputs, values[:64], settings))
        self._shape = shape = Shape(inputs, (*settings.hidden, n_classes))
        own_weights = None if weights is None else weights[rows]
        n_rows, shares = len(rows), class_shares(labels[rows], own_weights, n_classes)
        self.batch = settings.batch or _batch_size(n_rows, shape.n_weights)
        self._n_parts = _count_parts(self.batch, shape.n_weights)
        start = Network(shape, shape.zeros(), self._n_features)
        length = _initialise(start, values[rows[:64]], shares, settings, rng)
        if earlier:
            if (earlier[0].shape.sizes, earlier[0].shape.starts) != (shape.sizes, shape.starts):
                raise ValueError("warm_start=True cannot change a network's layers or inputs.")
            start.weights[:] = earlier[0].weights
        if weights is not None:
            rows, weights = _evened(rows, weights)
        self.steps_per_epoch = -(-len(rows) // self.batch)
        #: Until then, a held-out loss that does not fall says little.
        self.least_steps = min(500, 40 + 3 * self.steps_per_epoch)
        masks = None
        if settings.dropout and settings.hidden:
            is_kept = rng.random(_MASKS + max(shape.sizes) + 1) >= settings.dropout
            masks = (is_kept / (1 - settings.dropout)).astype(np.float32)
        self._descent = _network.Descent(
            start.native,
            [layer[0] for layer in start.parts.layers],
            values,
            np.ascontiguousarray(labels, np.int32),
            weights,
            rows,
            self.batch,
            masks,
            int(rng.integers(2**63)),
            n_parts=self._n_parts,
            n_steps=earlier[1] if earlier else 0,
            rate=settings.rate,
            first_rate=min(1.0, 6 / length),  # a step moves a unit by the sum of its inputs
            decay=settings.decay * min(30, 10_000 / n_rows) ** 0.5,
            momenta=(0.9, 0.99),
            averaged_share=_AVERAGED_SHARE,
        )

    @property
    def n_steps(self) -> int:
        return self._descent.n_steps

    def train(self, n_steps: int, threads: int = 1) -> None:
        """Take so many more steps in one native call. A cancelled one keeps those that it took."""
        if threads > 1:  # helpers spin, so each needs a core
            threads = min(threads, self._n_parts, thread_count(-1))
        descent = self._descent
        descent.prepare(threads)
        run(descent.run, threads, 1, threads, self.n_steps + n_steps, on_stop=descent.dismiss)

    def model(self) -> Network:
        """Return the moving average as it is now."""
        weights = self._shape.zeros()
        weights[0] = self._descent.average
        return Network(self._shape, weights, self._n_features)


def _batch_size(n_rows: int, n_weights: int) -> int:
    wanted = min(max(min(n_rows / 6, 128), n_rows / 150), _PRODUCTS_IN_A_STEP / n_weights)
    return 2 ** int(np.log2(np.clip(wanted, 16, 256)))


def _count_parts(batch: int, n_weights: int) -> int:
    """A part is 128 rows, or half of a smaller batch, and has a gradient of its own."""
    by_rows = max(min(batch // 64, 2), batch // 128)
    return max(1, min(by_rows, batch * n_weights // _PRODUCTS_IN_A_PART, _MOST_PARTS))


def _evened(rows: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Draw a heavy row more often and weigh it less: its rare huge gradient would stall Adam."""
    own = weights[rows] / weights[rows].mean()
    repeats, evened = np.maximum(np.round(own), 1), np.zeros(len(weights), np.float32)
    evened[rows] = own / repeats
    return np.repeat(rows, repeats.astype(np.intp)), evened


def _smooth_numbers(
    inputs: Inputs, sample: NDArray[Any], settings: NetworkSettings
) -> NDArray[Any]:
    """List the number of each sine. One with two values, or with a slot for each, needs none."""
    numbers = sample[:, inputs.numbers]
    is_between = (numbers > np.fmin.reduce(numbers)) & (numbers < np.fmax.reduce(numbers))
    chosen = np.flatnonzero(is_between.any(axis=0) & ~np.isin(inputs.numbers, inputs.coded))
    return np.tile(chosen, min(settings.n_frequencies, _MOST_SINES // max(1, len(chosen))))


def _initialise(
    network: Network,
    sample: NDArray[Any],
    shares: NDArray[Any],
    settings: NetworkSettings,
    rng: np.random.Generator,
) -> float:
    """Start at the classes' shares, with units of like spread; return the length of the inputs."""
    scales, frequencies, phases, embeddings, layers = network.parts
    scales[:] = 1
    scales[:, scales.shape[1] - phases.shape[1] :] = 0.5
    frequencies[:] = rng.normal(0, settings.frequency, frequencies.shape)
    phases[:] = rng.uniform(-np.pi, np.pi, phases.shape)
    inputs = network.signals(sample, None, 0)
    length = max(1.0, float(np.sqrt((inputs**2).sum(axis=1).mean())))
    for depth, (layer,) in enumerate(layers[:-1]):
        spread = np.sqrt(2 / (len(layer) - 1)) if depth else 1 / length  # He et al. 2015
        layer[:-1] = (rng.random(layer[:-1].shape, np.float32) - 0.5) * (spread * np.sqrt(12))
    if settings.hidden:
        layers[0][0, -1] = rng.normal(0, 0.3, settings.hidden[0])
    else:  # embeddings of zeros behind weights of zeros would never move
        embeddings[:] = rng.normal(0, 0.1, embeddings.shape)
    layers[-1][0, -1] = np.log(np.maximum(shares, 1e-5))
    return length
