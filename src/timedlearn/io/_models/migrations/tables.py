"""What models knew of their tables, as format version 1 stored it."""

from collections.abc import Callable
from typing import Any

from timedlearn.io._models.stored import Stored

STEPS: dict[str, Callable[[Stored], Any]] = {}


def pipeline_steps(steps: list[Any]) -> list[Any]:
    return steps
