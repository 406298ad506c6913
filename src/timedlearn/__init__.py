"""The best classifier you can have by a deadline.

Names load on first use, so importing the package costs nothing that a program does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from timedlearn._engine.deadline import Deadline as Deadline
    from timedlearn._engine.deadline import DeadlineExceeded as DeadlineExceeded
    from timedlearn._engine.threads import runtime_info as runtime_info
    from timedlearn.choosing import AutoClassifier as AutoClassifier
    from timedlearn.classifiers import KNNClassifier as KNNClassifier
    from timedlearn.classifiers import OPFClassifier as OPFClassifier
    from timedlearn.classifiers._knn_graph import KNNGraphOPFClassifier as KNNGraphOPFClassifier
    from timedlearn.classifiers._semi_supervised import (
        SemiSupervisedOPFClassifier as SemiSupervisedOPFClassifier,
    )
    from timedlearn.classifiers._svm import SVMClassifier as SVMClassifier
    from timedlearn.classifiers._trees import BoostedTreesClassifier as BoostedTreesClassifier
    from timedlearn.classifiers._trees import RandomTreesClassifier as RandomTreesClassifier
    from timedlearn.comparison import compare as compare
    from timedlearn.io import load as load
    from timedlearn.io import read_dataset as read_dataset
    from timedlearn.io import save as save
    from timedlearn.learning import TimedLearner as TimedLearner
    from timedlearn.neighbors import Neighbors as Neighbors
    from timedlearn.neighbors import spanning_tree as spanning_tree
    from timedlearn.neighbors._clustering import OPFClustering as OPFClustering
    from timedlearn.pairwise import NearestMatrixClassifier as NearestMatrixClassifier
    from timedlearn.pairwise import PairwiseClassifier as PairwiseClassifier
    from timedlearn.segmentation import Segmenter as Segmenter

__version__ = "0.1.0"

_HOMES = {
    "AutoClassifier": "choosing",
    "BoostedTreesClassifier": "classifiers._trees",
    "Deadline": "_engine.deadline",
    "DeadlineExceeded": "_engine.deadline",
    "KNNGraphOPFClassifier": "classifiers._knn_graph",
    "Neighbors": "neighbors",
    "OPFClustering": "neighbors._clustering",
    "RandomTreesClassifier": "classifiers._trees",
    "SVMClassifier": "classifiers._svm",
    "SemiSupervisedOPFClassifier": "classifiers._semi_supervised",
    "spanning_tree": "neighbors",
    "KNNClassifier": "classifiers",
    "NearestMatrixClassifier": "pairwise",
    "OPFClassifier": "classifiers",
    "PairwiseClassifier": "pairwise",
    "Segmenter": "segmentation",
    "TimedLearner": "learning",
    "compare": "comparison",
    "load": "io",
    "read_dataset": "io",
    "runtime_info": "_engine.threads",
    "save": "io",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'timedlearn' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"timedlearn.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
