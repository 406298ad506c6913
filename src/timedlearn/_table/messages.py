"""How a user's names and cells appear in errors and warnings."""

import warnings
from collections.abc import Sequence


class DataWarning(UserWarning):
    """A file or a table was read, but part of it was left out or interpreted."""


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


def quoted(text: str) -> str:
    """Quote a cell for a message, shortened if it is long."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(words: Sequence[str], most: int = 8) -> str:
    """Quote the first few of `words` for a message."""
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(map(quoted, words[:most])) + more
