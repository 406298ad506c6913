"""Support vector machines: Gaussian, precomputed and linear."""

from timedlearn.classifiers._svm._classifier import SVMClassifier

__all__ = ["SVMClassifier"]
