"""Label pixels by their features alone, wherever they lie: the reach "similar", and `predict`.

Random trees learn from the marked pixels and vote on all. Strokes seldom touch a border, so the
votes are unsure there; a guided filter (He, Sun and Tang, 2013) moves them to the image's edges.
The result depends on the strokes and not on their order. Time is linear in the pixels times the
labels, and memory is a tile's and the cache's. Constants were tuned as those of `_bank` were.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from timedlearn._checks import Shape
from timedlearn._runtime import Timer, checkpoint, run, seeded
from timedlearn._task import rank_within_group
from timedlearn.learning import TimedLearner
from timedlearn.segmentation import _channels, _grid
from timedlearn.segmentation._bank import Bank, Box, Bytes, within
from timedlearn.segmentation._grid import PIXEL, Planes
from timedlearn.segmentation._native import _vote
from timedlearn.trees import ByteTrees, grow_on_bytes

MOST_LABELS = 255
_TREES, _TRIED_SHARE = 32, 0.1  # few features for each split, so that the trees differ
_PLAIN_GAPS, _PLAIN_SHARES = (2, 6), (0, 0.8)  # gaps are in standard deviations
_LEAST_LEAF = 8  # pixels; fewer if a label has only a dab
_EXAMPLES_A_LABEL = 2048  # from each image
_GUIDE_SIGMA, _GUIDE_MARGIN = 2.5, 16  # pixels; the margin is how far the filter sees
_GUIDE_NOISE = 6.0**2  # a variance of the guide, in the bank's levels, that counts as no edge
_CACHED_BYTES = 2**29
_QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
# The cost of the user's classifier is unknown, so it starts small and grows while there is time.
_FIRST_ROWS, _ITERATIONS, _ROWS_A_CALL = 64, 5, 2**13


class Features:
    """The features of one image, on cells of `block`. Tiles are made on demand.

    `shifts` are taken from the bank's planes first. With `keep`, tiles are cached.
    """

    def __init__(
        self,
        bank: Bank,
        values: NDArray[Any],
        shifts: Planes,
        block: Shape,
        threads: int,
        keep: bool,
    ) -> None:
        self.bank, self.block, self.threads = bank.coarser(block), block, threads
        self.grid = _grid.coarse_shape(values.shape[:3], block)
        self.tiles = self.bank.tiles(self.grid)
        self.cache: dict[int, Bytes] = {}
        self._room = _CACHED_BYTES * keep
        self._values, self._shifts = values, shifts.reshape(-1, 1, 1, 1)
        self._shrunk = None if block == PIXEL else bank.planes(values, block, threads)

    def around(self, tile: int) -> tuple[Bytes, Box]:
        """Return the features of a tile with the guided filter's margin, and the box of both."""
        box = self.bank.widen(self.tiles[tile], _GUIDE_MARGIN, self.grid)
        if (features := self.cache.get(tile)) is None:
            context = self.bank.context(box, self.grid)
            if self._shrunk is None:
                planes = self.bank.planes(self._values[context], PIXEL, self.threads)
            else:
                planes = self._shrunk[:, *context].copy()
            planes -= self._shifts
            features = self.bank.describe(planes, within(box, context), self.threads)
            if sum(each.size for each in (features, *self.cache.values())) <= self._room:
                self.cache[tile] = features
        return features, box

    def at(self, cells: NDArray[np.intp]) -> Bytes:
        """Return a row for each of some flat positions in the grid."""
        places = np.array(np.unravel_index(cells, self.grid)).T
        rows = np.empty((len(places), self.bank.layout()[-1]), np.uint8)
        for number, tile in enumerate(self.tiles):
            low, high = np.array([(part.start, part.stop) for part in tile]).T
            if (inside := ((low <= places) & (places < high)).all(axis=1)).any():
                features, box = self.around(number)
                rows[inside] = features[:, *(places[inside] - [part.start for part in box]).T].T
        return rows


class PixelClassifier(NamedTuple):
    model: Any  #: a list of `ByteTrees`, or the user's estimator
    guides: Planes  #: (label, plane): the blend of the planes that best sets each label apart

    def memberships(self, features: Features) -> Planes:
        """Return (label, z, y, x), summing to 1 over the labels."""
        out = np.empty((len(self.guides), *features.grid), np.float32)
        for tile, label, score in self._scores(features):
            out[label][tile] = score
        np.clip(out, 0, None, out)
        out /= out.sum(axis=0)
        return out

    def classify(self, features: Features) -> Bytes:
        """Return each cell's label, counted from 0."""
        out = np.zeros(features.grid, np.uint8)
        for tile, label, score in self._scores(features):
            if label == 0:
                best = score
            else:
                np.maximum(out[tile], (score > best) * np.uint8(label), out=out[tile])
                best = np.maximum(best, score)
        return out

    def _scores(self, features: Features) -> Iterator[tuple[Box, int, Planes]]:
        bank, threads = features.bank, features.threads
        for number, tile in enumerate(features.tiles):
            planes, box = features.around(number)
            votes = self.votes(planes.reshape(len(planes), -1), threads)
            is_pair = len(self.guides) == 2  # whose second score is 1 less the first
            for label, weights in enumerate(self.guides[: 1 if is_pair else None]):
                stack = np.zeros((4, *planes.shape[1:]), np.float32)
                for weight, start in zip(weights, bank.layout(), strict=False):
                    stack[0] += np.multiply(planes[start], weight, dtype=np.float32)
                np.divide(votes[label], _TREES, out=stack[1].reshape(-1), dtype=np.float32)
                score = guided_filter(stack, bank, threads)[within(tile, box)]
                yield tile, label, score
                if is_pair:
                    yield tile, 1, 1 - score

    def votes(self, planes: Bytes, threads: int) -> NDArray[Any]:
        """Return (label, pixel), summing to `_TREES`."""
        model, shape = self.model, (len(self.guides), planes.shape[1])
        if isinstance(model, list):
            return reduce(np.add, [count_votes(trees, planes, threads) for trees in model])
        votes = np.zeros(shape, np.float32)
        for start in range(0, shape[1], _ROWS_A_CALL):
            checkpoint()
            part = np.s_[:, start : start + _ROWS_A_CALL]
            rows = planes[part].T / np.float32(255)
            if hasattr(model, "predict_proba"):
                votes[part][model.classes_] = _TREES * model.predict_proba(rows).T
            else:
                votes[part][model.predict(rows), np.arange(len(rows))] = _TREES
        if not np.isfinite(votes).all():
            raise ValueError(f"{type(model).__name__} gave probabilities that are NaN or infinite.")
        return votes


