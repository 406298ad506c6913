"""The option ``--plot FILE``: refuse a bad name before any work, and write the figure whole."""

import os
from importlib.util import find_spec
from typing import Any

_FORMATS = ("png", "svg", "pdf")


def check_picture(path: str | None) -> None:
    """Refuse a picture that could not be drawn."""
    if path is None:
        return
    if _format_of(path) not in _FORMATS:
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf: {path}")
    if find_spec("matplotlib") is None:
        raise ImportError("Plots need Matplotlib: pip install 'timedlearn[plot]'")


def save_picture(figure: Any, path: str) -> None:
    """Write a Matplotlib figure in the format that its name gives."""
    from timedlearn.io import open_output

    with open_output(path) as file:
        figure.savefig(file, format=_format_of(path))


def _format_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()
