import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC, LinearSVC

from timedlearn import SVMClassifier
from timedlearn._runtime.deadline import Cancelled, Timer
from timedlearn.classifiers import preset
from timedlearn.classifiers._presets import C_GRID, GAMMA_GRID
from timedlearn.classifiers._presets import PAPER_PRESETS as PRESETS
from timedlearn.io._models import migrations
from timedlearn.io._models.stored import Stored

SVMS = {"linear": "lsvm", "rbf": "ksvm"}


def test_the_grids_are_the_papers():
    assert np.log2(C_GRID).tolist() == [-5, -3, -1, 1, 3, 5, 7, 9, 11, 13, 15]
    assert np.log2(GAMMA_GRID).tolist() == [-15, -13, -11, -9, -7, -5, -3, -1, 1, 3]
    assert preset("knn").n_neighbors == (1, 3, 5)


def test_an_unknown_name_is_answered_with_the_known():
    with pytest.raises(ValueError, match=r"'opf', 'knn', 'lsvm', 'ksvm'.*; got 'svm'"):
        preset("svm")


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("labels", ["a", "ab", "abc", "aaaaaab", "aaabbbc"])
def test_a_class_may_have_one_row(name, labels):
    y = np.array(list(labels))
    X = np.array([[3.0 * ord(label) - 294, row / 100] for row, label in enumerate(labels)])
    assert preset(name).fit(X, y).predict(X)[0] == "a"
    if name != "knn":
        assert preset(name).fit(X, y).predict(X)[-1] == y[-1]


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "n_classes"), [("linear", 3), ("rbf", 2)])
def test_the_shortcuts_choose_what_the_full_grid_does(kernel, n_classes):
    X, y = make_classification(45, 5, n_informative=3, n_classes=n_classes, random_state=1)
    fold = np.argsort(np.argsort(y, kind="stable")) % 5
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]

    def errors(point):
        solver = SVC(**point) if kernel == "rbf" else LinearSVC(dual=False, tol=1e-6, **point)
        return np.sum(cross_val_predict(solver, X, y, cv=folds) != y)

    gammas = [{"gamma": gamma} for gamma in GAMMA_GRID] if kernel == "rbf" else [{}]
    grid = [{"C": C, **gamma} for gamma in gammas for C in C_GRID]
    grid.sort(key=lambda p: (abs(np.log2(p.get("gamma", 1) * 5)), abs(np.log2(p["C"] / 2))))
    assert preset(SVMS[kernel]).fit(X, y).best_params_ == min(grid, key=errors)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_deadline_cancels_the_search_and_keeps_the_model(clock, kernel):
    X, y = make_classification(40, 4, flip_y=0.3, random_state=0)
    model = preset(SVMS[kernel]).fit(X[:6], y[:6])
    before = model.decision_function(X)
    clock.tick = 1
    with pytest.raises(Cancelled), Timer(8).enforced():
        model.fit(X, y)
    assert np.array_equal(model.decision_function(X), before)


def test_an_old_preset_is_checked_against_its_solver():
    X, y = np.eye(3), np.arange(3)
    fitted = {"classes_": np.array(list("abc")), "n_features_in_": 3}

    def migrated(solver):
        return migrations.build(
            Stored("TunedSVC", {"kernel": "rbf"}, fitted, {"estimator": solver})
        )

    for solver in SVC().fit(X, y), SVMClassifier().fit(X, y):
        assert migrated(solver).predict(X).tolist() == list("abc")
    for other in (
        None,
        SVC(),
        preset("lsvm").fit(X, y),
        LinearSVC().fit(X, y),
        SVC().fit(X[:2], y[:2]),
        SVC().fit(X[:, :2], y),
    ):
        with pytest.raises(ValueError, match="does not match"):
            migrated(other)
