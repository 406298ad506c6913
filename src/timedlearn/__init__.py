"""The best classifier you can have by a deadline.

Names load on first use, so importing the package costs nothing that a program does not need.
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from timedlearn._runtime import Deadline as Deadline
    from timedlearn._runtime import DeadlineExceeded as DeadlineExceeded
    from timedlearn._runtime import runtime_info as runtime_info
    from timedlearn.auto import AutoClassifier as AutoClassifier
    from timedlearn.auto._labeling import Labeler as Labeler
    from timedlearn.comparison import compare as compare
    from timedlearn.io import load as load
    from timedlearn.io import read_dataset as read_dataset
    from timedlearn.io import save as save
    from timedlearn.learning import TimedLearner as TimedLearner
    from timedlearn.neighbors import KNNClassifier as KNNClassifier
    from timedlearn.neighbors import Neighbors as Neighbors
    from timedlearn.neighbors import spanning_tree as spanning_tree
    from timedlearn.network import NetworkClassifier as NetworkClassifier
    from timedlearn.opf import KNNGraphOPFClassifier as KNNGraphOPFClassifier
    from timedlearn.opf import OPFClassifier as OPFClassifier
    from timedlearn.opf import OPFClustering as OPFClustering
    from timedlearn.opf import SemiSupervisedOPFClassifier as SemiSupervisedOPFClassifier
    from timedlearn.pairwise import NearestMatrixClassifier as NearestMatrixClassifier
    from timedlearn.pairwise import PairwiseClassifier as PairwiseClassifier
    from timedlearn.segmentation import Segmenter as Segmenter
    from timedlearn.svm import SVMClassifier as SVMClassifier
    from timedlearn.trees import BoostedTreesClassifier as BoostedTreesClassifier
    from timedlearn.trees import RandomTreesClassifier as RandomTreesClassifier

__version__ = "0.2.0"

_HOMES = {
    "AutoClassifier": "auto",
    "BoostedTreesClassifier": "trees",
    "Deadline": "_runtime",
    "DeadlineExceeded": "_runtime",
    "KNNClassifier": "neighbors",
    "KNNGraphOPFClassifier": "opf",
    "Labeler": "auto._labeling",
    "NearestMatrixClassifier": "pairwise",
    "Neighbors": "neighbors",
    "NetworkClassifier": "network",
    "OPFClassifier": "opf",
    "OPFClustering": "opf",
    "PairwiseClassifier": "pairwise",
    "RandomTreesClassifier": "trees",
    "SVMClassifier": "svm",
    "Segmenter": "segmentation",
    "SemiSupervisedOPFClassifier": "opf",
    "TimedLearner": "learning",
    "compare": "comparison",
    "load": "io",
    "read_dataset": "io",
    "runtime_info": "_runtime",
    "save": "io",
    "spanning_tree": "neighbors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'timedlearn' has no attribute {name!r}")
    was_collecting = gc.isenabled()
    gc.disable()  # importing scikit-learn makes no garbage, and looking for some takes 0.15 s
    try:
        value = globals()[name] = getattr(import_module(f"timedlearn.{_HOMES[name]}"), name)
    finally:
        if was_collecting:
            gc.enable()
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
