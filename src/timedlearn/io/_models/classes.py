"""The classes that a file may name. Loading builds no others.

Each has ``_export()``, which returns its state as a dict of values that can be stored. An estimator
is built from its parameters and then given ``_restore(state)``. Any other class is built by its
class method ``_from_state(state)``. Both check the state before any of it can reach native code.
"""

from importlib import import_module
from typing import Any

#: The name of each class in a file, which never changes, and a module that has it today.
_CLASSES = {
    "AutoClassifier": "timedlearn",
    "BoostedTreesClassifier": "timedlearn",
    "KNNClassifier": "timedlearn",
    "KNNGraphOPFClassifier": "timedlearn",
    "Labeler": "timedlearn",
    "NearestMatrixClassifier": "timedlearn",
    "Neighbors": "timedlearn",
    "NetworkClassifier": "timedlearn",
    "OPFClassifier": "timedlearn",
    "OPFClustering": "timedlearn",
    "PairSVC": "timedlearn.pairwise",
    "PairwiseClassifier": "timedlearn",
    "RandomTreesClassifier": "timedlearn",
    "SVMClassifier": "timedlearn",
    "SchemaRecorder": "timedlearn._table",
    "Segmenter": "timedlearn",
    "SemiSupervisedOPFClassifier": "timedlearn",
    "TableEncoder": "timedlearn.io",
    "TimedLearner": "timedlearn",
}


def class_named(name: str) -> Any:
    if name not in _CLASSES:
        raise ValueError(f"It holds a {name}, which this timedlearn does not know. Upgrade it.")
    return getattr(import_module(_CLASSES[name]), name)


def is_ours(value: Any) -> bool:
    """A subclass is not: the file could not name it."""
    kind = type(value)
    return kind.__name__ in _CLASSES and kind is class_named(kind.__name__)
