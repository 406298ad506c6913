"""Support vector machines: Gaussian, precomputed and linear."""

from timedlearn.svm._classifier import SVMClassifier
from timedlearn.svm._inputs import checked_rows
from timedlearn.svm._kernel import LARGEST, Expansion, finite, pieces, points_of
from timedlearn.svm._pairs import PairSolver, binary_classifier, binary_machine
from timedlearn.svm._probability import coupling

__all__ = [
    "LARGEST",
    "Expansion",
    "PairSolver",
    "SVMClassifier",
    "binary_classifier",
    "binary_machine",
    "checked_rows",
    "coupling",
    "finite",
    "pieces",
    "points_of",
]
