"""Ready classifiers by name, among them the four of Saito et al. (2015)."""

from timedlearn.classifiers._presets import PRESETS, preset

__all__ = ["PRESETS", "preset"]
