"""The settings that race, in the order in which they are begun.

Each is a model, its features and its parameters. A parameter that is left out follows the learner's
own rule for the size of the table. Features are "plain"; "screened", the few of a wide table that
differ most between the classes; or plain ones with "crossed" categories or "pairs" of numbers.
"""

from typing import Any

Entry = tuple[str, str, dict[str, Any]]

_LOOSE = {"least_gain": 0, "noise_l2": 3}


def _boost(features: str, rate: float, leaves: int, bins: int, **more: float) -> Entry:
    return "boost", features, {"learning_rate": rate, "max_leaves": leaves, "max_bins": bins} | more


#: bench/choose_portfolio.py chose these greedily, by what each adds to the blend for its time.
_CHOSEN: list[Entry] = [
    ("boost", "screened", {}),
    ("boost", "plain", {}),
    ("boost", "pairs", {"learning_rate": 0.12, "column_share": 0.5}),
    _boost("plain", 0.1, 32, 4, column_share=0.5, **_LOOSE),
    ("kernel", "plain", {"n_features": 256, "sharpness": 0.25, "penalty": 0.5}),
    ("network", "plain", {}),
    ("trees", "plain", {}),
    ("lsvm", "plain", {"C": 2}),
    ("network", "plain", {"frequency": 6, "hidden": (64, 64), "dropout": 0.1}),
    ("boost", "crossed", {"learning_rate": 0.12, "column_share": 0.3}),
    ("network", "plain", {"hidden": (128, 64, 64), "rate": 0.008, "n_frequencies": 0}),
    _boost("plain", 0.1, 16, 255, path_smoothing=30, node_share=0.5, **_LOOSE),
    ("lsvm", "plain", {"C": 0.01}),
    ("network", "plain", {"hidden": (), "decay": 0.3}),
    ("network", "plain", {"hidden": (128, 128), "dropout": 0.1, "decay": 0.15}),
    ("network", "screened", {"hidden": (64, 64), "dropout": 0.1, "n_frequencies": 0}),
]

#: These add nothing in that script's mean, but are its best on some kind of table: a wide one, one
#: with many-valued categories or telling pairs, or one with little noise.
_FOR_SOME: list[Entry] = [
    _boost("plain", 0.08, 24, 32, column_share=0.25, least_gain=0),
    ("trees", "crossed", {"min_samples_leaf": 3}),
    _boost("pairs", 0.06, 24, 16, column_share=0.4, least_gain=0),
    ("trees", "plain", {"n_cuts": 4, "row_share": 0.63, "min_samples_leaf": 2}),
    _boost("plain", 0.12, 16, 8, max_depth=4, column_share=0.5, row_share=0.6, least_gain=0),
    ("kernel", "plain", {}),
    _boost("crossed", 0.06, 32, 16, column_share=0.2, least_gain=0),
    _boost("plain", 0.06, 64, 64, node_share=0.3, least_leaf=5, row_share=0.6, **_LOOSE),
]

#: Models that consist of rows. By default only the first of each gets a turn, and a short one.
_OF_ROWS: list[Entry] = [
    ("ksvm", "plain", {"C": 10, "sharpness": 1}),
    ("knn", "plain", {"k": 15}),
    ("opf", "plain", {}),
    ("ksvm", "plain", {"C": 100, "sharpness": 0.5}),
    ("knn", "plain", {"k": 4}),
    ("ksvm", "plain", {"C": 10, "sharpness": 3}),
    ("knn", "plain", {"k": 63}),
]

#: The first turns of those come early enough for a fit of a second to show what they would add.
PORTFOLIO = [*_CHOSEN[:10], *_OF_ROWS[:3], *_CHOSEN[10:], *_FOR_SOME, *_OF_ROWS[3:]]
