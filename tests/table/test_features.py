"""The features that are made of columns, and their views."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from timedlearn._table import Cells, Encoding, Scaler, Schema, TokenRidge, find_giveaways
from timedlearn._table.tokens import count_words

N = 3000
PINNED = [64487, 121201]  # the buckets of "good", on which saved models depend


def fitted(X, labels=None, **options):
    cells, rows = Cells(X), np.arange(X.shape[0])
    schema, table = Schema.infer(cells).learn(cells)
    labels = rows % 2 if labels is None else labels
    return table, *Encoding.fit(schema, table, labels, rows % 5, **options)


def test_columns_that_never_vary_are_named_as_ignored():
    rare, gappy = np.arange(N) == N - 1, np.where(np.arange(N) % 2, 1, np.nan)
    frame = pd.DataFrame({"a": np.nan, "b": None, "c": "same", "d": rare, "e": gappy})
    assert fitted(frame)[1].kinds == ["ignored"] * 3 + ["number"] * 2


def test_dates_become_calendar_parts_and_intervals():
    start = pd.Series(pd.to_datetime(["1969-12-31 18:00", "2024-02-29 06:30", None]))
    table, encoding, values = fitted(
        pd.DataFrame({"start": start, "end": start + pd.Timedelta(days=3)})
    )
    np.testing.assert_allclose(values[:2, 1:5], [[11, 30, 2, 18], [1, 28, 3, 6.5]], atol=1e-6)
    np.testing.assert_allclose(values[:, -1], [3, 3, np.nan])
    np.testing.assert_array_equal(encoding.transform(table), values)
    for row in range(3):
        np.testing.assert_array_equal(encoding.transform(table.take([row])), values[[row]])


def test_texts_are_scored_as_the_counts_of_their_words_are():
    rng = np.random.default_rng(0)
    texts = [
        " ".join(rng.choice(["good", "bad", "très", "好坏", "x" * 20, "7"], n % 12))
        for n in range(200)
    ]
    table, encoding, _ = fitted(pd.DataFrame({"text": texts}))
    expected = encoding.parts[0].ridge.scores(count_words(texts))
    np.testing.assert_allclose(encoding.transform(table)[:, :1], expected, atol=1e-6)


def test_long_texts_are_cut_short_only_if_time_is():
    frame = pd.DataFrame({"text": [f"a word {n} " * 200 for n in range(40)]})
    lengths = [fitted(frame, seconds=s)[1].parts[0].longest for s in (0, 1e6, np.inf)]
    assert lengths == [200, 20_000, 20_000]


def test_many_values_become_smoothed_means_of_the_target():
    shops = np.arange(N) % 151
    labels = (np.random.default_rng(0).random(N) < shops / 151).astype(int)
    table, encoding, _ = fitted(pd.DataFrame({"shop": [f"s{n}" for n in shops]}), labels)
    learned = [np.arange(N) % 5 != fold for fold in range(5)]
    sums = [np.bincount(shops, (labels - labels.mean()) * rows) for rows in learned]
    means = np.mean(
        [s / (np.bincount(shops, rows) + 4) for s, rows in zip(sums, learned, strict=True)], 0
    )
    np.testing.assert_allclose(encoding.transform(table)[:, 0], means[shops], atol=1e-5)


def test_a_sparse_table_keeps_as_many_of_its_fullest_columns_as_there_is_room_for():
    X = sparse.csr_array(sparse.random(400, 600, density=0.05, random_state=0))
    _, encoding, values = fitted(X)
    np.testing.assert_array_equal(values[:, :600], X.toarray())
    table, encoding, values = fitted(X, most_cells=400 * 300)
    fullness = np.bincount(X.indices)
    assert len(encoding.numbers) == 300
    assert fullness[encoding.numbers].min() >= np.delete(fullness, encoding.numbers).max()
    np.testing.assert_array_equal(encoding.transform(table)[:, :300], values[:, :300])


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
def test_token_scores_are_ridge_regression_that_never_saw_the_row(per_row):
    rng = np.random.default_rng(0)
    tokens = np.argsort(rng.random((200, 15)), axis=1)[:, :per_row]
    counts = sparse.csr_array((np.ones(tokens.size), tokens.ravel(), per_row * np.arange(201)))
    labels, folds = rng.integers(2, size=200), np.arange(200) % 4 - 1
    model, scores = TokenRidge.fit(counts, labels, folds)
    rows, by_fold = model._weighed(counts).toarray(), []
    for fold in range(3):
        learned = (folds >= 0) & (folds != fold)
        ridge = Ridge(4 if per_row == 1 else 1, fit_intercept=False)
        by_fold.append(ridge.fit(rows[learned], (labels - labels.mean())[learned]).predict(rows))
        np.testing.assert_allclose(scores[folds == fold, 0], by_fold[-1][folds == fold], atol=1e-3)
    np.testing.assert_allclose(model.scores(counts)[:, 0], np.mean(by_fold, 0), atol=1e-3)
    np.testing.assert_allclose(scores[folds < 0], model.scores(counts)[folds < 0], atol=1e-6)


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
