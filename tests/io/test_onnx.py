"""`save_onnx`, against onnxruntime."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from timedlearn import (
    AutoClassifier,
    BoostedTreesClassifier,
    KNNClassifier,
    NetworkClassifier,
    RandomTreesClassifier,
)
from timedlearn._table import Calendar, spell
from timedlearn._task import Rule
from timedlearn.auto import Crosses, Member, Model, Pairs
from timedlearn.io import DataWarning, save_onnx
from timedlearn.io._onnx import features, graph
from timedlearn.network import Inputs, KernelLearner, KernelSettings, Network, NetworkLearner
from timedlearn.trees import Boosting, TreeTable

runtime = pytest.importorskip("onnxruntime")

MODELS = {
    "boost": lambda: BoostedTreesClassifier(max_iter=25, early_stopping=False, random_state=0),
    "forest": lambda: RandomTreesClassifier(n_trees=4, random_state=0),
    "network": lambda: NetworkClassifier(max_iter=4, hidden=(20, 9), random_state=0),
    "auto": lambda: AutoClassifier(time_limit=None, max_iter=4, random_state=0),
}


def orders(n_rows=900, n_classes=2, seed=0):
    """Every kind of column, each with gaps, and a label that needs them all."""
    rng = np.random.default_rng(seed)
    shop, town, colour = (rng.integers(0, size, n_rows) for size in (130, 40, 3))
    price, cost = rng.lognormal(0, 1, (2, n_rows))
    days, delay, flag = (
        rng.integers(0, 900, n_rows),
        rng.random(n_rows),
        rng.integers(0, 7, n_rows),
    )
    ordered = pd.Timestamp("2019-11-20") + pd.to_timedelta(days, "D")
    table = pd.DataFrame(
        {
            "price": price,
            "_cost": cost,
            "stars": rng.integers(1, 6, n_rows).astype(float),
            "shop": [f"shop {code}" for code in shop],
            "town": [f"Tromsø {code}" for code in town],
            "colour": np.array(["red", "green", "blue"])[colour],
            "ordered": ordered,
            "sent": ordered + pd.to_timedelta((delay * 9e5).round(), "s"),
        }
    )
    table = table.mask(rng.random(table.shape) < 0.04)
    flags = pd.DataFrame({f"flag {n}": (flag == n) * (n - 2.5) for n in range(6)})
    worth = (
        np.log(price / cost)
        + shop % 2
        + (town + colour) % 3
        + delay
        + days % 7 / 3
        + 3 * (flag < 3)
    )
    return pd.concat([table, flags], axis=1), pd.qcut(worth, n_classes, labels=False)


def later_orders():
    table = orders(300, seed=1)[0]
    table.loc[:9, ["shop", "town", "colour"]] = "never seen"
    table.loc[10:14, "price"] = table.loc[13:17, "_cost"] = [0, -1, 1e30, -1e300, np.inf]
    table.loc[20:21, "stars"] = [2.5, 9]
    table.loc[22] = None
    return table


def session_of(model):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # its helpers spin, which slows the tests beside it
    return runtime.InferenceSession(model, options)


def feed(session, table):
    def values(column, kind):
        if column.dtype.kind == "M":
            return ((column - pd.Timestamp(0)) / pd.Timedelta(1, "s")).to_numpy(float)
        if kind == "tensor(string)":
            return np.array(["" if pd.isna(cell) else spell(cell) for cell in column], object)
        return column.to_numpy(float)

    return {each.name: values(table[each.name], each.type) for each in session.get_inputs()}


def assert_same_answers(model, path, table, X=None):
    save_onnx(model, path, X)
    session = session_of(path)
    labels, proba = session.run(["label", "probabilities"], feed(session, table))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        assert_allclose(proba, model.predict_proba(table), atol=1e-4, rtol=0)
        assert np.mean(labels == model.predict(table)) > 0.99  # but for ties
    assert_allclose(session.run(None, feed(session, table[:1]))[1], proba[:1], atol=1e-6)
    return session


@pytest.mark.parametrize("n_classes", [2, 11])
@pytest.mark.parametrize("kind", MODELS)
def test_onnxruntime_gives_the_models_answers(kind, n_classes, tmp_path):
    X, y = orders(n_classes=n_classes)
    model = MODELS[kind]().fit(X, np.char.add("class ", y.astype(str)) if n_classes == 2 else y * 3)
    session = assert_same_answers(model, tmp_path / "model.onnx", later_orders(), X)
    assert [each.name for each in session.get_inputs()] == list(X)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [*model.classes_]
    if kind == "boost":
        assert model.trees_.nodes().bundles


def test_a_pipeline_of_one_step_is_its_model(tmp_path):
    X, y = orders(300)
    model = make_pipeline(MODELS["forest"]()).fit(X, y)
    assert_same_answers(model, tmp_path / "model.onnx", later_orders(), X)
    with pytest.raises(TypeError, match="Pipeline"):
        save_onnx(make_pipeline("passthrough", model[0]), tmp_path / "model.onnx", X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_generated_features_folds_and_the_kernel_model(n_classes, tmp_path):
    X, y = orders(2000, n_classes)
    model = AutoClassifier(time_limit=None, max_iter=2, random_state=0).fit(X, y)
    table, encoding = model.schema_.read(model.schema_.match(X)), model.blend_.encoding
    values, kinds, rows = encoding.transform(table), encoding.n_categories, np.arange(len(y))
    crosses, extra = Crosses.fit(table.values, model.schema_.n_categories, y, n_classes, rows % 5)
    pairs = Pairs([[0, 0, 1], [1, 0, 1], [2, 1, 2]], values.shape[1] + crosses.width)
    wide = np.c_[values, extra]
    wide = np.c_[wide, pairs.transform(wide)]
    binned = TreeTable(
        wide, y, n_classes, n_categories=np.pad(kinds, (0, wide.shape[1] - len(kinds)))
    )
    boosting = Boosting(binned.rows(rows), binned.rows(rows[:0]), seed=0, max_iter=30)
    boosting.work(np.inf)
    is_used = boosting.model().used_features()
    assert is_used[-3:].any()
    assert is_used[len(kinds) : -3].any()
    source = Inputs.fit(values, kinds), values, y, n_classes, rows
    learners = [NetworkLearner(*source, seed=seed) for seed in (0, 1)]
    learners.append(KernelLearner(*source, settings=KernelSettings(64)))
    for learner in learners:
        learner.train(20)
    one, other, kernel = (learner.model() for learner in learners)
    members = [
        Member([Model(boosting.model(), "crossed", pairs=pairs)], 1e-3, 0.6),
        Member([Model(Network.merged([one, other])), Model(kernel)], None, 0.5),
    ]
    rule = (
        Rule.by_threshold(0.8) if n_classes == 2 else Rule(np.tri(3) + np.eye(3), np.arange(3) / 9)
    )
    model.blend_ = replace(model.blend_, members=members, features=None, crosses=crosses, rule=rule)
    assert_same_answers(model, tmp_path / "model.onnx", later_orders(), X)


def test_the_calendar_is_numpys_on_every_day_of_four_centuries():
    seconds = np.r_[np.arange(-80_000, 70_000) * 86_400.0 + 4321.5, np.nan, 1e16, -1]
    made = graph.Graph({"day": np.float64})
    column = graph.columns_of(lambda: made("Unsqueeze", "day", [1]))[0]
    content = made.serialized({"parts": (features._calendar(made, column), np.float64, [5])})
    (found,) = session_of(content).run(None, {"day": seconds})
    assert_array_equal(found, Calendar().transform(seconds, []))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("labels", [[True, False], [0.0, 2.0, 5.0], ["only"]])
def test_arrays_any_labels_and_models_that_learned_nothing(kind, labels, tmp_path):
    y = np.resize(labels, 60)
    for X in (np.random.default_rng(0).normal(size=(60, 2)), np.ones((60, 2))):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = MODELS[kind]().fit(X, y)
        save_onnx(model, tmp_path / "model.onnx")
        session = session_of(tmp_path / "model.onnx")
        columns = {"1": X[:, 0], "2": X[:, 1], "rows": X[:, 0]}
        found, proba = session.run(
            None, {each.name: columns[each.name] for each in session.get_inputs()}
        )
        assert_allclose(proba, model.predict_proba(X), atol=1e-4)
        assert set(found) <= set(labels)


@pytest.mark.parametrize(
    ("towns", "needs_table"),
    [([" York", "Hull ", "Bath"], False), (["York   ", "Zu\u0308rich", "Bath", "\tHull"], True)],
)
def test_padded_categories_are_known_as_training_spelled_them(towns, needs_table, tmp_path):
    X = pd.DataFrame({"town": np.resize(towns, 240)})
    model = MODELS["forest"]().fit(X, np.resize(np.arange(len(towns)), 240))
    assert_same_answers(model, tmp_path / "model.onnx", X, X if needs_table else None)


def test_hashed_categories_need_their_spellings(tmp_path):
    X, y = orders()
    model = MODELS["network"]().fit(X, y)
    with pytest.raises(ValueError, match=r"'shop' as hashes.*X"):
        save_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    with pytest.warns(DataWarning, match="X lacks .* 'shop'"):
        save_onnx(model, tmp_path / "model.onnx", X[:200])
    X = X.drop(columns="shop")
    assert_same_answers(MODELS["network"]().fit(X, y), tmp_path / "model.onnx", later_orders())


@pytest.mark.filterwarnings("ignore:.*gives the label away")
def test_what_has_no_onnx_form_is_refused_by_name(tmp_path, monkeypatch):
    path, (X, y) = tmp_path / "model.onnx", orders(300)
    numbers = X[["price", "_cost"]].fillna(0)
    notes = [
        f"the order number {n} was {'very late' if late else 'on time'} again"
        for n, late in enumerate(y)
    ]
    with pytest.raises(ValueError, match="'note' is free text"):
        save_onnx(MODELS["auto"]().fit(numbers.assign(note=notes), y), path)
    with pytest.raises(ValueError, match="blends a KNNClassifier"):
        save_onnx(MODELS["auto"]().set_params(candidates=["knn"]).fit(numbers, y), path)
    with pytest.raises(ValueError, match="named 'label'"):
        save_onnx(MODELS["boost"]().fit(numbers.rename(columns={"price": "label"}), y), path)
    with pytest.raises(TypeError, match="got a KNNClassifier"):
        save_onnx(KNNClassifier().fit(numbers, y), path)
    with pytest.raises(ValueError, match="not fitted"):
        save_onnx(NetworkClassifier(), path)
    monkeypatch.setattr("timedlearn.io._onnx.trees._MOST_NODES", 10)
    with pytest.raises(ValueError, match="fewer trees"):
        save_onnx(MODELS["forest"]().fit(numbers, y), path)
    assert not path.exists()
