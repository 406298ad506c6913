"""Positions within groups, from which stratified samples and folds are dealt."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def rank_within_group(codes: NDArray[Any]) -> NDArray[np.intp]:
    """Count, for each row, the earlier rows with its code. Codes are whole numbers from 0."""
    counts = np.bincount(codes)
    narrow = codes.astype(np.min_scalar_type(len(counts)))  # narrow keys sort by radix
    starts = np.cumsum(counts) - counts
    rank = np.empty(len(codes), np.intp)
    rank[np.argsort(narrow, kind="stable")] = np.arange(len(codes)) - np.repeat(starts, counts)
    return rank
