"""One-vs-One ensembles: nine aggregations, and Nearest Matrix Classification with its pruning."""

from timedlearn.pairwise._classifier import PairwiseClassifier
from timedlearn.pairwise._nearest import NearestMatrixClassifier

__all__ = ["NearestMatrixClassifier", "PairwiseClassifier"]
