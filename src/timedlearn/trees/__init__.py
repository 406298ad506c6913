"""Boosted and random trees, on one binned table and in one tree format.

The estimators are public. The rest is for callers, such as the chooser, that share a table among
learners and give each a slice of time.
"""

from timedlearn.trees._boosting import Boosting
from timedlearn.trees._bytes import ByteTrees, grow_on_bytes
from timedlearn.trees._estimators import BoostedTreesClassifier, RandomTreesClassifier
from timedlearn.trees._forest import RandomTrees
from timedlearn.trees._model import TreeModel
from timedlearn.trees._nodes import Nodes
from timedlearn.trees._storage import TreeArrays
from timedlearn.trees._table import BinnedRows, TreeTable

__all__ = [
    "BinnedRows",
    "BoostedTreesClassifier",
    "Boosting",
    "ByteTrees",
    "Nodes",
    "RandomTrees",
    "RandomTreesClassifier",
    "TreeArrays",
    "TreeModel",
    "TreeTable",
    "grow_on_bytes",
]
