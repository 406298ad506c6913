"""Neural networks that improve with time, and a kernel model that holds no rows."""

from timedlearn.network._classifier import NetworkClassifier
from timedlearn.network._inputs import Inputs
from timedlearn.network._kernel import KernelLearner, KernelSettings
from timedlearn.network._learner import NetworkLearner, NetworkSettings
from timedlearn.network._model import Network, as_features

__all__ = [
    "Inputs",
    "KernelLearner",
    "KernelSettings",
    "Network",
    "NetworkClassifier",
    "NetworkLearner",
    "NetworkSettings",
    "as_features",
]
