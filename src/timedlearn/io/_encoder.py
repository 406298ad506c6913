"""The earlier home of `TableEncoder`."""

from timedlearn._columns.encoder import TableEncoder

__all__ = ["TableEncoder"]
