"""Data, estimators and made-up outcomes for the comparison tests. Workers import this too."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_blobs
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer

from timedlearn import OPFClassifier, PairwiseClassifier
from timedlearn.comparison import Comparison, compare
from timedlearn.comparison._records import DataSet, Plan, Record, pack_rows

#: So long that every trial ends by converging, and its outcome does not depend on the clock.
AMPLE = 600.0


def blobs(n_rows=120):
    return make_blobs(n_rows, 3, centers=3, cluster_std=4, random_state=0)


def run(estimators=("opf", "knn"), data=None, **settings):
    defaults = {"time_limits": AMPLE, "n_repeats": 2, "random_state": 0, "progress": False}
    return compare(estimators, *(data or blobs()), **defaults | settings)


def outcomes(comparison):
    """What must be equal however a comparison was run, and whatever kind its scorer is of."""
    others = ["elapsed", "waited", "predict_time", "machine", "baseline"]
    return comparison.trials.drop(columns=others).to_dict("records")


class Hooked(ClassifierMixin, BaseEstimator):
    """Naive Bayes, which first calls ``hook(self, X, y)``."""

    def __init__(self, hook=None, n_jobs=None):
        self.hook = hook
        self.n_jobs = n_jobs

    def fit(self, X, y):
        self.hook(self, X, y)
        self.model_ = GaussianNB(var_smoothing=0.1).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(X)


def crash(*_):
    os._exit(1)


class Accuracy:
    """A scorer that leaves a mark in `folder` for each call: its process, start and end.

    The first call to find `die_after` marks ends its own process instead.
    """

    def __init__(self, folder, die_after=None, pause=0.0):
        self.folder, self.die_after, self.pause = Path(folder), die_after, pause

    def __call__(self, model, X, y):
        start = time.monotonic_ns()
        if self.die_after is not None and len(self.marks()) >= self.die_after:
            try:
                (self.folder / "died").touch(exist_ok=False)
                crash()
            except FileExistsError:
                pass
        time.sleep(self.pause)
        (self.folder / f"mark-{os.getpid()}-{start}-{time.monotonic_ns()}").touch()
        return model.score(X, y)

    def marks(self):
        return [tuple(map(int, path.name.split("-")[1:])) for path in self.folder.glob("mark-*")]


def made_up(scores, names=None, late=()):
    """A comparison at 1 s with these scores, a row a repeat; NaN is a failed trial."""
    scores = np.asarray(scores, float)
    names = names or list("abcdefgh"[: scores.shape[1]])
    settings = (len(scores), "accuracy", 0, 1, None, None, {})
    datasets = {"": DataSet("", 16, 2, ["x", "y"])}
    plan = Plan(datasets, dict.fromkeys(names), [], ["errors"], [1.0], *settings)
    records = []
    for (repeat, column), score in np.ndenumerate(scores):
        record = Record(names[column], "errors", 1.0, repeat, "", message="it broke")
        if not np.isnan(score):
            record.status = "late" if (repeat, column) in late else "ok"
            record.score, record.elapsed, record.n_train, record.message = score, 1.0, 2, ""
            record.support = pack_rows(np.array([repeat % 8, 8 + column]), 16)
        records.append(record)
    return Comparison(plan, records)


def run_with_functions(path):
    """The call that began version-1/functions.jsonl: never change it."""
    calls, power = 0, 2

    def score(model, X, y):
        nonlocal calls
        calls += 1
        return model.score(X, y) ** power

    X = np.arange(48.0).reshape(16, 3) % 7
    return run(
        {"opf": "opf", "pairs": PairwiseClassifier(OPFClassifier(), aggregation="vote")},
        (pd.DataFrame(X, columns=list("abc")), np.arange(16) % 2),
        scoring=score,
        preprocessor=FunctionTransformer(lambda X: X * power + 1),
        results_file=path,
    )


def run_on_two_sets(path, estimators, time_limits):
    """The call that wrote the files of version-2/: never change it."""
    steps = np.arange(60)
    X = np.column_stack([steps * 7 % 11, steps * 5 % 13, steps % 3 * 4.5 + steps % 7])
    frame = pd.DataFrame({"size": X[:, 2], "colour": np.array(["red", "blue"])[steps % 2]})
    data = {"numbers": (X, steps % 3), "mixed": (frame, np.where(steps % 3, "no", "yes"))}
    return run(estimators, (data, None), time_limits=time_limits, results_file=path)
