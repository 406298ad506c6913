"""The Optimum-Path Forest and its family."""

from timedlearn.opf._clustering import OPFClustering
from timedlearn.opf._knn_graph import KNNGraphOPFClassifier
from timedlearn.opf._semi_supervised import SemiSupervisedOPFClassifier
from timedlearn.opf._supervised import OPFClassifier

__all__ = ["KNNGraphOPFClassifier", "OPFClassifier", "OPFClustering", "SemiSupervisedOPFClassifier"]
