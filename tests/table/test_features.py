"""Typing a raw table's columns, and their views."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from timedlearn._table.giveaways import find_giveaways
from timedlearn._table.old.encodings import Sample
from timedlearn._table.old.features import Features
from timedlearn._table.old.frame import Columns
from timedlearn._table.old.kinds import read_kinds
from timedlearn._table.ridge import TokenRidge
from timedlearn._table.scaled import Scaler
from timedlearn._table.tokens import count_words
from timedlearn.io import DataWarning

N = 3000
RNG = np.random.default_rng(0)
SHUFFLED = RNG.permutation(N)
PINNED = [64487, 121201]  # the buckets of "good", on which saved models depend


def fitted(frame):
    rows = np.arange(len(frame))
    return Features.fit(frame, read_kinds(Columns(frame), {}), Sample(rows, rows % 2, rows % 5))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("a", np.arange(N), "ignored"),
        ("a", 1e6 - 250.0 * np.arange(N), "ignored"),
        ("a", RNG.permutation(2 * N)[:N], "ignored"),  # a counter after a random split
        ("customerID", RNG.choice(10**9, N, replace=False), "ignored"),
        ("paid", RNG.choice(10**9, N, replace=False), "number"),
        ("income", np.sort(RNG.choice(10**9, N, replace=False)), "number"),
        ("store_id", SHUFFLED // 3, "number"),
        ("a", [f"{n:08x}" for n in SHUFFLED * 977], "ignored"),
        ("a", pd.Categorical([f"u{n}@example.org" for n in SHUFFLED]), "ignored"),
        ("a", pd.Categorical(SHUFFLED % 40), "category"),
        ("a", [f"shop{n // 3}" for n in SHUFFLED], "category"),
        ("a", [f"0{n // 9}" for n in SHUFFLED], "category"),
        ("a", [f"very good indeed {n % 4}" for n in SHUFFLED], "category"),
        ("a", [f"{n / 8}" if n % 50 else "n/a" for n in SHUFFLED], "number"),
        ("a", [f"call back in {n} days" for n in SHUFFLED], "text"),
        ("a", [f"请在{n}天后回电" for n in SHUFFLED], "text"),
        ("a", [f"March {n % 28 + 1}, 2021" if n % 50 else "unknown" for n in SHUFFLED], "date"),
        ("a", pd.date_range("2020-01-01", periods=N, tz="Asia/Tokyo"), "date"),
        ("a", np.full(N, np.nan), "ignored"),
        ("a", [None] * N, "ignored"),
        ("a", np.where(np.arange(N) == N - 1, 1, 0), "number"),
        ("a", np.where(SHUFFLED % 2, 1, np.nan), "number"),
    ],
)
def test_kinds(name, cells, kind):
    frame = pd.DataFrame({name: cells, "other": SHUFFLED / 7})
    features, values = fitted(frame)
    assert features.kinds == [kind, "number"]
    plain = np.delete(np.arange(values.shape[1]), features.learned())
    np.testing.assert_array_equal(features.transform(frame)[:, plain], values[:, plain])


def test_a_counter_that_is_the_only_column_is_kept():
    assert fitted(np.arange(100)[:, None])[0].kinds == ["number"]


def test_dates_become_calendar_parts_and_intervals_in_any_spelling():
    start = pd.Series(pd.to_datetime(["1969-12-31 18:00", "2024-02-29 06:30", None]))
    frame = pd.DataFrame({"start": start, "end": start + pd.Timedelta(days=3)})
    features, values = fitted(frame)
    np.testing.assert_allclose(values[:2, 1:5], [[11, 30, 2, 18], [1, 28, 3, 6.5]], atol=1e-6)
    np.testing.assert_allclose(values[:, -1], [3, 3, np.nan])
    spelled = frame.apply(lambda column: column.dt.strftime("%Y-%m-%d %H:%M"))
    np.testing.assert_allclose(features.transform(spelled), values)


def test_the_order_of_day_and_month_is_kept_from_training_or_else_warned_of():
    features, _ = fitted(pd.DataFrame({"on": ["01/31/2024", "02/01/2024"]}))
    assert features.transform(pd.DataFrame({"on": ["03/04/2024"]}))[0, 1:3].tolist() == [2, 3]
    with pytest.warns(DataWarning, match="was read with the day first"):
        fitted(pd.DataFrame({"on": ["01/02/2024", "01/03/2024"]}))


def test_words_are_counted_whatever_their_case_length_and_neighbours():
    texts = [
        "Good, GOOD!",
        "",
        "good",
        "internationalisation",
        "internationalization",
        "好坏",
        "坏",
    ]
    counts = count_words(texts)
    words = [
        counts.indices[a:b:2].tolist()
        for a, b in zip(counts.indptr, counts.indptr[1:], strict=False)
    ]
    assert words[0] == 2 * words[2]
    assert list(map(len, words)) == [2, 0, 1, 1, 1, 2, 1]
    assert words[3] != words[4]
    assert words[5][1:] == words[6]
    assert count_words(["good"]).indices.tolist() == counts[[2]].indices.tolist() == PINNED
    assert (count_words(["not good"]) != count_words(["good not"])).nnz == 4


@pytest.mark.parametrize("per_row", [1, 4])
def test_evidence_is_ridge_regression_that_never_saw_the_row(per_row):
    rng = np.random.default_rng(0)
    tokens = np.argsort(rng.random((200, 15)), axis=1)[:, :per_row]
    counts = sparse.csr_array((np.ones(tokens.size), tokens.ravel(), per_row * np.arange(201)))
    labels, folds = rng.integers(2, size=200), np.arange(200) % 4 - 1
    evidence, scores = TokenRidge.fit(counts, labels, folds)
    rows, by_fold = evidence._weighed(counts).toarray(), []
    for fold in range(3):
        learned = (folds >= 0) & (folds != fold)
        ridge = Ridge(4 if per_row == 1 else 1, fit_intercept=False)
        by_fold.append(ridge.fit(rows[learned], (labels - labels.mean())[learned]).predict(rows))
        np.testing.assert_allclose(scores[folds == fold, 0], by_fold[-1][folds == fold], atol=1e-3)
    np.testing.assert_allclose(evidence.scores(counts)[:, 0], np.mean(by_fold, 0), atol=1e-3)
    np.testing.assert_allclose(scores[folds < 0], evidence.scores(counts)[folds < 0], atol=1e-6)


def test_the_scaled_view_is_finite_and_unswayed_by_units_and_outliers():
    rng = np.random.default_rng(0)
    base, codes = rng.normal(size=500), rng.integers(3, size=500)
    values = np.column_stack([base, 1e-200 * base, 1e9 + base, base, codes, codes + 7.0])
    values[:3, 3], values[0, 4] = [1e300, -np.inf, np.nan], np.nan
    scaler = Scaler.fit(values, np.array([0, 0, 0, 0, 3, 0]))
    scaled = scaler.transform(values)
    assert np.abs(scaled).max() <= 5.001
    np.testing.assert_allclose(scaled[3:, 1:4], np.tile(scaled[3:, :1], 3), atol=0.06)
    assert (scaler.plain_width, scaler.width) == (5 + 1 + 4, 13)
    assert scaled[:4, 5].tolist() == [0, 0, 1, 0]
    np.testing.assert_array_equal(scaled[1:, 6:9], np.eye(3)[codes[1:]])
    np.testing.assert_array_equal(scaled[:, 10:], np.eye(3)[codes])


def test_giveaways_are_told_from_columns_that_are_merely_good():
    rng = np.random.default_rng(0)
    labels = (rng.random(N) < 0.05).astype(int)
    noise, code = rng.normal(size=N), 2 * rng.integers(10, size=N) + labels
    columns = [labels, labels + 0.01 * noise, code, labels + 0.3 * noise, noise, np.zeros(N)]
    assert find_giveaways(np.column_stack(columns), labels) == [0, 1, 2]
