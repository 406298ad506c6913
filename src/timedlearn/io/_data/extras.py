"""Packages that only some formats need."""

from importlib import import_module
from types import ModuleType


def needed(module: str, extra: str, what: str) -> ModuleType:
    """Import `module`, or say how to install the `extra` that `what` needs."""
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(f"{what} needs: pip install 'timedlearn[{extra}]'") from None
