"""The option ``--metric NAME``: refuse one that cannot work before a large file is read."""

from typing import Any

from sklearn.base import clone
from sklearn.utils import get_tags


def check_metric(estimator: Any, scale: str) -> None:
    """Require the estimator's metric to be known, and to suit columns scaled by `scale`."""
    if estimator.metric == "precomputed":
        raise ValueError("--metric precomputed is for Python only: a file holds features.")
    clone(estimator).fit([[n + 1] for n in range(12)], [0, 1] * 6)  # refuses an unknown name
    if get_tags(estimator).input_tags.positive_only and scale != "none":
        raise ValueError(f"--metric {estimator.metric} takes no negative values: add --scale none.")
