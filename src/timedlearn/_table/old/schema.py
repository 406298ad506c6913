"""What a model remembers of its training table, so that later tables and files are read alike."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from timedlearn._table.words import all_folded


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, to which those of later ones are matched."""

    features: list[str]
    #: The nominal features; None if the types are not known.
    nominal: list[str] | None = None
    target: str | None = None
    #: Every column in the file's order, for later files that have no header.
    layout: list[str] = field(default_factory=list)
    #: Whether the names came from a header. If not they are positions, or LIBSVM indices.
    named: bool = False
    sparse: bool = False
    #: How its numbers were written, for later files that do not show it.
    decimal_comma: bool = False
    percent: list[str] = field(default_factory=list)
    #: The `folded` categories of all nominal features, which tell a row of data from a header.
    categories: frozenset[str] = frozenset()
    #: The features that are dates, and whether the file proved that 01/02 is the 1st of February.
    dates: list[str] = field(default_factory=list)
    day_first: bool | None = None
    #: Further words that the user said mean a gap.
    missing: list[str] = field(default_factory=list)
    #: Features that the model does not use, so that a later file may lack them. Not stored.
    unused: frozenset[str] = frozenset()

    def widths(self) -> set[int]:
        """Return how many columns a file without a header may have."""
        sizes = {len(self.features), len(self.features) + 1, len(self.layout), len(self.layout) - 1}
        return {size for size in sizes if size >= len(self.features)}

    def exported(self) -> dict[str, Any]:
        """Return the state to save, to which the owner adds "categories": the words by column."""
        derived = ("nominal", "categories", "unused")
        return {name: value for name, value in asdict(self).items() if name not in derived}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        """Check a saved state. Earlier files lack the entries that have defaults here."""
        features, categories, layout = state["features"], state["categories"], state["layout"]
        percent, dates, missing = (state.get(name, []) for name in ("percent", "dates", "missing"))
        if not (
            isinstance(categories, dict)
            and all(map(are_names, (features, layout, percent, dates, missing)))
            and all(map(are_names, categories.values()))
            and set(categories) <= set(features)
            and {*percent, *dates} <= set(features) - set(categories)
            and isinstance(state["target"], str | None)
            and (not layout or {*features, state["target"]} - {None} <= set(layout))
            and isinstance(state.get("day_first"), bool | None)
        ):
            raise ValueError("The stored columns and categories do not match each other.")
        return cls(
            features,
            list(categories),
            state["target"],
            layout,
            named=bool(state["named"]),
            sparse=bool(state["sparse"]),
            decimal_comma=bool(state.get("decimal_comma")),
            percent=percent,
            categories=all_folded(categories.values()),
            dates=dates,
            day_first=state.get("day_first"),
            missing=missing,
        )


def are_names(value: Any) -> bool:
    """Tell whether a stored value is a list of distinct strings."""
    is_text = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return is_text and len(set(value)) == len(value)
