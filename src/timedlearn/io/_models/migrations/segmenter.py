"""The Segmenter as format version 1 stored it.

Its image, strokes, labels and settings carry over. Its classifier and grids are dropped, since what
it learned is learned again from the strokes.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from timedlearn.io._models.stored import Stored


def _segmenter(stored: Stored) -> Any:
    old = stored.state
    time_limit, n_jobs, estimator, channel_axis, reach = old["parameters"]
    parameters = {
        "time_limit": time_limit,
        "n_jobs": n_jobs,
        "estimator": estimator,
        "reach": reach,
    }
    state = {
        "parameters": parameters,
        "channel_axis": channel_axis,
        "images": [{key: old[key] for key in ("image", "features", "markers")}],
        "learned_from": None,
        "labels": old["labels"],
    }
    return dataclasses.replace(stored, state=state).build()


STEPS: dict[str, Callable[[Stored], Any]] = {"Segmenter": _segmenter}
