"""Give it a table and a time, and get the best model."""

from timedlearn.auto._classifier import AutoClassifier

__all__ = ["AutoClassifier"]
