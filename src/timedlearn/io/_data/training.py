"""What `like=` takes from a training `Dataset` or a fitted model: its columns and its classes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from timedlearn._runtime import capabilities_of
from timedlearn._table import Schema, SchemaRecorder, folded, positions, spell
from timedlearn.io._data.sheet import MADE_UP, MAX_COLUMNS, is_number

#: What `Schema.origin` holds of a file.
_ORIGIN = ("target", "layout", "named", "sparse", "decimal")


@dataclass(frozen=True)
class Training:
    """The training table, to which a later file's columns are matched."""

    features: list[str]
    #: Whether the names came from a header. If not they are positions, or LIBSVM indices.
    named: bool
    classes: Any
    #: None for a model that keeps no more than the names of its columns.
    schema: Schema | None = None
    #: Whether a model with no schema needs numbers.
    numeric: bool = False
    #: Features that the model does not use, so that a later file may lack them.
    unused: Collection[str] = ()
    target: str | None = None
    #: Every column in the file's order, for later files that have no header.
    layout: list[str] = field(default_factory=list)
    sparse: bool = False
    decimal: str | None = None

    @classmethod
    def of_schema(cls, schema: Schema, classes: Any, unused: Collection[str] = ()) -> Self:
        origin: dict[str, Any] = {"named": schema.named, **schema.origin}
        known = {name: origin[name] for name in _ORIGIN if name in origin}
        return cls(list(schema.names), classes=classes, schema=schema, unused=unused, **known)

    @classmethod
    def of_model(cls, model: Any) -> Self:
        first, *later = [step for _, step in model.steps] if hasattr(model, "steps") else [model]
        classes = getattr(model, "classes_", ())
        if hasattr(first, "schema_"):
            # A recorder hands every column on, so only the step after it can do without one.
            reader = later[0] if isinstance(first, SchemaRecorder) and later else first
            own = getattr(reader, "schema_", None)
            unused = {own.names[j] for j in own.ignored} if own else set()
            return cls.of_schema(first.schema_, classes, unused)
        width = getattr(model, "n_features_in_", 0)
        if not 0 < width <= MAX_COLUMNS:
            raise ValueError("The model does not say which columns it takes; use it from Python.")
        names = getattr(model, "feature_names_in_", getattr(model, "_column_names", None))
        if names is None or list(names) == list(range(width)):
            return cls(positions(width), False, classes, numeric=True)
        return cls(list(map(spell, names)), True, classes, numeric=capabilities_of(model).numeric)

    def widths(self) -> set[int]:
        """Return how many columns a file without a header may have."""
        sizes = {len(self.features), len(self.features) + 1, len(self.layout), len(self.layout) - 1}
        return {size for size in sizes if size >= len(self.features)}

    def used(self) -> list[str]:
        return [name for name in self.features if name not in self.unused]

    def is_header(self, cells: list[str]) -> bool:
        """Tell whether a row has the names of all the features that are needed and have one."""
        needed = {folded(name) for name in self.used() if not MADE_UP.fullmatch(name)}
        return needed <= set(map(folded, cells)) and not all(map(is_number, needed))

    def knows(self, word: str) -> bool:
        """Tell whether a word was a category or meant a gap, as in a row of data."""
        return self.schema is not None and (word in self.schema.missing or self.schema.knows(word))

    def has_only_text(self) -> bool:
        return self.schema is not None and not {"number", "date"} & {*self.schema.kinds}
