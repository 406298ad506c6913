"""All that is known of model files of format version 1. No other module reads them.

Each step takes an object as that version stored it and returns today's object, which gives the same
answers. Inner objects come first, so a step finds them built. Today's classes check the result.
"""

from collections.abc import Callable
from typing import Any

from timedlearn.io._models.migrations import auto, segmenter, svm, tables, trees
from timedlearn.io._models.stored import Stored

__all__ = ["build"]

_STEPS: dict[str, Callable[[Stored], Any]] = (
    tables.STEPS | trees.STEPS | svm.STEPS | auto.STEPS | segmenter.STEPS
)


def build(stored: Stored) -> Any:
    """A class with no step is stored today as it was then."""
    return _STEPS.get(stored.name, Stored.build)(stored)
