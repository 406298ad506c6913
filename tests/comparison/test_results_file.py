import codecs
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform, uniform
from sklearn.compose import make_column_selector
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from tests.comparison.support import (
    AMPLE,
    Accuracy,
    blobs,
    outcomes,
    run,
    run_on_two_sets,
    run_with_functions,
)
from tests.support import ROOT
from timedlearn import KNNClassifier
from timedlearn.cli import main
from timedlearn.comparison import Comparison, _results_file
from timedlearn.comparison._fingerprint import describe, digest_data

#: Written by timedlearn 0.1.0. Never write them anew: they stand for the files that users have.
VERSION_1 = Path(__file__).with_name("version-1")
VERSION_2 = Path(__file__).with_name("version-2")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.jsonl"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("first") / "results.jsonl"
    return outcomes(run(results_file=path)), path.read_bytes()


@pytest.fixture
def finished(path, first_run):
    path.write_bytes(first_run[1])
    return first_run[0]


def test_a_file_of_version_1_opens(tmp_path):
    comparison = Comparison.load(VERSION_1 / "finished.jsonl")
    assert comparison.trials.status.value_counts().to_dict() == {"ok": 12, "failed": 8, "late": 4}
    assert comparison.time_limits == (0.1, 5)
    best = comparison.summary().iloc[0]
    assert (best.estimator, best.selection, best.score_mean) == (
        "opf",
        "errors",
        pytest.approx(0.720491),
    )
    assert comparison.correlation("opf (errors)", 5).iloc[0, 1] == pytest.approx(0.0915018)
    assert "majority class" not in comparison.to_text()
    comparison.subset(estimators="opf", selections="errors").report(tmp_path / "report.html")


def test_a_file_of_version_1_with_functions_resumes(path):
    shutil.copy(VERSION_1 / "functions.jsonl", path)
    assert run_with_functions(path).trials.score.tolist() == [0.140625, 0.140625, 0.0625, 0.140625]
    assert path.read_bytes().startswith((VERSION_1 / "functions.jsonl").read_bytes())


def test_a_file_of_version_1_from_the_command_line_resumes(path):
    shutil.copy(VERSION_1 / "command-line.jsonl", path)
    settings = ["--time-limits", "600", "--repeats", "2", "--jobs", "1", "--results", str(path)]
    assert main(["compare", str(VERSION_1 / "fruit.csv"), *settings]) == 0
    assert Comparison.load(path).trials.status.tolist() == ["ok"] * 8


def test_a_finished_file_of_version_2_opens_and_suits_todays_presets(path):
    shutil.copy(VERSION_2 / "finished.jsonl", path)
    presets = ["opf", "knn", "lsvm", "ksvm", "boost", "trees", "auto"]
    for comparison in (Comparison.load(path), run_on_two_sets(path, presets, 0.2)):
        assert comparison.datasets == ("numbers", "mixed")
        best = comparison.summary().iloc[0]
        assert (best.estimator, best.selection) == ("boost", "all")
        assert best.score_mean == pytest.approx(0.824107)
        assert comparison.friedman() == pytest.approx((10.0714286, 0.0547619))
    assert path.read_bytes() == (VERSION_2 / "finished.jsonl").read_bytes()


def test_a_file_of_version_2_resumes_on_the_same_halves(path):
    shutil.copy(VERSION_2 / "unfinished.jsonl", path)
    trials = run_on_two_sets(path, ["opf", "trees"], AMPLE).trials
    assert trials.status.tolist() == ["ok"] * 8
    # The last of these is missing from the file. It is what the release that began it gave.
    expected = [0.593301, 0.524672, 0.784689, 0.7]
    assert trials.score[trials.estimator == "opf"].tolist() == pytest.approx(expected, abs=1e-6)
    assert path.read_bytes().startswith((VERSION_2 / "unfinished.jsonl").read_bytes())


def test_a_parameter_that_a_file_lacks_must_be_at_its_default(path, finished):
    path.write_bytes(path.read_bytes().replace(b'"weights": "uniform"', b'"gone": 1'))
    assert outcomes(run(results_file=path)) == finished
    with pytest.raises(ValueError, match="weights"):
        run({"opf": "opf", "knn": KNNClassifier((1, 3, 5), weights="distance")}, results_file=path)


