"""What the four classifiers of raw tables share: one reading, rows in any form, explanations."""

import itertools
import math
import pickle
import tracemalloc
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from timedlearn import (
    AutoClassifier,
    BoostedTreesClassifier,
    NetworkClassifier,
    RandomTreesClassifier,
    load,
    read_dataset,
    save,
)
from timedlearn._table import model as model_module
from timedlearn.io import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*gives the label away")

MAKERS = {
    "auto": lambda: AutoClassifier(time_limit=None, max_iter=3, candidates=["boost"], cv="random"),
    "boost": lambda: BoostedTreesClassifier(max_iter=30),
    "trees": lambda: RandomTreesClassifier(n_trees=10),
    "network": lambda: NetworkClassifier(max_iter=10, hidden=(16,)),
}
every_model = pytest.mark.parametrize("name", MAKERS)


def raw_table(n=400, seed=0):
    """Every kind of column, written as a file would write it."""
    rng = np.random.default_rng(seed)
    price, town, shop = (
        rng.lognormal(7, 1, n),
        rng.choice(["York", "Leeds", ""], n),
        rng.integers(130, size=n),
    )
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    mood = rng.choice(["lovely", "awful"], n)
    X = pd.DataFrame(
        {
            "ticket": [f"secret{seed}t{k}" for k in range(n)],
            "price": [f"${value:,.2f}" for value in price],
            "share": [f"{value:.1f}%" for value in rng.uniform(0, 100, n)],
            "town": town,
            "shop": [f"secret{k}" for k in shop],
            "on": days.strftime("%d/%m/%Y"),
            "at": [f"{k // 60}:{k % 60:02}" for k in rng.integers(1440, size=n)],
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
            "note": [f"secret {word} parcel number {k}" for k, word in enumerate(mood)],
        }
    )
    score = 2 * np.log(price / 1100) + (town == "York") + (mood == "awful") + shop % 2 - 1.3
    return X, np.where(score > rng.normal(size=n) / 2, "late", "fine")


def made(name):
    return MAKERS[name]().set_params(random_state=0)


@cache
def fitted(name):
    return made(name).fit(*raw_table())


