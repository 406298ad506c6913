"""SVMClassifier against scikit-learn's solvers, and against the conditions of optimality."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from timedlearn import Deadline, DeadlineExceeded, SVMClassifier, load, save
from timedlearn._runtime._native import _simd
from timedlearn.svm import _smo

KERNELS = ("rbf", "linear", "precomputed")


def problem(n_rows=200, n_features=6, n_classes=2, seed=0, **options):
    options = {"n_informative": 4, "flip_y": 0.05, "n_clusters_per_class": 2} | options
    return make_classification(
        n_rows, n_features, n_classes=n_classes, random_state=seed, **options
    )


def given(kernel, X, training=None):
    """Return X as a model with this kernel takes it."""
    return rbf_kernel(X, training, gamma=0.1) if kernel == "precomputed" else X


def worst_violation(model, X, y, bounds):
    """Return LIBSVM's stopping criterion for two classes, from the float64 definition."""
    signs, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    assert abs(beta.sum()) < 1e-9 * bounds.max()
    assert (beta * signs >= 0).all()
    assert (abs(beta) <= bounds * (1 + 1e-12)).all()
    kernel = rbf_kernel(X, X[model.support_], gamma=model.best_params_["gamma"])
    gradient = kernel @ model.dual_coef_[0] - signs
    may_grow, may_shrink = abs(beta) < bounds * (1 - 1e-12), beta != 0
    may_rise, may_fall = np.where(y, may_grow, may_shrink), np.where(y, may_shrink, may_grow)
    return gradient[may_fall].max() - gradient[may_rise].min()


@pytest.mark.parametrize("level", _simd.levels())
@pytest.mark.parametrize(("n_rows", "C"), [(33, 1), (400, 300), (2500, 3)])
def test_the_solution_is_optimal(monkeypatch, level, n_rows, C):
    monkeypatch.setenv("TIMEDLEARN_SIMD", level)
    X, y = problem(n_rows)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    model = SVMClassifier(C=C).fit(X, y, weights)
    assert worst_violation(model, X, y, C * weights) < 1.3e-3
    kernel = rbf_kernel(X[:70], model.support_vectors_, gamma=model.best_params_["gamma"])
    expected = kernel @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X[:70]), expected, atol=1e-6 * C + 1e-5)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 0.5}])
@pytest.mark.parametrize(("n_classes", "width"), [(2, 6), (4, 6), (3, 40)])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_it_is_svc(kernel, n_classes, width, class_weight):
    X, y = problem(300, width, n_classes, weights=[0.15] * (n_classes - 1))
    X, queries = given(kernel, X[:200]), given(kernel, X[200:], X[:200])
    ours = SVMClassifier(kernel=kernel, C=3, class_weight=class_weight).fit(X, y[:200])
    peer = SVC(kernel=kernel, C=3, class_weight=class_weight, tol=1e-6).fit(X, y[:200])
    assert np.mean(ours.predict(queries) == peer.predict(queries)) >= 0.99
    errors = abs(ours.decision_function(queries) - peer.decision_function(queries))
    assert np.quantile(errors, 0.95) < 5e-3
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, atol=5e-3)
    coefficients = np.zeros((2, n_classes - 1, 200))
    coefficients[0][:, ours.support_] = ours.dual_coef_
    coefficients[1][:, peer.support_] = peer.dual_coef_
    np.testing.assert_allclose(*coefficients, atol=0.15)
    assert abs(ours.n_support_ - peer.n_support_).max() <= 2


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_balanced_classes_and_the_scale_with_weights_are_scikit_learns(kernel, whole):
    X, y = problem(500, weights=[0.8])
    weights = np.where((y == 1) | (abs(X[:, 0]) > 2), 12.0, 1 if whole else 0.7)
    settings = {"class_weight": "balanced"}
    ours = SVMClassifier(kernel=kernel, **settings).fit(X, y, weights)
    if kernel == "linear":  # which counts the weights from scikit-learn 1.7 on
        totals = np.bincount(y, weights)
        settings = {"class_weight": dict(enumerate(totals.mean() / totals)), "tol": 1e-9}
    else:
        assert ours.best_params_["gamma"] == pytest.approx(1 / X.shape[1] / X.var())
    peer = (SVC if kernel == "rbf" else LinearSVC)(**settings).fit(X, y, weights)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=0.01)


