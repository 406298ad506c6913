import datetime
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from threadpoolctl import threadpool_info

from tests.comparison.support import AMPLE, Hooked, blobs, outcomes, run
from timedlearn import OPFClassifier, SemiSupervisedOPFClassifier, TimedLearner
from timedlearn._runtime.capabilities import Capabilities
from timedlearn._runtime.threads import thread_count
from timedlearn.comparison import _records
from timedlearn.comparison._study import split
from timedlearn.io import TableEncoder


@pytest.mark.parametrize("seed", range(5))
def test_the_halves_are_disjoint_and_in_proportion(seed):
    random = np.random.RandomState(seed)
    counts = np.array([1, 2, *random.randint(1, 200, 3)])
    codes = random.permutation(np.repeat(np.arange(5), counts))
    learning, test = split(codes, random)
    assert sorted([*learning, *test]) == list(range(len(codes)))
    assert len(learning) - len(test) in (0, 1)
    held = np.bincount(codes[learning], minlength=5)
    assert held.min() >= 1
    assert np.abs(held - counts / 2).max() <= 1.5
    part = test[: len(test) // 2]
    assert np.abs(np.bincount(codes[part], minlength=5) - counts / 4).max() <= 1.5


def test_a_repeat_shares_its_split_scaling_and_initial_set():
    X, _ = blobs()
    fits, seen = [], []

    def score(model, X_test, y_test):
        seen.append((fits[0], fits[-1], X_test, model.support_))
        fits.clear()
        return 0.5

    spy = Hooked(lambda _, X, y: fits.append(X.copy()))
    result = run({"a": spy, "b": spy}, scoring=score, selections=["errors", "random"])
    assert len(seen) == len(result.trials) == 8
    for trials in (seen[:4], seen[4:]):
        first, _, test, _ = trials[0]
        assert all(np.array_equal(first, t[0]) and np.array_equal(test, t[2]) for t in trials)
        learning = trials[1][1]  # with time to spare, random selection takes the whole half
        assert len(learning) == len(test) == 60
        assert np.allclose(learning.mean(axis=0), 0)
        assert np.allclose(learning.std(axis=0), 1)
        both = np.sort(np.concatenate([learning, test])[:, 0])
        assert np.corrcoef(both, np.sort(X[:, 0]))[0, 1] == pytest.approx(1, abs=1e-12)
    assert not np.array_equal(seen[0][2], seen[4][2])
    assert list(result.ranks()) == ["a (errors)", "a (random)", "b (errors)", "b (random)"]


def test_correlation_is_that_of_the_rows_trained_on(monkeypatch):
    monkeypatch.setattr(_records, "_CHUNK_BYTES", 4)
    X, y = blobs(123)
    fits, members = [], []

    def score(*_):
        members.append(np.isin(X[:, 0], fits[-1]))
        return 0.5

    spy = Hooked(lambda _, X, y: fits.append(X[:, 0].copy()))
    result = run({"a": spy}, (X, y), scoring=score, preprocessor=None, n_repeats=4)
    assert result.trials.n_train.tolist() == [member.sum() for member in members]
    assert result.correlation("a").to_numpy() == pytest.approx(np.corrcoef(members))


def test_a_seed_repeats_the_comparison_and_the_data_is_left_alone():
    X, y = blobs()
    before = X.copy()
    assert outcomes(run(data=(X, y))) == outcomes(run()) != outcomes(run(random_state=1))
    assert np.array_equal(X, before)


def test_any_container_and_any_labels_give_the_same_scores():
    X, y = blobs()
    names = np.array(["a", "b", "c"])[y]
    index = np.arange(len(y))[::-1]
    expected = outcomes(run(["opf"]))
    for data in [
        (X.tolist(), names.tolist()),
        (pd.DataFrame(X, index), pd.Series(names, index)),
        (sparse.coo_matrix(X), y - 1),
    ]:
        assert outcomes(run(["opf"], data)) == expected


def test_a_preprocessor_may_handle_text_and_gaps():
    X, y = blobs()
    frame = pd.DataFrame({"kind": np.array(list("abc"))[y], "size": X[:, 0]})
    frame.loc[5, "size"] = np.nan
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), (SimpleImputer(), ["size"]))
    assert run(["opf"], (frame, y), preprocessor=encode).trials.score.min() > 0.5


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_with_text_and_gaps_is_encoded_on_each_half(library):
    X, y = blobs()
    columns = {"kind": np.array(list("abc"))[y].tolist(), "size": [None, *X[1:, 0].tolist()]}
    columns["day"] = [datetime.datetime(2020, 1, 1 + n % 3) for n in y]
    expected = run(["opf"], (pd.DataFrame(columns), y), preprocessor=TableEncoder())
    assert outcomes(run(["opf"], (library(columns), y))) == outcomes(expected)
    assert expected.trials.score.min() > 0.9


