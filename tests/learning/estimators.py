"""Data and classifiers with a scripted cost or fault, importable by a worker process."""

import os
import signal
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from timedlearn._runtime import deadline


def blobs(n=2000, classes=3, noise=0.0, seed=0):
    """Overlapping classes, so that errors remain for many iterations."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    X = rng.normal(size=(n, 4)) + 2 * np.eye(classes, 4)[y]
    return X, np.where(rng.random(n) < noise, rng.integers(classes, size=n), y)


class Centroids(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        self.rows_ = len(y)
        return self

    def predict(self, X):
        return self.classes_[((X[:, None] - self.means_) ** 2).sum(axis=2).argmin(axis=1)]


class Costly(Centroids):
    """Moves the injected clock: ``overhead + scale * (rows / 1000) ** power`` for a fit."""

    def __init__(self, overhead=0.0, scale=0.0, power=1.0, per_row=1e-7, polite=False):
        self.overhead, self.scale, self.power = overhead, scale, power
        self.per_row, self.polite = per_row, polite

    def fit(self, X, y):
        for _ in range(200):
            deadline.clock.advance(
                (self.overhead + self.scale * (len(y) / 1000) ** self.power) / 200
            )
            if self.polite:
                deadline.checkpoint()
        return super().fit(X, y)

    def predict(self, X):
        deadline.clock.advance(self.per_row * len(X))
        return super().predict(X)


class Faulty(Centroids):
    """Misbehaves from `rows` rows up, in `method`, after writing its process id to `marker`."""

    def __init__(self, fault=None, rows=0, marker=None, method="fit"):
        self.fault, self.rows, self.marker, self.method = fault, rows, marker, method

    def fit(self, X, y):
        self.pid_ = os.getpid()
        self._misbehave("fit", len(y))
        return super().fit(X, y)

    def predict(self, X):
        self._misbehave("predict", self.rows_)
        return super().predict(X)

    def _misbehave(self, method, rows):
        if method != self.method or rows < self.rows:
            return
        if self.marker:
            with Path(self.marker).open("a") as file:
                print(os.getpid(), file=file)
        if self.fault == "hang":
            sum(range(10**15))  # native, and never lets go of the GIL
        elif self.fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        elif self.fault == "exit":
            os._exit(3)
        elif self.fault == "warn":
            warnings.warn("mind the gap", FutureWarning, stacklevel=1)
        elif self.fault:
            raise self.fault("out of cheese")
