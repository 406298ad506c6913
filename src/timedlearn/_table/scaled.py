"""The view of `Features` for models that measure distances: finite numbers on like scales.

A number is centred, divided by a spread that outliers do not sway, and squashed smoothly so that
none lies further than `_REACH` from the centre (as in Holzmüller et al. 2024). A gap becomes the
centre and sets a flag. A category becomes 0/1 columns. The cost is a few passes over the rows asked
for; the statistics come from a sample.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._runtime import checkpoint

_REACH = 5.0
_SAMPLE_CELLS = 2**17
_ONE_HOT_COLUMNS = 1024  # shared among the categories; the rarest values beyond it get none
_MOST_LEVELS = 16
_LEVEL_COLUMNS = 128


class Scaler:
    """Turns rows of `Features` into float32 rows of `width` columns.

    Numbers that take only a few whole values may be codes, such as a card's rank. They are given
    0/1 columns as well, which come after the first `plain_width`.
    """

    def __init__(self, n_categories: NDArray[Any], state: dict[str, NDArray[Any]]) -> None:
        self.state = state
        self._numbers = np.flatnonzero(n_categories == 0)
        self._coded, self._sizes = state["coded"], state["sizes"]
        self._starts = np.cumsum(self._sizes + 1) - (self._sizes + 1)  # a gap is one more value
        has_column = state["has_column"]
        first_hot = len(self._numbers) + len(state["flagged"])
        self._hot_columns = np.where(has_column, first_hot + np.cumsum(has_column) - 1, -1)
        self.width = first_hot + int(has_column.sum())
        n_category_values = (n_categories[n_categories > 0] + 1).sum()
        self.plain_width = first_hot + int(has_column[:n_category_values].sum())

    @classmethod
    def fit(cls, values: NDArray[Any], n_categories: NDArray[Any]) -> Self:
        """Learn the scales from the first rows of `values`, which come in random order."""
        sample = values[: min(2000, max(48, _SAMPLE_CELLS // values.shape[1]))]
        categories, is_number = np.flatnonzero(n_categories), n_categories == 0
        numbers = sample[:, is_number].astype(np.float64)
        pieces = np.array_split(numbers, 1 + numbers.size // _SAMPLE_CELLS, axis=1)
        centres, spreads = np.hstack([_centres_and_spreads(piece) for piece in pieces])
        levelled, lows, n_levels = _levels(numbers)
        coded = np.concatenate([categories, np.flatnonzero(is_number)[levelled]])
        lows = np.concatenate([np.zeros(len(categories)), lows])
        sizes = np.concatenate([n_categories[categories], n_levels])
        most = max(_MOST_LEVELS, _ONE_HOT_COLUMNS // max(1, len(categories)))
        has_column = [np.zeros(0, bool)]
        for codes, size in zip(_codes(sample[:, coded], lows, sizes).T, sizes, strict=True):
            counts = np.bincount(codes, minlength=size + 1)
            has_column.append((counts > 0) & (np.argsort(-counts, kind="stable").argsort() < most))
        state = {"centres": centres, "spreads": spreads, "coded": coded, "lows": lows}
        state |= {"sizes": sizes, "has_column": np.hstack(has_column)}
        return cls(
            n_categories, {**state, "flagged": np.flatnonzero(np.isnan(numbers).any(axis=0))}
        )

    def transform(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Scale rows of features."""
        state, n_numbers = self.state, len(self._numbers)
        numbers = values if n_numbers == values.shape[1] else values.take(self._numbers, axis=1)
        with np.errstate(all="ignore"):
            scaled = numbers - state["centres"].astype(numbers.dtype)
            scaled /= state["spreads"].astype(numbers.dtype)
            scaled = scaled.clip(-1e6, 1e6, out=scaled).astype(np.float32, order="C", copy=False)
        gaps = np.isnan(scaled)
        np.copyto(scaled, 0, where=gaps)
        scaled /= np.sqrt(1 + scaled * scaled * np.float32(_REACH**-2))
        if self.width == n_numbers:
            return scaled
        result = np.zeros((len(values), self.width), np.float32)
        result[:, :n_numbers] = scaled
        result[:, n_numbers : n_numbers + len(state["flagged"])] = gaps[:, state["flagged"]]
        codes = _codes(values.take(self._coded, axis=1), state["lows"], self._sizes)
        hot = self._hot_columns.take(codes + self._starts)
        cells = hot + self.width * np.arange(len(values))[:, None]
        result.ravel()[cells[hot >= 0]] = 1
        return result

    @classmethod
    def restore(cls, state: dict[str, Any], n_categories: NDArray[Any]) -> Self:
        """Rebuild a scaler from its stored `state`."""
        n_numbers, largest = int(np.sum(n_categories == 0)), float(np.finfo(np.float64).max)
        check_stored(state, "centres", "f", (n_numbers,), -largest, largest)
        check_stored(state, "spreads", "f", (n_numbers,), 0)
        check_stored(state, "flagged", "i", (None,), 0, n_numbers - 1)
        coded = check_stored(state, "coded", "i", (None,), 0, len(n_categories) - 1)
        check_stored(state, "lows", "f", coded.shape)
        sizes = check_stored(state, "sizes", "i", coded.shape, 1, 2**20)
        check_stored(state, "has_column", "b", (int(sizes.sum()) + len(sizes),))
        return cls(n_categories, state)


def _codes(values: NDArray[Any], lows: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.intp]:
    """Count each value from its column's lowest; a gap or one out of range gets the size."""
    offsets = values - lows
    return np.where((offsets >= 0) & (offsets < sizes), offsets, sizes).astype(np.intp)


def _levels(numbers: NDArray[np.float64]) -> tuple[NDArray[Any], ...]:
    """Return the columns of few whole values, their lowest and their count; none if many are."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    with np.errstate(all="ignore"):
        counts = high - low + 1
    is_whole = ~(numbers > np.floor(numbers)).any(axis=0)
    chosen = np.flatnonzero(is_whole & (counts > 2) & (counts <= _MOST_LEVELS))
    if counts[chosen].sum() > _LEVEL_COLUMNS:  # coarse measurements then, such as pixels
        chosen = chosen[:0]
    return chosen, low[chosen], counts[chosen].astype(np.intp)


def _centres_and_spreads(numbers: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each column's mean and deviation, with its outer fiftieths drawn in."""
    checkpoint()
    is_known = np.isfinite(numbers)
    ordered = np.sort(np.where(is_known, numbers, np.nan), axis=0)
    known = np.maximum(is_known.sum(axis=0), 1)
    ranks = np.stack([0 * known, known // 50, known - 1 - known // 50, known - 1])
    least, low, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
    # Work in units of the range, where squares neither overflow nor vanish.
    half_range = np.where(low < high, high / 2 - low / 2, most / 2 - least / 2)
    unit = np.where(half_range > 0, half_range, 1.0)
    shares = np.nan_to_num((np.clip(ordered, low, high) / 2 - low / 2) / unit)
    mean = shares.sum(axis=0) / known
    deviation = np.sqrt(np.maximum((shares**2).sum(axis=0) / known - mean**2, 0))
    # A two-valued column counts as much as a category, however rare one of its values is.
    is_two_valued = ((shares == 0) | (shares == 1)).all(axis=0)
    return low + unit * mean + unit * mean, unit * (2 * np.where(is_two_valued, 0.7, deviation))