def test_labels_may_be_objects_or_intervals():
    X, y = blobs()
    expected = outcomes(run(["opf"]))
    for labels in (y.astype(object), pd.cut(y, 3), pd.Series(pd.cut(y, 3))):
        assert outcomes(run(["opf"], (X, labels))) == expected


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_a_class_of_one_row_can_be_scored_by_probabilities(scoring):
    X, y = blobs()
    trials = run(["opf"], (X, [7, *y[1:]]), scoring=scoring, selections=["errors", "auto"]).trials
    assert set(zip(trials.status, trials.message, strict=True)) == {("ok", "")}
    assert trials.baseline.notna().all()


def test_a_precomputed_distance_is_split_by_rows_and_columns():
    X, y = blobs()
    on_matrix = {"a": OPFClassifier(metric="precomputed")}
    found = run(on_matrix, (cdist(X, X), y))
    assert outcomes(found) == outcomes(run({"a": "opf"}, preprocessor=None))
    with pytest.raises(ValueError, match="a takes a precomputed matrix and b takes features"):
        run(on_matrix | {"b": "opf"}, (cdist(X, X), y))


def test_the_baseline_and_the_time_to_predict_are_recorded(clock):
    class Slow(GaussianNB):
        def predict(self, X):
            clock.advance(len(X) / 1000)
            return super().predict(X)

    X, y = blobs(2400)
    result = run([Slow()], (X, np.arange(len(y)) % 4 == 0), scoring="accuracy", selections="random")
    (row,) = result.summary().itertuples()
    assert (row.baseline, row.predict_time_mean) == pytest.approx((0.75, 1))
    assert re.search(r"1,000\.00 .*\nmajority class +baseline +0\.7500", result.to_text())


def test_an_anytime_estimator_gets_the_limit_and_the_whole_half_once():
    seen = []

    class Anytime(Hooked):
        def __init__(self, hook=None, time_limit=0.001, random_state=None):
            self.hook, self.time_limit, self.random_state = hook, time_limit, random_state

        def _capabilities(self):
            return Capabilities(anytime=True)

    alone = Anytime(lambda model, X, y: seen.append((model.time_limit, len(X), model.random_state)))
    estimators = {"alone": alone, "piped": make_pipeline(MinMaxScaler(), alone), "opf": "opf"}
    result = run(estimators, n_repeats=1, selections=["errors", "random"])
    assert list(result.ranks()) == ["alone", "piped", "opf (errors)", "opf (random)"]
    assert result.trials.selection.tolist() == ["all", "all", "errors", "random"]
    assert seen == [(AMPLE, 60, seen[0][2])] * 2
    assert seen[0][2] is not None


def test_a_run_on_a_side_thread_leaves_the_process_alone():
    seen = []
    spy = Hooked(lambda *_: seen.append((warnings.filters, dict(os.environ))))
    with ThreadPoolExecutor() as pool:
        pool.submit(run, [spy], n_repeats=1, selections="random").result()
    assert seen[0] == (warnings.filters, os.environ)


def test_all_four_presets_and_a_scorer_that_needs_margins():
    X, y = blobs(24)
    result = run(
        ["opf", "knn", "lsvm", "ksvm"],
        (X + 20 * (y == 0)[:, None], y == 0),
        n_repeats=1,
        scoring="roc_auc",
    )
    assert (result.trials.status == "ok").all()
    assert result.trials.score.min() > 0.5


def test_the_other_presets_take_minus_one_as_a_class():
    X, y = blobs()
    names, data = ["boost", "trees", "auto", "semi-opf", "knn-opf"], (X + 20 * y[:, None], y - 1)
    trials = run(names, data, time_limits=0.3, n_repeats=1).trials
    assert trials.selection.tolist() == ["all"] * 3 + ["errors"] * 2
    assert trials.score.notna().all()
    assert run(["semi-opf"], data, n_repeats=1).trials.score[0] > 0.9
    with pytest.raises(ValueError, match="would take the label -1 as unlabelled"):
        run([SemiSupervisedOPFClassifier()], data)


def test_the_test_half_can_be_capped():
    assert set(run(max_test_size=7, scoring=lambda _, X, y: len(y)).trials.score) == {7}


@pytest.mark.slow
def test_strict_mode_gives_the_same_models():
    assert outcomes(run(["opf"], strict=True)) == outcomes(run(["opf"]))


