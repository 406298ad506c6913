"""The settings of a boosting round, from the size of the table. ext/trees/trees.h defines them.

More rows bear longer steps and larger trees. The rules are smooth in the numbers of rows and
classes, and their constants were chosen for the held-out loss and the time to reach it.
"""

from typing import Any

MOST_LEAVES = 256
HIGHEST_RATE = 0.5

_USUAL_ROWS = 20_000  # at which the constants below are the settings
_RATE, _LEAVES, _SAMPLE = 0.16, 40, 12_000
_COLUMNS = 24  # in a tree, of a table with some dozens
_UNJUDGED_RATE = 0.1  # where no rows are held out to show that a step is too long
_SUM_OF_RATES = 8  # that a fit should reach, if need be by a higher rate, before its time is up
_HISTOGRAM_PAIRS = 2**17  # a megabyte
_SAMPLED_PAIRS = 2**23


def learning_rate(n_rows: int, n_rounds: float, *, is_judged: bool) -> float:
    """Choose the first rate for a table of `n_rows` on which `n_rounds` will fit in the time."""
    size = n_rows / _USUAL_ROWS
    rate = _RATE * max(0.7, size ** (0.3 if size > 1 else 0.15)) if is_judged else _UNJUDGED_RATE
    return min(max(rate, _SUM_OF_RATES / max(1, n_rounds)), HIGHEST_RATE)


def clear_share(n_rows: int) -> float:
    """Return the share of the first held-out loss below which trees grow bolder.

    The trees of a long table are bold enough, and lose by it.
    """
    return 0.4 * min(1, _USUAL_ROWS / n_rows) ** 2


def tree_settings(
    n_rows: int, n_classes: int, n_scores: int, n_columns: int, *, is_tiny: bool
) -> dict[str, Any]:
    """Choose all else for a round on `n_rows`."""
    size = n_rows / _USUAL_ROWS
    leaves = _LEAVES * size**0.65 * (n_classes - 1) ** 0.3
    settings = {
        "max_leaves": min(max(8, int(leaves)), MOST_LEAVES),
        "sample_size": max(1, min(int(_SAMPLE * size**0.7), _SAMPLED_PAIRS // n_scores)),
        "column_share": min(max(0.5, _COLUMNS / n_columns), 0.85),
        "max_bins": 64,
        "max_cells": _HISTOGRAM_PAIRS // min(n_scores, 8),
        "l2": 0.5,
        "noise_l2": 7.0,
        "path_smoothing": 25.0,
        "least_gain": 1.0,
        "category_penalty": 3.0,
        "category_smoothing": 2.0,
        "largest_step": 2.0,
        "max_depth": MOST_LEAVES,
        "node_share": 1.0,
        **dict.fromkeys(("least_leaf", "split_noise", "known_loss"), 0.0),
    }
    if is_tiny:  # its rows stand for counts, so their scatter says nothing of chance
        by_chance = dict.fromkeys(
            ("noise_l2", "least_gain", "category_penalty", "path_smoothing"), 0.0
        )
        settings |= {**by_chance, "l2": 1.0, "sample_size": n_rows, "max_bins": 255}
    return settings
