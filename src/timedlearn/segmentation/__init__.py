"""Interactive segmentation: a few strokes label every pixel, by its looks or by optimum paths."""

from importlib import import_module
from typing import Any

from timedlearn.segmentation._objects import find_objects
from timedlearn.segmentation._segmenter import Segmenter

#: Names that need the extra `image`, and so load on first use.
_OPTIONAL = {
    "read_image": "_files",
    "read_image_file": "_files",
    "read_strokes": "_strokes",
    "check_mask_name": "_files",
    "is_mask_file": "_files",
    "write_mask": "_files",
    "write_probabilities": "_files",
    "open_window": "_window",
}

__all__ = ["Segmenter", "find_objects", *_OPTIONAL]


def __getattr__(name: str) -> Any:
    if name not in _OPTIONAL:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_OPTIONAL[name]}"), name)
