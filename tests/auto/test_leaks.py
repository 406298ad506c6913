"""What leaves the process holds no row of the table: its bytes are searched for planted cells."""

import base64
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.dummy import DummyClassifier

from tests.auto.tables import quick
from timedlearn import load, save
from timedlearn.cli import main

N_ROWS = 600


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    size, depth, shop = *rng.normal(size=(2, N_ROWS)), rng.integers(120, size=N_ROWS)
    X = pd.DataFrame(
        {
            "email": [f"secret{n}@example.org" for n in rng.permutation(N_ROWS)],
            "note": [
                f"said secret{n} about the {'bill' if s > 0 else 'line'}"
                for n, s in enumerate(size)
            ],
            "shop": [f"secretshop{n}" for n in shop],
            "doctor": rng.choice(["secretA", "secretB"], N_ROWS),
            "country": "secretland",
            "plan": rng.choice(["basic", "plus"], N_ROWS),
            "size": size,
            "depth": depth,
        }
    )
    return X, np.where(size * depth + (shop % 2) + rng.normal(0, 0.3, N_ROWS) > 0.5, "yes", "no")


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def leaks(content, X):
    """Count the planted words, and the numbers in either width, that are among the bytes."""
    words = ("secret".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-32-le"))
    cells = X[["size", "depth"]].to_numpy().ravel()
    found = {"words": sum(map(content.count, words))}
    for dtype in ("f4", "f8"):
        size = np.dtype(dtype).itemsize
        windows = [
            np.frombuffer(content, f"u{size}", (len(content) - n) // size, n) for n in range(size)
        ]
        found[dtype] = int(
            np.isin(cells.astype(dtype).view(f"u{size}"), np.concatenate(windows)).sum()
        )
    return found


def is_clean(found):
    """Among the many float32 weights, a few equal a cell by chance."""
    return found["words"] == found["f8"] == 0 and found["f4"] < 10


def arrays_in(content):
    """Unpickle, and return every array that was in the pickle."""
    arrays = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            arrays.extend([value] if isinstance(value, np.ndarray) else [])

    Collector(type("Sink", (), {"write": len})).dump(pickle.loads(content))
    return arrays


@pytest.mark.slow
def test_files_pickles_and_reports_hold_no_cell(table, tmp_path):
    X, y = table
    model = quick(candidates=None, max_iter=8, columns={"doctor": "ignored"}).fit(X, y)
    assert model.columns_["note"] == "text"
    save(model, tmp_path / "model.npz")
    load(tmp_path / "model.npz").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_bytes()
    pictures = b"".join(map(base64.b64decode, re.findall(rb'base64,([^"]*)', page)))
    for content in (unzipped(tmp_path / "model.npz"), pickle.dumps(model), page + pictures):
        assert is_clean(leaks(content, X))
    # Nor is anything kept for each row, such as scaled cells, labels or answers.
    assert not [each.shape for each in arrays_in(pickle.dumps(model)) if N_ROWS in each.shape]
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)


def test_the_search_finds_the_rows_of_a_warm_start(table):
    X, y = table
    content = pickle.dumps(quick(max_iter=1, warm_start=True).fit(X, y))
    assert leaks(content, X)["f8"] == 2 * N_ROWS
    assert [each for each in arrays_in(content) if N_ROWS in each.shape]


def test_the_commands_model_holds_no_cell(table, tmp_path):
    X, y = table
    X.assign(label=y).to_csv(tmp_path / "table.csv", index=False)
    options = "-t none --candidates lsvm --column doctor=ignored --quiet -o".split()  # noqa: SIM905
    assert main(["auto", str(tmp_path / "table.csv"), *options, str(tmp_path / "model.npz")]) == 0
    assert is_clean(leaks(unzipped(tmp_path / "model.npz"), X))


def test_models_that_are_their_rows_join_only_when_asked(monkeypatch):
    portfolio = ("lsvm", "plain", {"C": 1}), ("knn", "plain", {"k": 15})
    monkeypatch.setattr("timedlearn.auto._candidates.PORTFOLIO", portfolio)
    X, y = make_moons(400, noise=0.2, random_state=0)
    default, *asked = (
        quick(**{"candidates": None} | parameters).fit(X, y).leaderboard_.set_index("candidate")
        for parameters in ({}, {"keep_rows": True}, {"candidates": ["lsvm", "knn"]})
    )
    assert default.score["knn"] > default.score["lsvm"]
    assert default.weight["knn"] == 0
    assert "keep_rows=True" in default.note["knn"]
    assert all(board.weight["knn"] > 0.5 and not board.note["knn"] for board in asked)


@pytest.mark.filterwarnings("ignore")
def test_the_baseline_keeps_no_category(tmp_path):
    class Failing(DummyClassifier):
        def fit(self, X, y):
            raise MemoryError

    X = pd.DataFrame({"town": ["Zanzibar", "Timbuktu"] * 40})
    model = quick(candidates=[Failing()]).fit(X, [0, 0, 1, 1] * 20).set_params(candidates=None)
    save(model, tmp_path / "model.npz")
    assert len(load(tmp_path / "model.npz").predict(X)) == 80
    with zipfile.ZipFile(tmp_path / "model.npz") as archive:
        assert b"Zanzibar" not in archive.read("manifest.json") + pickle.dumps(model)