def count_votes(trees: ByteTrees, planes: Bytes, threads: int) -> Bytes:
    """Count, for each (label, pixel), the trees whose leaf holds most of that label."""
    votes = np.empty((trees.shares.shape[1], planes.shape[1]), np.uint8)
    most_splits = np.diff(trees.roots, append=len(trees.features)).max()
    arguments = planes, *trees[:4], trees.shares.argmax(axis=1).astype(np.int32), most_splits, votes
    run(_vote.vote, -(-planes.shape[1] // _vote.BATCH), 8, threads, *arguments)
    return votes


def guided_filter(stack: Planes, bank: Bank, threads: int) -> Planes:
    """Make plane 1 locally linear in plane 0, the guide. The other two are room to work in."""
    np.multiply(stack[:2], stack[0], out=stack[2:])
    guide, shares, squares, products = means = _grid.blur(stack, _GUIDE_SIGMA, threads, bank.steps)
    products -= guide * shares
    squares -= guide * guide - _GUIDE_NOISE
    np.divide(products, squares, out=squares)
    np.subtract(shares, squares * guide, out=products)
    slopes, intercepts = _grid.blur(means[2:], _GUIDE_SIGMA, threads, bank.steps)
    slopes *= stack[0]
    slopes += intercepts
    return slopes


def choose_examples(labels: NDArray[np.intp]) -> NDArray[np.intp]:
    """Pick marked pixels, evenly spread, so that no label has too many."""
    strides = -(-np.bincount(labels) // _EXAMPLES_A_LABEL)
    return np.flatnonzero(rank_within_group(labels) % strides[labels] == 0)


def train(
    rows: Bytes,
    labels: NDArray[np.intp],
    bank: Bank,
    estimator: Any,
    seconds: float,
) -> PixelClassifier:
    """Learn from examples. Every label from 0 up must have a row."""
    n_labels, plain = int(labels.max()) + 1, bank.layout()[:-1]
    # Fisher's discriminant on the planes' values, taken as independent.
    values, counts = rows[:, plain].astype(float), np.bincount(labels)
    means = np.transpose([np.bincount(labels, column) / counts for column in values.T])
    variances = (values - means[labels]).var(axis=0) + _GUIDE_NOISE
    guides = (means - values.mean(axis=0)) / variances
    guides = (guides / (np.linalg.norm(guides, axis=1, keepdims=True) + 1e-12)).astype(np.float32)

    if estimator is not None and n_labels > 1:
        learner = TimedLearner(seeded(estimator, 0), selection="random", max_iter=_ITERATIONS)
        learner.initial_size = min(_FIRST_ROWS, len(rows))
        # A scope limits it without a warning of its own: only the whole update's limit matters.
        learner.time_limit, learner.random_state = None, 0
        with Timer(seconds).enforced():
            learner.fit(rows / np.float32(255), labels)
        checkpoint()
        return PixelClassifier(learner.estimator_, guides)

    # Where the values alone set the labels far apart, some trees see nothing else. Other features
    # may part the strokes as well, but by how near they happen to lie to a border.
    gap = pdist(means / np.sqrt(variances)).min(initial=np.inf)
    n_plain = round(_TREES * np.interp(gap, _PLAIN_GAPS, _PLAIN_SHARES))
    leaf = min(_LEAST_LEAF, 1 + int(counts.min()) // _LEAST_LEAF)
    forests = []
    for columns, n_trees in ((np.arange(rows.shape[1]), _TREES - n_plain), (plain, n_plain)):
        tries = max(3, round(_TRIED_SHARE * len(columns)))
        if n_trees:
            options: dict[str, Any] = {"max_features": tries, "min_samples_leaf": leaf, "seed": 0}
            trees = grow_on_bytes(rows[:, columns], labels, n_labels, n_trees=n_trees, **options)
            forests.append(trees._replace(features=columns.astype(np.int32)[trees.features]))
    return PixelClassifier(forests, guides)


def find_shifts(bank: Bank, values: NDArray[Any], known: NDArray[Any]) -> Planes:
    """Tell how much lighter each plane is than in the `known` image, as a stain or a lamp makes it.

    More or fewer objects move some quantiles, and light moves them all. So this is the least shift
    that the quartiles and one tail show, and none in an image with too little in it to compare.
    """
    ours, theirs = (
        np.quantile(bank.planes(_channels.sample(each), PIXEL, 1), _QUANTILES, axis=(1, 2, 3))
        for each in (values, known)
    )
    gaps, tails = (ours - theirs)[1:-1], (ours - theirs)[[0, -1]]
    up, down = np.minimum(gaps.min(0), tails.max(0)), np.maximum(gaps.max(0), tails.min(0))
    is_alike = 2 * np.ptp(ours, axis=0).sum() > np.ptp(theirs, axis=0).sum() and not bank.is_plain
    return (is_alike * (np.maximum(up, 0) + np.minimum(down, 0))).astype(np.float32)
