"""The native passes over labels and rows, against NumPy."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

from timedlearn import KNNClassifier, TimedLearner
from timedlearn._checks import check_labels, check_rows, find_non_finite
from timedlearn._task import rank_within_group


@pytest.mark.parametrize("n_classes", [1, 3, 20_000])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "i8", "f4", "f8", "U1", "U7", "O"])
def test_grouped_labels_equal_sorted_ones(dtype, n_classes):
    labels = np.random.default_rng(0).integers(n_classes, size=60_000).astype(dtype)[::-2]
    classes, codes = check_labels(labels, len(labels))
    expected = np.unique(labels, return_inverse=True)
    assert_array_equal(classes, expected[0])
    assert_array_equal(codes, expected[1])


def test_equal_labels_with_other_bytes_are_one_class():
    assert check_labels(np.array([0.0, -0.0, 1.0]), 3)[1].tolist() == [0, 0, 1]
    assert check_labels(np.array([1, 1.0, True, 2], object), 4)[1].tolist() == [0, 0, 0, 1]
    texts = np.array(["é", "\ud800", "".join("é"), np.str_("é"), "", "\ud800"], object)
    assert check_labels(texts, 6)[1].tolist() == [1, 2, 1, 1, 0, 2]


@pytest.mark.parametrize("shape", [(40, 3), (2, 40_000), (400_000, 3)])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.fliplr])
def test_the_first_flaw_is_found_in_any_layout(layout, dtype, shape):
    X = layout(np.full(shape, np.finfo(dtype).max, dtype))
    assert find_non_finite(X) is None
    X[-1, -1] = -np.inf
    assert find_non_finite(X)[1].endswith(f"infinity at row {shape[0] - 1}, column {shape[1] - 1}.")
    X[0, 2] = X[1, 0] = np.nan
    assert find_non_finite(X) == (0, "X contains NaN at row 0, column 2.")
    assert find_non_finite(X, among=np.array([1]))[0] == 1


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_decimals_and_flags_are_numbers(make):
    frame = make(
        {
            "moment": [datetime.datetime(1970, 1, 1, 0, 1), datetime.datetime(1970, 1, 2)],
            "wait": [datetime.timedelta(seconds=1.5), datetime.timedelta(hours=1)],
            "price": [Decimal("1.25"), Decimal("2.50")],
            "flag": [True, False],
        }
    )
    rows = check_rows(BaseEstimator(), frame, reset=True)
    assert rows.tolist() == [[60, 1.5, 1.25, 1], [86_400, 3600, 2.5, 0]]
    assert TimedLearner(time_limit=None).fit(frame, [0, 1]).predict(frame).tolist() == [0, 1]


@pytest.mark.parametrize("model", [KNNClassifier(1), TimedLearner(time_limit=None)])
@pytest.mark.parametrize(
    "wrap", [lambda y: pd.cut(y, 3), lambda y: pd.Series(pd.cut(y, 3)), lambda y: y.astype(object)]
)
def test_intervals_and_objects_are_labels(model, wrap):
    X = np.arange(30.0)[:, None]
    y = wrap(np.arange(30) // 10)
    assert model.fit(X, y).score(X, y) == 1


def test_rank_within_group():
    codes = np.random.default_rng(0).integers(300, size=1000)
    expected = [np.count_nonzero(codes[:row] == code) for row, code in enumerate(codes)]
    assert rank_within_group(codes).tolist() == expected