def test_every_kind_of_thread_is_limited(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    seen = set()

    def look(model, *_):
        pools = (pool["num_threads"] for pool in threadpool_info())
        seen.update([model.n_jobs, thread_count(None), joblib.effective_n_jobs(None), *pools])

    inner = Hooked(look, n_jobs=8)
    run({"a": inner, "b": BaggingClassifier(inner, 1, n_jobs=-1)}, blobs(20), n_repeats=1)
    assert seen == {1}
    assert (os.environ["OMP_NUM_THREADS"], inner.n_jobs) == ("7", 8)


def test_failures_lateness_and_warnings_are_recorded(clock):
    def fail(_, X, y):
        raise RuntimeError("no good")

    estimators = {
        "broken": Hooked(fail),
        "slow": Hooked(lambda *_: clock.advance(2)),
        "noisy": Hooked(lambda *_: warnings.warn("take care", stacklevel=1)),
    }
    with pytest.warns(UserWarning, match="2 trials of broken failed.*RuntimeError: no good"):
        trials = run(estimators, time_limits=1).trials
    assert trials.status.tolist() == ["failed", "late", "ok"] * 2
    assert trials["rank"].tolist() == [3, 2, 1] * 2
    assert trials.score.isna().tolist() == [True, False, False] * 2
    assert (trials.elapsed[1], trials.message[2]) == (2, "UserWarning: take care")


def test_a_score_that_is_no_number_is_a_failure():
    with pytest.warns(UserWarning, match="The score is nan"):
        assert set(run(["opf"], scoring=lambda *_: np.nan).trials.status) == {"failed"}


def test_the_duration_is_announced_and_progress_shown(capsys):
    run(progress=True, time_limits=[AMPLE, 300])
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("8 trials to run, 1 at a time: up to 60 min of learning")
    assert "8/8" in err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": []}, "at least one"),
        ({"estimators": ["opf", "opf"]}, "come twice. Pass a dict"),
        ({"strict": "no"}, "True or False"),
        ({"estimators": ["forest"]}, "preset's name"),
        ({"estimators": {1: "opf"}}, "must be some text"),
        ({"estimators": {"a": GaussianNB}}, "must be a classifier"),
        ({"estimators": {"a": LinearRegression()}}, "must be a classifier"),
        ({"estimators": [TimedLearner()]}, "Pass its estimator"),
        ({"time_limits": [1, 0]}, "time_limits"),
        ({"time_limits": None}, "time_limits"),
        ({"time_limits": [1, 1.0]}, "none twice"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"scoring": "f2"}, "f2"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"selections": "best"}, "selection"),
        ({"growth": "triple"}, "growth"),
        ({"n_threads": 10**6}, "can run only"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"preprocessor": "range"}, "preprocessor"),
        ({"data": ([[1.0], [np.nan], [2.0]], [0, 1, 1])}, "NaN"),
        ({"data": (pd.DataFrame({"a": [1, np.inf, 2]}), [0, 1, 1])}, "infinity, in column 'a'"),
        ({"data": ([1, 2, 3], [0, 1, 1]), "preprocessor": None}, "rows and columns"),
        ({"data": (np.eye(3), [0, 1])}, "inconsistent"),
        ({"data": (np.eye(3), [0, 0, 0])}, "two classes"),
        ({"data": (np.eye(3), [0, 1, 2])}, "more rows than classes"),
    ],
)
def test_bad_arguments_are_refused_before_any_trial(settings, message):
    with pytest.raises(ValueError, match=message):
        run(**settings)


def test_a_preprocessor_that_fails_on_a_split_fails_that_repeat_alone():
    kinds = np.array([["rare"], *[["a"], ["b"]] * 20], object)
    data = kinds, np.arange(len(kinds)) % 2
    with pytest.warns(UserWarning, match="The preprocessor raised ValueError: Found unknown"):
        trials = run(data=data, n_repeats=8, random_state=1, preprocessor=OneHotEncoder()).trials
    assert set(map(frozenset, trials.groupby("repeat").status.unique())) == {
        frozenset(["ok"]),
        frozenset(["failed"]),
    }


def test_texts_go_to_a_vectoriser():
    data = ["good film", "bad film", "good play", "bad play"] * 10, [1, 0] * 20
    assert run(data=data, preprocessor=TfidfVectorizer()).trials.score.tolist() == [1] * 4


def test_a_limit_is_found_as_it_is_shown():
    comparison = run(time_limits=[AMPLE, 600.1 + 0.2])
    assert 600.3 not in comparison.time_limits
    assert comparison.best(600.3) == comparison.best(600.1 + 0.2)
