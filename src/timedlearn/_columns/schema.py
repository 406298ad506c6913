"""What a model remembers of its training table, so that later tables and files are read alike."""

from dataclasses import dataclass, field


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

    def widths(self) -> set[int]:
        """Return how many columns a file without a header may have."""
        sizes = {len(self.features), len(self.features) + 1, len(self.layout), len(self.layout) - 1}
        return {size for size in sizes if size >= len(self.features)}
