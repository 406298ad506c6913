"""The settings that race, in the order in which they are begun.

bench/choose_portfolio.py chose the order greedily, by what each entry adds to the blend for its
time, on tables other than those that the manual reports. A setting that is left out follows the
learner's own rule for the size of the table.
"""

from typing import Any

#: Each is a model, its features and its settings. Features are "plain"; "screened", the few of a
#: wide table that differ most between the classes; or plain ones with "crossed" categories or with
#: "pairs" of numbers.
PORTFOLIO: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("boost", "screened", {}),
    ("boost", "plain", {}),
    ("trees", "plain", {}),
    ("network", "plain", {}),
    ("boost", "crossed", {"learning_rate": 0.12, "column_share": 0.3}),
    ("boost", "plain", {"learning_rate": 0.12, "max_leaves": 8, "least_gain": 0}),
    ("boost", "pairs", {"learning_rate": 0.12, "column_share": 0.5}),
    ("lsvm", "plain", {"C": 0.1}),
    ("kernel", "plain", {}),
    ("ksvm", "plain", {"C": 10, "sharpness": 1}),
    ("knn", "plain", {"k": 15}),
    ("opf", "plain", {}),
    ("trees", "plain", {"max_features": 0.7, "min_samples_leaf": 2}),
    ("boost", "plain", {"learning_rate": 0.06, "column_share": 0.5}),
    ("trees", "crossed", {"min_samples_leaf": 2}),
    ("network", "plain", {"hidden": (256, 128, 64), "rate": 0.005}),
    ("lsvm", "plain", {"C": 2}),
    ("ksvm", "plain", {"C": 100, "sharpness": 0.5}),
    ("knn", "plain", {"k": 4}),
    ("ksvm", "plain", {"C": 10, "sharpness": 3}),
    ("knn", "plain", {"k": 63}),
)
