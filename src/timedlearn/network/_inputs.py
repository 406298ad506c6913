"""How a row of features becomes a network's inputs (after Holzmüller et al. 2024).

The inputs are, in this order: numbers, scaled and clipped as `Scaler` does; 0/1 slots for gaps,
for small categories and for numbers of few whole values; an embedding of each large category; and
sines of the numbers (Gorishniy et al. 2022). This module only plans them. The native code makes
them batch by batch, so there is no scaled copy of the table.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_stored
from timedlearn._table import Scaler
from timedlearn.network._native._network import EMBEDDING

SAMPLE_ROWS = 2000  # `Scaler` looks at no more

_MOST_SLOTS = 32  # a category of more values is embedded


@dataclass(frozen=True, eq=False)
class Inputs:
    """The plan, which ext/network/network.h explains. `of` makes one from any arrays."""

    numbers: NDArray[np.int32]
    centres: NDArray[np.float64]
    spreads: NDArray[np.float64]
    gap_slots: NDArray[np.int32]
    coded: NDArray[np.int32]
    lows: NDArray[np.float64]
    starts: NDArray[np.int32]
    slots: NDArray[np.int32]
    sines: NDArray[np.int32]
    n_plain: int
    n_embedded: int

    @property
    def width(self) -> int:
        return self.n_plain + EMBEDDING * self.n_embedded + len(self.sines)

    @property
    def n_embeddings(self) -> int:
        """The values of all embedded categories, each with its gap."""
        return int(self.starts[-1] - self.starts[-1 - self.n_embedded])

    @classmethod
    def of(cls, n_plain: int, n_embedded: int, **arrays: Any) -> Self:
        """Make a plan whose arrays have the types that the native code reads."""
        for name, array in arrays.items():
            is_real = name in ("centres", "spreads", "lows")
            arrays[name] = np.array(array, np.float64 if is_real else np.int32)
        return cls(**arrays, n_plain=int(n_plain), n_embedded=int(n_embedded))

    @classmethod
    def fit(cls, values: NDArray[Any], n_categories: NDArray[Any], columns: Any = None) -> Self:
        """Plan for some `columns`, or all, from the first rows, which come in random order."""
        columns = np.arange(values.shape[1]) if columns is None else np.asarray(columns)
        sample, sizes = values[:SAMPLE_ROWS], np.asarray(n_categories)[columns]
        is_large = sizes > _MOST_SLOTS
        kept, embedded = columns[~is_large], columns[is_large]
        state = dict.fromkeys(_SCALER_STATE, np.zeros(0, int))
        if len(kept):
            state = dict(Scaler.fit(sample.take(kept, axis=1), sizes[~is_large]).state)
        # A category's value that the sample lacks may still be common enough to learn.
        has_slot = np.ones(len(state["has_column"]), bool)
        gaps = np.cumsum(state["sizes"] + 1) - 1
        has_slot[gaps] = state["has_column"][gaps]
        plan = cls.scaled_by({**state, "has_column": has_slot}, sizes[~is_large])
        ends = np.cumsum(sizes[is_large] + 1)
        arrays = plan.export() | {
            "numbers": kept[plan.numbers],
            "coded": np.r_[kept[plan.coded], embedded],
            "lows": np.r_[plan.lows, np.zeros(len(embedded))],
            "starts": np.r_[plan.starts, plan.starts[-1] + ends],
            "slots": np.r_[plan.slots, np.arange(ends.max(initial=0))],
        }
        return cls.of(**arrays | {"n_embedded": len(embedded)})

    @classmethod
    def scaled_by(cls, state: dict[str, NDArray[Any]], n_categories: NDArray[Any]) -> Self:
        """Plan the very columns that a `Scaler` with this state gives."""
        numbers, has_slot = np.flatnonzero(n_categories == 0), state["has_column"]
        gap_slots, first = np.full(len(numbers), -1), len(numbers) + len(state["flagged"])
        gap_slots[state["flagged"]] = np.arange(len(numbers), first)
        return cls.of(
            first + has_slot.sum(),
            0,
            numbers=numbers,
            gap_slots=gap_slots,
            starts=np.r_[0, np.cumsum(state["sizes"] + 1)],
            slots=np.where(has_slot, first + np.cumsum(has_slot) - 1, -1),
            sines=[],
            **{name: state[name] for name in ("centres", "spreads", "coded", "lows")},
        )

    def with_sines(self, numbers: NDArray[Any]) -> Self:
        """Give a sine to each of these places among the numbers, which may repeat."""
        return replace(self, sines=numbers.astype(np.int32))

    def level_slots(self) -> NDArray[np.int32]:
        """Return the 0/1 slots that stand for the values of numbers."""
        slots = self.slots[np.repeat(np.isin(self.coded, self.numbers), np.diff(self.starts))]
        return slots[slots >= 0]

    def export(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: dict[str, Any], n_features: int) -> Self:
        """Check all that the native code relies on."""
        numbers = check_stored(state, "numbers", "i", (None,), 0, n_features - 1)
        coded = check_stored(state, "coded", "i", (None,), 0, n_features - 1)
        slots = check_stored(state, "slots", "i", (None,), -1)
        starts = check_stored(state, "starts", "i", (len(coded) + 1,), 0, len(slots))
        n_plain, n_embedded = state.get("n_plain"), state.get("n_embedded")
        if not (
            isinstance(n_plain, int)
            and isinstance(n_embedded, int)
            and len(numbers) <= n_plain <= 2 * len(numbers) + len(slots)
            and 0 <= n_embedded <= len(coded)
            and (np.diff(starts) > 0).all()
            and (starts[0], starts[-1]) == (0, len(slots))
            and slots[: starts[-1 - n_embedded]].max(initial=-1) < n_plain
            and slots[starts[-1 - n_embedded] :].max(initial=-1)
            < starts[-1] - starts[-1 - n_embedded]
        ):
            raise ValueError("A stored network's inputs do not fit together.")
        return cls.of(
            n_plain,
            n_embedded,
            numbers=numbers,
            coded=coded,
            slots=slots,
            starts=starts,
            centres=check_stored(state, "centres", "f", numbers.shape),
            spreads=check_stored(state, "spreads", "f", numbers.shape, 0),
            gap_slots=check_stored(state, "gap_slots", "i", numbers.shape, -1, n_plain - 1),
            lows=check_stored(state, "lows", "f", coded.shape),
            sines=check_stored(state, "sines", "i", (None,), 0, len(numbers) - 1),
        )


_SCALER_STATE = ("centres", "spreads", "flagged", "coded", "lows", "sizes", "has_column")
