"""One-vs-One ensembles: nine aggregations, and Nearest Matrix Classification with its pruning."""

from timedlearn.pairwise._classifier import PairwiseClassifier
from timedlearn.pairwise._nearest import NearestMatrixClassifier
from timedlearn.pairwise._svm import PairSVC

__all__ = ["NearestMatrixClassifier", "PairSVC", "PairwiseClassifier"]
