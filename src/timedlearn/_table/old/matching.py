"""Find a training table's columns in a later table: by name where both have names."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from timedlearn._table.messages import listed
from timedlearn._table.old.frame import Columns
from timedlearn._table.vocabulary import Vocabulary
from timedlearn._table.words import positions, spell


class Layout(NamedTuple):
    """The `Columns.names` of a training table, and where they came from."""

    names: list[str]
    named: bool
    #: Whether it was a frame with pandas' own names 0, 1, 2..., which a later frame may reorder.
    numbered: bool = False

    @classmethod
    def of(cls, table: Columns) -> Self:
        if len(set(table.names)) < table.n_columns:
            raise ValueError("X has several columns of one name.")
        return cls(table.names, table.named, table.labels is not None and not table.named)

    def find(self, table: Columns, wanted: Sequence[str]) -> list[int]:
        """Return the position in `table` of each of the `wanted` names.

        By name, order and letter case do not count, and other columns are passed over. By
        position, `table` has every training column or just the wanted ones.
        """
        if table.labels is not None and (self.named or (self.numbered and table.named)):
            own = self.names if self.named else positions(len(self.names), 0)
            label = dict(zip(self.names, own, strict=True))
            labels = [label[name] for name in wanted]
            found = Vocabulary(map(spell, table.labels)).positions(labels).tolist()
            missing = [name for name, j in zip(labels, found, strict=True) if j < 0]
            if not missing:
                return found
            has_text = any(isinstance(label, str) for label in table.labels)
            if (self.named and has_text) or (table.named and len(missing) < len(wanted)):
                raise ValueError(f"X lacks {listed(missing)}, which the training data had.")
        if table.n_columns == len(self.names):
            place = {name: j for j, name in enumerate(self.names)}
            return [place[name] for name in wanted]
        if table.n_columns == len(wanted):
            return list(range(len(wanted)))
        raise ValueError(f"X has {table.n_columns} features, but {len(self.names)} are expected.")
