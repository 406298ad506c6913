"""`save` and `load`: round trips, and files that are damaged, forged or too new."""

import datetime
import io
import json
import pickle
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from timedlearn import (
    KNNClassifier,
    NearestMatrixClassifier,
    OPFClassifier,
    PairwiseClassifier,
    TimedLearner,
    load,
    save,
)
from timedlearn.classifiers import preset
from timedlearn.io import TableEncoder
from timedlearn.io._models import archive, files
from timedlearn.io._models.values import Reader, Writer

X, CODES = make_blobs(120, n_features=3, centers=4, cluster_std=3, random_state=0)
Y = np.array(["ant", "bée", "cat", "dog"])[CODES]
QUERIES = np.random.default_rng(0).normal(scale=6, size=(50, 3))


def timed(estimator=None, **settings):
    return TimedLearner(estimator, time_limit=None, max_iter=3, initial_size=40, **settings)


MODELS = {
    "opf": OPFClassifier(),
    "opf, manhattan": OPFClassifier(metric="manhattan", algorithm="brute"),
    "knn": KNNClassifier((1, 3, 5), weights="distance"),
    "timed": timed(random_state=np.random.RandomState(0)),
    "timed, auto": timed(KNNClassifier(), selection="auto", random_state=np.random.default_rng(0)),
    "timed, lsvm": timed(preset("lsvm")),
    "timed, pipeline": timed(make_pipeline(StandardScaler(), "passthrough", OPFClassifier())),
    "timed, search": timed(GridSearchCV(KNNClassifier(), {"n_neighbors": [1, 3]}, cv=2)),
    "timed, svc": timed(SVC(class_weight="balanced")),
    "timed, forest": timed(ensemble.RandomForestClassifier(3)),
    "timed, boosting": timed(ensemble.HistGradientBoostingClassifier(max_iter=2)),
    "pairwise": PairwiseClassifier(),
    "pairwise, trees": PairwiseClassifier(DecisionTreeClassifier(), aggregation="competence"),
    "pairwise, opf": PairwiseClassifier(OPFClassifier(), aggregation="templates"),
    "nmc": NearestMatrixClassifier(random_state=0),
    "nmc, neighbours": NearestMatrixClassifier(KNeighborsClassifier(3), prune=None),
    "encoder": make_pipeline(TableEncoder(), OPFClassifier()),
    "calibrated": CalibratedClassifierCV(LogisticRegression(), cv=2),
    "stages": ensemble.GradientBoostingClassifier(n_estimators=2),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def forge(path, change):
    """Rewrite a saved file with a valid checksum, after `change(manifest, members)`."""
    manifest, members = archive.read_archive("", path.read_bytes())
    change(manifest, members)
    archive.write_archive(path, manifest, members)


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, path):
    model = clone(MODELS[name]).fit(X, Y)
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    assert loaded.get_params().keys() == model.get_params().keys()
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            np.testing.assert_array_equal(
                getattr(loaded, method)(QUERIES), getattr(model, method)(QUERIES), strict=True
            )
    assert clone(loaded).fit(X, Y).score(X, Y) > 0.5