def test_a_finished_file_opens_and_runs_nothing_again(path, finished):
    content = path.read_bytes()
    assert outcomes(Comparison.load(path)) == finished
    assert outcomes(run(results_file=path, random_state=None)) == finished
    assert path.read_bytes() == content


@pytest.mark.slow
def test_a_killed_run_resumes_with_nothing_lost_or_repeated(path, tmp_path):
    script = (
        "import sys; from tests.comparison.support import *;"
        "run(results_file=sys.argv[1], scoring=Accuracy(sys.argv[2], 3), n_repeats=3)"
    )
    child = subprocess.run([sys.executable, "-c", script, path, tmp_path], cwd=ROOT)
    assert (child.returncode, (tmp_path / "died").exists()) == (1, True)
    partial, before = Comparison.load(path), path.read_bytes()
    assert (len(partial.trials), partial.n_repeats) == (3, 1)
    assert partial.trials["rank"].isna().tolist() == [False, False, True]

    scorer = Accuracy(tmp_path, 3)
    resumed = run(results_file=path, scoring=scorer, n_repeats=3)
    assert len(scorer.marks()) == 6
    assert path.read_bytes().startswith(before)
    assert outcomes(resumed) == outcomes(run(scoring="accuracy", n_repeats=3))


def test_a_file_cut_anywhere_resumes(path, finished):
    content = path.read_bytes()
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == 10)
    cuts = [0, 40, ends[0], ends[1] - 1, ends[3] + 9]
    for cut, tail in [*((cut, b"") for cut in cuts), (ends[2] + 1, bytes(99))]:
        path.write_bytes(content[:cut] + tail)
        assert outcomes(run(results_file=path)) == finished
        assert outcomes(Comparison.load(path)) == finished
        assert path.read_bytes().startswith(content[: max([0, *ends[ends <= cut]])])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\n" + text.replace(b"\n", b" \n\n"),
        lambda text: text.replace(b'"status"', b'"later": 1, "status"'),
    ],
)
def test_a_file_that_was_saved_again_resumes(path, finished, resave):
    path.write_bytes(resave(b"".join(path.read_bytes().splitlines(keepends=True)[:3])))
    assert outcomes(run(results_file=path)) == outcomes(Comparison.load(path)) == finished


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": (blobs()[0] + 1e-9, blobs()[1])}, "other data"),
        ({"data": (blobs()[0], blobs()[1][::-1])}, "other data"),
        ({"estimators": ["opf"]}, r"estimators is \['opf', 'knn'\] there and \['opf'\] here"),
        ({"estimators": {"opf": "opf", "knn": KNNClassifier(3)}}, "knn.KNNClassifier.n_neighbors"),
        ({"time_limits": 601}, "time_limits"),
        ({"n_repeats": 3}, "n_repeats is 2 there and 3 here"),
        ({"scoring": "accuracy"}, "scoring"),
        ({"random_state": 1}, "random_state"),
        ({"selections": "random"}, "selections"),
        ({"growth": 0.1}, "growth"),
        ({"max_test_size": 9}, "max_test_size"),
        ({"preprocessor": MinMaxScaler()}, "preprocessor"),
    ],
)
def test_other_data_or_settings_are_refused(path, finished, settings, message):
    content = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run(results_file=path, **settings)
    assert path.read_bytes() == content


def test_descriptions_tell_objects_apart_and_hold_no_address():
    def examples():
        forests = [RandomForestClassifier(class_weight={0: 1, 1: w}) for w in (1, 2)]
        steps = [FunctionTransformer(f) for f in (np.log, np.sqrt, lambda X: X)]
        scorers = [make_scorer(fbeta_score, beta=beta) for beta in (1, 2)]
        scorers += [make_scorer(lambda a, b: 1), bound(1), bound(2)]
        vague = [
            loguniform(1, 2),
            loguniform(1, 3),
            uniform(1, 3),
            *map(make_column_selector, "ab"),
        ]
        others = [np.random.RandomState(0), np.nan]
        return [*map(make_pipeline, forests + steps), *scorers, *vague, *others]

    def bound(beta):
        return lambda model, X, y: fbeta_score(y, model.predict(X), beta=beta)

    texts = [json.dumps(describe(example), allow_nan=False) for example in examples()]
    assert texts == [json.dumps(describe(example)) for example in examples()]
    assert len(set(texts)) == len(texts)


