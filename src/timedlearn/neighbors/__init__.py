"""Exact search: the index, neighbours, spanning trees and k-NN."""

from timedlearn.neighbors._base import IndexedEstimator
from timedlearn.neighbors._classifier import IndexedClassifier
from timedlearn.neighbors._index import Index, Paths
from timedlearn.neighbors._knn import KNNClassifier, candidate_ks
from timedlearn.neighbors._memory import mapped_empty
from timedlearn.neighbors._metrics import METRICS, check_range
from timedlearn.neighbors._native import _forest as forest
from timedlearn.neighbors._neighbors import Neighbors
from timedlearn.neighbors._precomputed import PrecomputedIndex, PrecomputedPaths
from timedlearn.neighbors._spanning import Rooted, spanning_edges
from timedlearn.neighbors._spanning_tree import spanning_tree

__all__ = [
    "METRICS",
    "Index",
    "IndexedClassifier",
    "IndexedEstimator",
    "KNNClassifier",
    "Neighbors",
    "Paths",
    "PrecomputedIndex",
    "PrecomputedPaths",
    "Rooted",
    "candidate_ks",
    "check_range",
    "forest",
    "mapped_empty",
    "spanning_edges",
    "spanning_tree",
]
