"""The SVMs, and the ensembles made of them, as format version 1 stored it."""

from collections.abc import Callable
from typing import Any

from timedlearn.io._models.stored import Stored

STEPS: dict[str, Callable[[Stored], Any]] = {}
