"""Support vector machines: Gaussian, precomputed and linear."""

from timedlearn.svm._classifier import SVMClassifier
from timedlearn.svm._kernel import LARGEST, Expansion, finite, points_of
from timedlearn.svm._pairs import PairSolver, binary_classifier, binary_machine, is_one_gaussian
from timedlearn.svm._probability import coupling

__all__ = [
    "LARGEST",
    "Expansion",
    "PairSolver",
    "SVMClassifier",
    "binary_classifier",
    "binary_machine",
    "coupling",
    "finite",
    "is_one_gaussian",
    "points_of",
]
