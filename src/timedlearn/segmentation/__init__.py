"""Interactive segmentation: markers give an object map, then compete by optimum paths."""

from importlib import import_module
from typing import Any

from timedlearn.segmentation._segmenter import Segmenter

__all__ = ["Segmenter"]

#: Names that need the extra `image`, and so load on first use.
_OPTIONAL = {
    "read_image": "_files",
    "write_mask": "_files",
    "read_strokes": "_strokes",
    "open_window": "_window",
}


def __getattr__(name: str) -> Any:
    if name not in _OPTIONAL:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_OPTIONAL[name]}"), name)
