"""Other libraries' estimators in a saved model: what loads, what is refused, what is touched."""

import json
import types

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer, RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from timedlearn import OPFClassifier, load, save
from timedlearn.io._models import archive, foreign, foreign_checks

y = np.arange(90) % 3
X = np.column_stack([y, np.random.default_rng(0).normal(y, size=(2, 90)).T])


def by_category(columns=(0,)):
    return ensemble.HistGradientBoostingClassifier(max_iter=1, categorical_features=columns)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        by_category("from_dtype"),
        RadiusNeighborsClassifier(3),
        make_pipeline(KNeighborsTransformer(), KNeighborsClassifier(metric="precomputed")),
    ],
)
def test_a_model_keeps_its_answers_and_its_column_names(model, path):
    frame = pd.DataFrame(X, columns=list("abc")).astype({"a": "category"})
    save(model.fit(frame, y), path)
    loaded = load(path)
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert list(loaded.feature_names_in_) == list("abc")


def test_every_check_understands_the_installed_scikit_learn():
    checks = [*vars(foreign_checks).values(), *foreign_checks._BY_NAME.values()]
    checks = [check for check in checks if isinstance(check, foreign_checks.Check)]
    assert checks
    assert not [check.subject for check in checks if foreign._is_out_of_date(check)]


def test_a_check_that_is_out_of_date_warns_and_damage_is_still_refused(path, monkeypatch):
    model = DecisionTreeClassifier().fit(X, y)
    save(model, path)
    stale = foreign_checks._BY_NAME["Tree"]._replace(run=lambda tree, owner: tree.renamed_since)
    monkeypatch.setitem(foreign_checks._BY_NAME, "Tree", stale)
    with pytest.warns(UserWarning, match="cannot check the trees"):
        assert load(path).predict(X).tolist() == model.predict(X).tolist()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_missing_attribute_does_not_pass_for_a_new_layout(path, monkeypatch):
    model = SVC().fit(X, y)
    del model._n_support
    with monkeypatch.context() as unchecked:
        unchecked.setattr(foreign_checks, "for_part", lambda part, owner: None)
        save(model, path)
    with pytest.raises(ValueError, match="malformed"):
        load(path)


def identity(X):
    return X


@pytest.mark.filterwarnings("ignore:Loading this model")
def test_saving_and_loading_touch_only_the_model(path, monkeypatch):
    bystander, module = KNeighborsClassifier().fit(X, y), types.ModuleType("program")
    module.bystander, tree = bystander, bystander._tree
    assert not any(part is bystander for part, _ in foreign._parts([module], lambda part: False))
    monkeypatch.setattr(identity, "bystander", bystander, raising=False)
    save(make_pipeline(FunctionTransformer(identity), OPFClassifier()).fit(X, y), path)
    load(path, trusted=[f"{__name__}.identity"])
    assert bystander._tree is tree


def test_an_estimator_of_another_release_that_fails_names_that_release(path):
    save(DecisionTreeClassifier().fit(X, y), path)
    manifest, _ = archive.read_archive("", path.read_bytes())
    manifest["written_by"]["scikit-learn"] = "0.1"
    archive.write_archive(path, manifest, {"0.skops": skops.io.dumps(Homemade())})
    with pytest.raises(ValueError, match=r"scikit-learn 0\.1, .*install that version"):
        load(path)


def test_a_forged_generator_is_refused_before_it_is_seeded():
    members = archive.stored_members(skops.io.dumps(np.random.default_rng(0)))
    nodes = foreign._nodes(json.loads(members["schema.json"]))
    node = next(node for node in nodes if "pool_size" in node)
    check = foreign_checks.for_node(node)
    check.run(node, {})
    node["pool_size"]["content"] = "1000000"
    with pytest.raises(ValueError, match="random generator"):
        check.run(node, {})


class Homemade(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self


def test_unknown_types_must_be_trusted_by_name(path):
    with pytest.warns(UserWarning, match="will need.*Homemade"):
        save(Homemade().fit(X, y), path)
    with pytest.raises(ValueError, match=r"trusted=.*Homemade"):
        load(path)
    assert isinstance(load(path, trusted=[f"{__name__}.Homemade"]), Homemade)


@pytest.mark.parametrize(
    ("model", "spoil"),
    [
        (DecisionTreeClassifier(), lambda m: m.tree_.children_left.put(0, 10**6)),
        (DecisionTreeClassifier(), lambda m: m.tree_.children_right.put(0, 0)),
        (DecisionTreeClassifier(), lambda m: m.tree_.feature.put(0, 3)),
        (ensemble.RandomForestClassifier(2), lambda m: setattr(m, "n_features_in_", 1)),
        (
            ensemble.HistGradientBoostingClassifier(max_iter=1),
            lambda m: m._predictors[0][0].nodes["left"].put(0, 10**6),
        ),
        (
            ensemble.GradientBoostingClassifier(n_estimators=1),
            lambda m: setattr(m, "estimators_", np.tile(m.estimators_, 2)),
        ),
        (SVC(), lambda m: setattr(m, "_dual_coef_", m._dual_coef_[:, :2])),
        (SVC(), lambda m: setattr(m, "_intercept_", m._intercept_[:1])),
        (SVC(), lambda m: m._n_support.put([0, 1], [-5, m._n_support[:2].sum() + 5])),
        (KNeighborsClassifier(), lambda m: m._y.put(0, 99)),
        (RadiusNeighborsClassifier(), lambda m: m._y.put(0, 99)),
        (by_category(), lambda m: m._predictors[0][0].nodes["bitset_idx"].put(0, 99)),
        (by_category(), lambda m: m._bin_mapper.is_categorical_.fill(False)),
        (by_category(), lambda m: m._preprocessor.transformers_.pop(1)),
    ],
)
def test_forged_foreign_indices_are_refused(model, spoil, path, monkeypatch):
    spoil(model.fit(X, y))
    with monkeypatch.context() as unchecked:
        unchecked.setattr(foreign_checks, "for_part", lambda part, owner: None)
        save(model, path)
    with pytest.raises(ValueError, match=r"out of (range|bounds)"):
        load(path)