def test_a_description_ignores_a_function_s_own_notes():
    calls = []

    def score(*_):
        calls.append(1)
        return score

    before = describe(score)
    score()
    assert describe(score) == before


def test_the_digest_follows_values_and_not_layout():
    def digest(X):
        return digest_data(X, ["a", "b"], np.array([0, 1], np.int32))

    X = np.array([[1, 2], [3, 4]])
    assert digest(X) == digest(np.asfortranarray(X, np.float32)) != digest(X.T)
    frames = [pd.DataFrame({"kind": ["x", last]}) for last in "yyz"]
    assert digest(frames[0]) == digest(frames[1]) != digest(frames[2])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"x,y\n1,2\n", "not a results file"),
        (lambda text: b"notes without a line break", "not a results file"),
        (lambda text: text.decode().encode("utf-16"), "UTF-16"),
        (lambda text: text.replace(b'"version": 2', b'"version": 3'), "version 3.*Upgrade"),
        (lambda text: text.replace(b'"n_repeats": 2', b'"n_repeats": 0'), "line 1.*no trials"),
        (lambda text: text.replace(b'{"estimator"', b'{estimator"'), "line 2.*not a JSON"),
        (lambda text: text.replace(b'"repeat": 1', b'"repeat": 7'), "line 4.*not in the plan"),
        (lambda text: text.replace(b'"repeat": 1', b'"repeat": 0'), "line 4.*repeats the trial"),
        (lambda text: text.replace(b'"repeat": 1', b'"repeat": "1"'), "line 4.*repeat cannot be"),
        (lambda text: text.replace(b'"n_train"', b'"n"'), "line 2.*n_train is missing"),
        (lambda text: text.replace(b'"ok"', b'"failed"'), "line 2.*does not go with score"),
        (lambda text: text.replace(b'"support": "', b'"support": "AAAA'), "line 2.*support"),
        (lambda text: text.replace(b", -1]", b", 3]"), "line 2.*points"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_and_kept(path, finished, damage, message):
    content = damage(path.read_bytes())
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        Comparison.load(path)
    with pytest.raises(ValueError, match=message):
        run(results_file=path)
    assert path.read_bytes() == content


def test_a_file_with_no_complete_repeat_says_so(path, finished):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:2]))
    assert len(Comparison.load(path).trials) == 1
    with pytest.raises(ValueError, match="No repeat is complete yet: 1 of 4"):
        Comparison.load(path).summary()
    path.write_bytes(b"")
    with pytest.raises(ValueError, match="holds no comparison"):
        Comparison.load(path)
    with pytest.raises(ValueError, match="not a regular file"):
        run(results_file=path.parent)


def test_a_second_run_is_refused_but_a_reader_is_not(path):
    def score(*_):
        with pytest.raises(ValueError, match="Another run is writing"):
            run(results_file=path)
        return len(Comparison.load(path).trials)

    assert run(results_file=path, scoring=score).trials.score.tolist() == [0, 1, 2, 3]
    assert list(path.parent.iterdir()) == [path]


def test_a_file_system_without_locks_gets_a_warning(path, monkeypatch):
    def no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(_results_file.FileLock, "acquire", no_locks)
    with pytest.warns(UserWarning, match="cannot be locked"):
        assert len(run(results_file=path).trials) == 4


def test_a_full_disk_loses_no_finished_trial(path, finished, monkeypatch):
    class Filling(_results_file.FileIO):
        def write(self, data):
            room = limit - os.fstat(self.fileno()).st_size
            if room <= 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:room])

    limit = path.stat().st_size - 150
    path.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(_results_file, "FileIO", Filling)
        with pytest.raises(OSError, match=r"No space left.*same call resumes"):
            run(results_file=path)
    assert path.read_bytes().endswith(b"}\n")
    assert len(Comparison.load(path).trials) == 3
    assert outcomes(run(results_file=path)) == finished


def test_a_call_that_fails_at_once_does_not_claim_the_file(path):
    with pytest.raises(ZeroDivisionError):
        run(results_file=path, preprocessor=FunctionTransformer(lambda X: 1 / 0))
    assert len(run(results_file=path).trials) == 4