@pytest.mark.parametrize("kernel", KERNELS)
def test_weights_that_would_overflow_are_refused(kernel):
    X, y = problem(40)
    with pytest.raises(ValueError, match=r"sample_weight.*overflow"):
        SVMClassifier(kernel=kernel).fit(given(kernel, X), y, np.full(40, 1e306))
    heavy = SVMClassifier(kernel=kernel).fit(given(kernel, X), y, np.full(40, 1e29))
    assert heavy.score(given(kernel, X), y) > 0.7


@pytest.mark.parametrize("shape", ["long", "words", "uneven"])
def test_every_road_of_the_linear_solver_ends_at_the_optimum(shape):
    """A sample first; coordinate descent; and Newton's method where that stalls."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4) if shape == "long" else (600, 300))
    if shape != "long":
        X = np.where(abs(X) > 2, X / 8, 0) + (shape == "uneven") * rng.normal(5, 9, (600, 1))
    y = (X @ rng.normal(size=X.shape[1]) > rng.normal(0, 0.5, len(X))).astype(int)
    model = SVMClassifier(kernel="linear").fit(sparse.csr_array(X), y)
    peer = LinearSVC(dual=False, tol=1e-10, max_iter=10**4).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=5e-3)


def test_a_precomputed_kernel_too_large_to_cache():
    X, y = problem(2100)
    kernel = rbf_kernel(X.astype(np.float32), gamma=0.1)
    ours, direct = SVMClassifier(kernel="precomputed"), SVMClassifier(gamma=0.1).fit(X, y)
    margins = ours.fit(kernel, y).decision_function(kernel[:200])
    np.testing.assert_allclose(margins, direct.decision_function(X[:200]), atol=5e-3)


@pytest.mark.parametrize("form", [np.float64, np.float32, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(("n_classes", "width"), [(2, 7), (3, 7), (3, 300)])
def test_it_is_linear_svc(form, n_classes, width):
    X, y = problem(150, width, n_classes)
    X = np.where(abs(X) > 0.5, X, 0).astype(np.float32).astype(float)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    settings = {"C": 0.7, "class_weight": {0: 2.0, 1: 0.5}}
    ours = SVMClassifier(kernel="linear", **settings).fit(form(X), y, weights)
    peer = LinearSVC(dual=False, tol=1e-9, **settings).fit(X, y, weights)
    scores = peer.decision_function(X)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=3e-3)
    np.testing.assert_allclose(ours.decision_function(form(X)), scores, atol=3e-3)
    is_own = y[:, None] == (np.arange(3) if n_classes == 3 else 1)
    least = (np.where(is_own, 1, -1) * scores.reshape(len(y), -1)).min(axis=1)
    surely, perhaps = (np.flatnonzero((least < edge) & (weights > 0)) for edge in (0.997, 1.003))
    assert set(surely) <= set(ours.support_) <= set(perhaps)


def test_a_wide_sparse_matrix_stays_sparse():
    rng = np.random.default_rng(0)
    columns = np.column_stack([np.arange(2000) % 2, rng.integers(2, 400_000, 2000)])
    X = sparse.csr_array((np.ones(4000), columns.ravel(), np.arange(2001) * 2), (2000, 400_000))
    assert SVMClassifier(kernel="linear").fit(X, columns[:, 0]).score(X, columns[:, 0]) == 1


@pytest.mark.parametrize(
    ("kernel", "n_classes", "width"),
    [("linear", 3, 6), ("rbf", 2, 6), ("rbf", 3, 40), ("precomputed", 3, 6)],
)
def test_the_search_finds_the_best_point(monkeypatch, kernel, n_classes, width):
    monkeypatch.setattr(_smo, "_MOST_COEFFICIENTS", 1000)  # several batches
    X, y = problem(90, width, n_classes, seed=2)
    X, Cs, gammas = given(kernel, X), [0.01, 2, 0.2, 30], [1e-3, 0.02, 0.2, 3]
    fold = np.argsort(np.argsort(y, kind="stable")) % 5
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]

    def errors(point):
        peer = LinearSVC(dual=False) if kernel == "linear" else SVC(kernel=kernel)
        return np.sum(cross_val_predict(peer.set_params(**point), X, y, cv=folds) != y)

    grid = [{"C": C} for C in (2, 0.2, 30, 0.01)]
    if kernel == "rbf":
        nearest_first = sorted(gammas, key=lambda gamma: abs(np.log(gamma * width)))
        grid = [point | {"gamma": gamma} for gamma in nearest_first for point in grid]
    model = SVMClassifier(kernel=kernel, C=Cs, gamma=gammas).fit(X, y)
    assert model.best_params_ == min(grid, key=errors)
    plain = SVMClassifier(kernel=kernel, **model.best_params_).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=0.02)


@pytest.mark.parametrize(("kernel", "C"), [("rbf", 1), ("rbf", 300), ("linear", 1)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_calibrated(kernel, C, n_classes):
    """At a large C the training margins are all wide, so only held-out ones would do."""
    X, y = problem(3600, 12, n_classes, flip_y=0.2)
    model = SVMClassifier(kernel=kernel, C=C).fit(X[:600], y[:600])
    probabilities, predicted = model.predict_proba(X[600:]), model.predict(X[600:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.array_equal(probabilities.argmax(axis=1), predicted)
    assert abs(probabilities.max(axis=1).mean() - np.mean(predicted == y[600:])) < 0.08
    peer = CalibratedClassifierCV(SVC(C=C) if kernel == "rbf" else LinearSVC(), ensemble=False)
    expected = peer.fit(X[:600], y[:600]).predict_proba(X[600:])
    assert log_loss(y[600:], probabilities) < log_loss(y[600:], expected) + 0.02


def test_a_smooth_score_is_a_class_s_narrowest_margin():
    X, y = problem(n_classes=3)
    ab, ac, bc = SVC(decision_function_shape="ovo").fit(X, y).decision_function(X).T
    expected = np.minimum([ab, -ab, -ac], [ac, bc, -bc]).T
    np.testing.assert_allclose(SVMClassifier().fit(X, y).class_margins(X), expected, atol=5e-3)


def test_tied_votes_go_to_the_first_class_in_every_method():
    X, y = problem(400, 6, 5, flip_y=0.8)
    model = SVMClassifier(C=10).fit(X[:100], y[:100])
    scores, predicted = model.decision_function(X), model.predict(X)
    votes = np.rint(scores)
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    for ranking in votes, scores, model.predict_proba(X):
        assert np.array_equal(ranking.argmax(axis=1), predicted)


@pytest.mark.parametrize(("kernel", "n_rows"), [("rbf", 2300), ("rbf", 100), ("linear", 300)])
def test_threads_order_and_batches_change_nothing(kernel, n_rows):
    X, y = problem(n_rows, n_classes=2 if n_rows > 1000 else 3)
    first = SVMClassifier(kernel=kernel, n_jobs=1).fit(X, y).predict_proba(X[:99])
    model = SVMClassifier(kernel=kernel, n_jobs=3).fit(X, y)
    assert np.array_equal(model.predict_proba(X[:99]), first)
    assert np.array_equal(model.decision_function(X[40:41]), model.decision_function(X)[40:41])
    np.testing.assert_allclose(model.fit(X[::-1], y[::-1]).predict_proba(X[:99]), first, 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [1, 1e12, 1e300, [0.1, 1e9]])
def test_awkward_rows_give_a_sound_model(kernel, C):
    """Ten rows come again with the other label, one column is constant, one class has one row."""
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = np.column_stack([rng.normal(4 * y, 0.3), rng.normal(size=120), np.full(120, 7)])
    rows, labels = np.vstack([X, X[:10], [[2, 9, 7]]]), np.r_[y, 1 - y[:10], 2]
    model = SVMClassifier(kernel=kernel, C=C).fit(given(kernel, rows), labels)
    queries = given(kernel, X[10:], rows)
    assert model.score(queries, y[10:]) >= 0.9
    assert np.isfinite(model.decision_function(queries)).all()
    assert log_loss(y[10:], model.predict_proba(queries), labels=range(3)) < 0.6


@pytest.mark.parametrize("kernel", KERNELS)
def test_equal_rows_and_one_class(kernel):
    X = given(kernel, np.ones((7, 2)))
    assert set(SVMClassifier(kernel=kernel).fit(X, list("abbbbab")).predict(X)) == {"b"}
    alone = SVMClassifier(kernel=kernel, C=[1, 2]).fit(X, ["a"] * 7)
    assert alone.predict(X).tolist() == ["a"] * 7
    assert alone.predict_proba(X).tolist() == [[1]] * 7


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_the_rows_scale_and_offset_do_not_matter(scale, shift):
    X, y = problem()
    expected = SVMClassifier().fit(X, y).decision_function(X)
    moved = X * scale + shift
    margins = SVMClassifier().fit(moved, y).decision_function(moved)
    np.testing.assert_allclose(margins, expected, atol=5e-3)


def test_a_far_outlier_costs_no_precision():
    X, y = problem()
    X[0] = 1e40
    ours, peer = SVMClassifier(gamma=0.2).fit(X, y), SVC(gamma=0.2).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=5e-3)


@pytest.mark.parametrize(
    ("settings", "scale", "message"),
    [
        ({"kernel": "poly"}, 1, "'rbf', 'linear', 'precomputed'"),
        *(({"C": C}, 1, "C must be a finite") for C in (0, [], [1, np.inf], "1", True, None)),
        ({"gamma": "wide"}, 1, "gamma must be 'scale', 'auto'"),
        ({"class_weight": "even"}, 1, "class_weight must be"),
        ({"kernel": "precomputed"}, 1, "square matrix"),
        ({}, 1e200, "Scale the features"),
    ],
)
def test_bad_input_is_named(settings, scale, message):
    X, y = problem(20)
    with pytest.raises(ValueError, match=message):
        SVMClassifier(**settings).fit(X * scale, y)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_deadline_ends_a_fit_and_keeps_the_model(clock, kernel):
    X, y = problem(60)
    model = SVMClassifier(kernel=kernel, C=[1, 10]).fit(given(kernel, X), y)
    before = model.decision_function(given(kernel, X))
    clock.tick = 1
    with pytest.raises(DeadlineExceeded), Deadline(6):
        model.fit(given(kernel, X[:30, :3]), y[:30])
    assert np.array_equal(model.decision_function(given(kernel, X)), before)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_saving_needs_no_foreign_code(tmp_path, kernel, n_classes):
    X, y = problem(60, n_classes=n_classes)
    X = given(kernel, X)
    model = SVMClassifier(kernel=kernel, C=(1, 4), class_weight={0: 2}).fit(X, y)
    save(model, tmp_path / "svm.npz")
    assert not any(name.endswith("skops") for name in np.load(tmp_path / "svm.npz"))
    for copy in load(tmp_path / "svm.npz"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert np.array_equal(copy.support_, model.support_)
        assert copy.best_params_ == model.best_params_


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_stored_array_is_checked(kernel):
    X, y = problem(40, n_classes=3)
    model = SVMClassifier(kernel=kernel).fit(given(kernel, X), y)
    state = model._export()
    for name, array in state.items():
        if array is not None:
            spoiled = array - 99 if array.dtype.kind == "i" else array * np.nan
            for wrong in spoiled, array[None], None:
                with pytest.raises(ValueError, match="stored"):
                    model._restore(state | {name: wrong})
    if kernel == "precomputed":
        with pytest.raises(ValueError, match="stored"):
            model._restore(state | {"support": state["support"] + 40})


@pytest.mark.parametrize("kernel", KERNELS)
def test_scikit_learns_conventions(kernel):
    unfit = {"check_decision_proba_consistency": "It passes features where a kernel is due."}
    expected = unfit if kernel == "precomputed" else {}
    check_estimator(SVMClassifier(kernel=kernel), expected_failed_checks=expected, on_skip=None)
