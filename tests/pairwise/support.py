"""Small data and base learners for the One-vs-One tests."""

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.naive_bayes import GaussianNB

from timedlearn._runtime import deadline


def blobs(n_classes=5, n_rows=200, spread=2.5):
    return make_blobs(n_rows, 4, centers=n_classes, cluster_std=spread, random_state=1)


def completed(matrix):
    """Complete a score-matrix from its upper triangle, as a batch of one."""
    upper = np.triu(matrix, 1)
    return (upper + np.tril(1 - upper.T, -1))[None]


class Counting(GaussianNB):
    """Notes the rows of each call in the class's `calls`."""

    calls = []  # noqa: RUF012

    def predict_proba(self, X):
        self.calls.append(len(X))
        return super().predict_proba(X)


class Slow(GaussianNB):
    """Spends the injected clock's time."""

    def __init__(self, fit_seconds=0.0, row_seconds=0.0, square_seconds=0.0):
        super().__init__()
        self.fit_seconds, self.row_seconds = fit_seconds, row_seconds
        self.square_seconds = square_seconds

    def fit(self, X, y):
        deadline.clock.advance(self.fit_seconds + self.square_seconds * len(y) ** 2)
        return super().fit(X, y)

    def predict_proba(self, X):
        deadline.clock.advance(self.row_seconds * len(X))
        return super().predict_proba(X)