@every_model
@pytest.mark.filterwarnings("error::timedlearn.io.DataWarning")
def test_a_rows_answer_is_the_same_alone_in_any_batch_and_after_loading(
    name, tmp_path, monkeypatch
):
    model, (X, y) = fitted(name), raw_table(120, seed=1)
    expected = model.predict_proba(X)
    assert model.score(X, y) > 0.7
    save(model, tmp_path / "model.npz")
    for same in (model, load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        rows = np.random.default_rng(0).permutation(len(X))[:20]
        np.testing.assert_allclose(same.predict_proba(X.iloc[rows]), expected[rows], atol=1e-9)
        for row, record in zip(rows, X.iloc[rows].to_dict("records"), strict=True):
            np.testing.assert_allclose(same.predict_proba(record)[0], expected[row], atol=1e-9)
    other = X.iloc[:, :0:-1].assign(extra=1).rename(columns={"town": "Town"})
    for form in (other, other.to_dict("records"), pl.from_pandas(other), X.to_numpy()):
        np.testing.assert_allclose(model.predict_proba(form), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(other.iloc[7]), expected[[7]], atol=1e-9)
    labels = model.predict(X)
    monkeypatch.setattr(model_module, "_PIECE_CELLS", 800)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert model.predict(X).tolist() == labels.tolist()


@every_model
@pytest.mark.filterwarnings("ignore::timedlearn.io.DataWarning")
def test_a_file_and_a_frame_of_its_cells_give_the_same_model(name, tmp_path):
    (X, y), later = raw_table(), raw_table(50, seed=1)[0]
    X.assign(label=y).to_csv(tmp_path / "a.csv", index=False)
    as_text = pd.read_csv(tmp_path / "a.csv", dtype=str).drop(columns="label")
    for same in (read_dataset(tmp_path / "a.csv")[0], as_text):
        model = made(name).fit(same, y)
        assert model.schema_.kinds == fitted(name).schema_.kinds
        np.testing.assert_allclose(
            model.predict_proba(later), fitted(name).predict_proba(later), atol=1e-9
        )


@every_model
def test_no_identifier_text_or_many_valued_category_is_saved(name, tmp_path):
    save(fitted(name), tmp_path / "model.npz")
    with zipfile.ZipFile(tmp_path / "model.npz") as archive:
        assert not any(b"secret" in archive.read(member) for member in archive.namelist())
    assert b"secret" not in pickle.dumps(fitted(name))


@every_model
def test_a_missing_column_is_named(name):
    X = raw_table(5)[0]
    records = X.to_dict("records")
    del records[3]["price"]
    for form in (X.drop(columns="price"), records[3], records, X.iloc[0].drop("price")):
        with pytest.raises(ValueError, match=r"lacks (the column )?'price'"):
            fitted(name).predict(form)


@every_model
def test_the_advice_to_pass_day_first_works(name):
    days = pd.DataFrame({"on": pd.date_range("2022-01-01", periods=365)})
    model = made(name).fit(days, days["on"].dt.month > 6)
    for cells in (["11/03/2022"], ["11/03/2022", "11/25/2022"]):
        with pytest.raises(ValueError, match=r"'on'.*'11/03/2022'.*day_first"):
            model.predict(pd.DataFrame({"on": cells}))
    for day_first, day in ((True, "2022-03-11"), (False, "2022-11-03")):
        proba = model.set_params(day_first=day_first).predict_proba({"on": "11/03/2022"})
        assert proba.tolist() == model.predict_proba({"on": day}).tolist()
    firsts = pd.DataFrame({"on": [f"01/{n % 12 + 1:02}/2022" for n in range(48)]})
    with pytest.raises(ValueError, match="day_first"):
        made(name).fit(firsts, np.arange(48) % 2)
    made(name).set_params(day_first=True).fit(firsts, np.arange(48) % 12 > 5)


@every_model
def test_new_values_are_warned_of_once(name):
    X = pd.DataFrame({"sex": ["male", "female"] * 100})
    model = made(name).fit(X, X["sex"] == "male")
    for form in ({"sex": "M"}, pd.DataFrame({"sex": ["M", "F"] * 20_000})):
        with pytest.warns(DataWarning, match="'sex'.*'M'") as caught:
            model.predict(form)
        assert len(caught) == 1


@pytest.mark.parametrize("name", ["auto", "network"])
def test_a_model_of_one_text_column_takes_texts(name):
    X, _ = raw_table()
    y = X["note"].str.contains("awful")
    texts = ["an awful parcel", "a lovely parcel"]
    for training in (X[["ticket", "note"]], X["note"], X["note"].tolist()):
        model = made(name).fit(training, y)
        for form in (texts, pd.Series(texts), np.array(texts), pl.Series(texts)):
            assert model.predict(form).tolist() == [True, False]
        assert model.predict(texts[0]).tolist() == [True]


def test_many_long_texts_are_answered_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(model_module, "_PIECE_TEXTS", 100)
    texts = [f"lovely parcel {n} " * 300 for n in range(1200)]
    X = raw_table(len(texts))[0].assign(note=pd.Series(texts, dtype=object))
    model = fitted("auto")
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(map(len, texts)) / 2


@every_model
def test_an_explanation_adds_up_and_does_not_depend_on_the_other_rows(name):
    model, X = fitted(name), raw_table(12, seed=1)[0].set_axis(list("abcdefghijkl"))
    explained, proba = model.explain(X), model.predict_proba(X)
    assert (list(explained), list(explained.index)) == ([*X, "base"], list(X.index))
    predicted = np.searchsorted(model.classes_, model.predict(X))
    np.testing.assert_allclose(explained.sum(axis=1), proba[np.arange(12), predicted], atol=1e-12)
    np.testing.assert_allclose(model.explain(X, label="late").sum(axis=1), proba[:, 1], atol=1e-12)
    np.testing.assert_allclose(model.explain(X.iloc[5].to_dict()), explained[5:6], atol=1e-9)
    assert not explained["ticket"].any()
    assert explained.iloc[:, :-1].abs().mean().idxmax() == "price"
    with pytest.raises(ValueError, match=r"'lost'.*'fine', 'late'"):
        model.explain(X, label="lost")


def exact_shapley(model, row, background):
    """The definition: each column's mean gain, over all sets of the other columns."""
    width = len(row)
    sets = list(itertools.product([False, True], repeat=width))
    mixed = np.where(np.array(sets)[:, None], row, background).reshape(-1, width)
    worth = dict(
        zip(sets, model.predict_proba(mixed)[:, 1].reshape(len(sets), -1).mean(1), strict=True)
    )
    return [
        sum(
            (worth[(*s[:j], True, *s[j + 1 :])] - worth[s]) / (width * math.comb(width - 1, sum(s)))
            for s in sets
            if not s[j]
        )
        for j in range(width)
    ]


def test_explanations_are_near_the_exact_shapley_values():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(1500, 4)), rng.integers(2, size=(1500, 2))])
    y = X[:, 0] * X[:, 1] + X[:, 2] * X[:, 4] + X[:, 5] > 0.5
    model = BoostedTreesClassifier(max_iter=60, random_state=0).fit(X, y)
    explained = model.explain(X[:20], label=True, background=X[-50:])
    exact = [exact_shapley(model, row, X[-50:]) for row in X[:20]]
    assert np.corrcoef(np.ravel(exact), explained.iloc[:, :-1].to_numpy().ravel())[0, 1] > 0.98
    np.testing.assert_allclose(explained["base"], model.predict_proba(X[-50:])[:, 1].mean())
    of_sparse = model.explain(sparse.csr_array(X[:20]), label=True, background=X[-50:])
    np.testing.assert_allclose(of_sparse, explained, atol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["string_view", "binary_view"])
def test_arrow_views_are_read_by_the_chooser(kind):
    pa = pytest.importorskip("pyarrow")
    words = ["oak", "elm"] * 1000
    X = pa.table({"tree": pa.array(words, getattr(pa, kind)())})
    for rows in (X, X.to_pandas(types_mapper=pd.ArrowDtype))[: 1 + (kind == "string_view")]:
        model = AutoClassifier(time_limit=None, candidates=["lsvm"], n_jobs=1).fit(rows, words)
        assert model.predict(rows).tolist() == words