@pytest.mark.parametrize(
    "y", [CODES.astype(np.uint8), CODES > 1, CODES * 1.0, Y.astype(object), Y.astype(object) + "\0"]
)
def test_labels_and_names_come_back_as_given(y, path):
    frame = pd.DataFrame(X, columns=["a", "b", "ç"])
    model = KNNClassifier((1, 3)).fit(frame, y)
    save(model, path)
    loaded = load(path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
    np.testing.assert_array_equal(loaded.feature_names_in_, model.feature_names_in_, strict=True)


def test_a_loaded_model_learns_on(path):
    save(OPFClassifier().fit(X[:60], Y[:60]), path)
    grown = load(path).partial_fit(X[60:], Y[60:])
    np.testing.assert_array_equal(grown.path_costs_, OPFClassifier().fit(X, Y).path_costs_)


def test_the_file_is_plain_arrays_and_json(path, tmp_path):
    for name in (path, tmp_path / "again"):
        save(OPFClassifier().fit(X, Y), name)
    assert path.read_bytes() == (tmp_path / "again").read_bytes()
    with np.load(path, allow_pickle=False) as members:
        manifest = json.loads(members["manifest.json"])
        rows = members[manifest["model"]["estimator"]["state"]["rows"]["array"]]
    assert manifest["version"] == archive.VERSION
    np.testing.assert_array_equal(rows, X)


def test_what_cannot_be_saved_leaves_the_earlier_file(path):
    path.write_bytes(b"earlier")
    with pytest.raises(NotFittedError):
        save(OPFClassifier(), path)
    with pytest.raises(TypeError, match="estimator first"):
        save(path, OPFClassifier())
    with pytest.raises(ValueError, match="FunctionTransformer in this model cannot be saved"):
        save(make_pipeline(FunctionTransformer(lambda X: X), OPFClassifier()).fit(X, Y), path)
    assert path.read_bytes() == b"earlier"


def test_a_callback_is_left_behind(path):
    with pytest.warns(UserWarning, match="callback function is not saved"):
        save(timed(callback=lambda model: None).fit(X, Y), path)
    assert load(path).callback is None


def test_a_cut_or_a_changed_byte_anywhere_is_noticed(path):
    save(OPFClassifier().fit(X[:4, :1], CODES[:4]), path)
    data = path.read_bytes()
    damaged = [data[:size] for size in range(0, len(data), 7)] + [data + b"\0"]
    damaged += [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(0, len(data), 3)]
    for content in damaged:
        with pytest.raises(ValueError, match=r"truncated|altered|damaged|not a saved model"):
            files.model_from_bytes("", content)


def test_an_archive_that_was_repacked_is_altered(path):
    save(OPFClassifier().fit(X, Y), path)
    members = archive.stored_members(path.read_bytes())
    with zipfile.ZipFile(path, "w") as repacked:
        for name, content in members.items():
            repacked.writestr(name, content.replace(b"log_euclidean", b"manhattan"))
    with pytest.raises(ValueError, match="checksum"):
        load(path)


def test_other_files_are_named(path):
    path.write_bytes(pickle.dumps(OPFClassifier()))
    with pytest.raises(ValueError, match="pickle"):
        load(path)
    np.savez(path, X=X)
    with pytest.raises(ValueError, match="not a saved model"):
        load(path)
    save(OPFClassifier().fit(X, Y), path)
    forge(path, lambda manifest, _: manifest.update(version=99))
    with pytest.raises(ValueError, match=r"version 99, from a newer timedlearn.*Upgrade"):
        load(path)


@pytest.mark.parametrize(
    ("key", "array"),
    [
        ("labels", np.full(120, 4, np.int32)),
        ("labels", np.full(120, -1, np.int32)),
        ("labels", np.zeros(119, np.int32)),
        ("predecessors", np.full(120, 120)),
        ("costs", np.full(120, np.nan)),
        ("rows", X[:, :2]),
        ("rows", np.array([{}])),
    ],
)
def test_forged_state_is_refused(key, array, path):
    def change(manifest, members):
        content = io.BytesIO()
        np.save(content, array)
        members[manifest["model"]["estimator"]["state"][key]["array"]] = content.getvalue()

    save(OPFClassifier().fit(X, Y), path)
    forge(path, change)
    with pytest.raises(ValueError, match=f"cannot be loaded.*({key}|pickled)"):
        load(path)


def test_only_listed_classes_are_built(path):
    save(OPFClassifier().fit(X, Y), path)
    forge(path, lambda manifest, _: manifest["model"]["estimator"].update({"class": "os.system"}))
    with pytest.raises(ValueError, match="does not know"):
        load(path)


@pytest.mark.filterwarnings("error")
def test_labels_and_column_names_of_other_types_need_no_foreign_part(path):
    values = [pd.Interval(0.5, 2), pd.Timestamp("2020-01-02 03:04Z"), datetime.date(2020, 1, 2)]
    values += [Decimal("1.10"), {0: 1.5, (1, "a"): None}]
    writer = Writer()
    tree = json.loads(json.dumps(writer.node(values)))
    assert (Reader({}, (), archive.VERSION).value(tree), writer.members) == (values, {})

    frame = pd.DataFrame(X, columns=[7, 3, 5])
    model = OPFClassifier().fit(frame, pd.cut(X[:, 0], 3))
    save(model, path)
    assert load(path).predict(frame).tolist() == model.predict(frame).tolist()
    with pytest.raises(ValueError, match=r"(?i)column|feature"):
        load(path).predict(frame[[3, 7, 5]])
