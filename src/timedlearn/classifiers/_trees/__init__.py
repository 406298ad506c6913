"""Boosted and random trees, on one binned table and in one tree format.

The estimators are public. The rest is for callers, such as the chooser, that share a table among
learners and give each a slice of time.
"""

from timedlearn.classifiers._trees.boosting import Boosting
from timedlearn.classifiers._trees.estimators import BoostedTreesClassifier, RandomTreesClassifier
from timedlearn.classifiers._trees.forest import RandomTrees
from timedlearn.classifiers._trees.model import TreeModel
from timedlearn.classifiers._trees.order import spread_order
from timedlearn.classifiers._trees.table import BinnedRows, TreeTable

__all__ = [
    "BinnedRows",
    "BoostedTreesClassifier",
    "Boosting",
    "RandomTrees",
    "RandomTreesClassifier",
    "TreeModel",
    "TreeTable",
    "spread_order",
]
