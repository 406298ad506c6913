"""Ready classifiers by name, among them the four of Saito et al. (2015)."""

from timedlearn.classifiers._presets import PRESETS, preset
from timedlearn.classifiers._tuned_svc import TunedSVC

__all__ = ["PRESETS", "TunedSVC", "preset"]
