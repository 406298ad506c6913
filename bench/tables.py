"""The tables on which trees and the chooser are measured, and LightGBM with a timer."""

import functools
import time

import numpy as np
import pandas as pd

from tests.support import shared_folder

_NUMERIC = ("covertype", "cod-rna", "ijcnn1", "connect-4", "letter")
_BUSINESS = ("adult", "bank", "electricity", "diamonds", "credit", "telco", "poker")
TWELVE = _NUMERIC + _BUSINESS


@functools.cache
def load(name):
    """Return a shuffled half of a table to learn from, and up to 20,000 other rows: X, y, X, y.

    Values are float32. A table with nominal columns is a frame in which they are categories.
    A name that is not one of the twelve is a KEEL set, or says its folder: "more/magic".
    """
    folder = "tables" if name in _NUMERIC else "business" if name in _BUSINESS else "keel"
    path = name if "/" in name else f"{folder}/{name}"
    with np.load(shared_folder() / "data" / f"{path}.npz") as file:
        X, y = file["X"].astype(np.float32), file["y"]
        nominal = np.flatnonzero(file["nominal"]) if "nominal" in file else []
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[: len(y) // 2], order[len(y) // 2 :][:20_000]
    if not len(nominal):
        return X[train], y[train], X[test], y[test]
    frame = pd.DataFrame(X, columns=[f"x{column}" for column in range(X.shape[1])])
    for column in frame.columns[nominal]:
        codes = frame[column].fillna(-1).astype(int)
        frame[column] = pd.Categorical.from_codes(codes, range(codes.max() + 1))
    X_train, X_test = (frame.iloc[rows].reset_index(drop=True) for rows in (train, test))
    return X_train, y[train], X_test, y[test]


@functools.cache
def load_marked(name):
    """Return X, y, X, y of a table whose column `test` marks the rows to score: "arena/churn"."""
    frame = pd.read_parquet(shared_folder() / "data" / f"{name}.parquet")
    X, y, is_test = frame.drop(columns=["target", "test"]), frame.target.to_numpy(), frame.test
    X_train, X_test = (X[rows].reset_index(drop=True) for rows in (~is_test, is_test))
    return X_train, y[~is_test], X_test, y[is_test]


def lightgbm_settings(n_classes, threads=2):
    """LightGBM's defaults, with a cap on the step, without which several classes can diverge."""
    common = {"num_threads": threads, "verbose": -1}
    if n_classes == 2:
        return {"objective": "binary", **common}
    return {"objective": "multiclass", "num_class": n_classes, "max_delta_step": 2, **common}


class FittedLightGBM:
    """A booster that answers as a scikit-learn classifier does."""

    def __init__(self, booster, classes, threads):
        self.booster, self.classes_, self.threads = booster, classes, threads

    def predict_proba(self, X):
        answers = self.booster.predict(X, num_threads=self.threads)
        return answers if answers.ndim == 2 else np.column_stack([1 - answers, answers])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def lightgbm_with_timer(X, y, seconds, threads=2, max_rounds=100_000):
    """Boost until `seconds` have passed, or 20 rounds bring nothing on rows that are held out.

    A tenth of the rows is held out, 5,000 at most. Building the data set counts as time.
    """
    import lightgbm

    end = time.perf_counter() + seconds

    def stop_on_time(state):
        if time.perf_counter() >= end:
            raise lightgbm.callback.EarlyStopException(
                state.iteration, state.evaluation_result_list
            )

    stop_on_time.order = 40  # after early stopping has had its say
    classes, codes = np.unique(y, return_inverse=True)
    cut = len(y) - max(1, min(len(y) // 10, 5000))
    train = lightgbm.Dataset(X[:cut], codes[:cut])
    booster = lightgbm.train(
        lightgbm_settings(len(classes), threads),
        train,
        max_rounds,
        valid_sets=[train.create_valid(X[cut:], codes[cut:])],
        callbacks=[lightgbm.early_stopping(20, verbose=False), stop_on_time],
    )
    return FittedLightGBM(booster, classes, threads)
