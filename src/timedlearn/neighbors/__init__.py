"""The search engine without labels: neighbours, spanning trees and clustering."""

from timedlearn.neighbors._clustering import OPFClustering
from timedlearn.neighbors._neighbors import Neighbors
from timedlearn.neighbors._spanning_tree import spanning_tree

__all__ = ["Neighbors", "OPFClustering", "spanning_tree"]
