"""Several data sets in one comparison."""

import numpy as np
import pytest
from scipy import stats

from tests.comparison.support import AMPLE, Hooked, blobs, outcomes, run
from tests.comparison.test_report import Page
from timedlearn.comparison import Comparison

DATA = {"small": blobs(40), "<b>wide</b>": (np.tile(blobs(60)[0], 2), blobs(60)[1] > 0)}
DATA["large"] = blobs(90)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("several") / "results.jsonl"
    return run(data=[DATA], results_file=path), path.read_bytes()


def test_each_data_set_is_compared_as_if_alone(stored):
    comparison, _ = stored
    assert comparison.datasets == tuple(DATA)
    for name, data in DATA.items():
        assert outcomes(comparison.subset(datasets=name)) == outcomes(run(data=[{name: data}]))
    assert comparison.subset(datasets="large").scores().equals(run(data=DATA["large"]).scores())


def test_the_data_sets_are_ranked_by_mean_score(stored):
    comparison, _ = stored
    means = comparison.trials.pivot_table("score", "dataset", "estimator")
    means = means.loc[list(DATA), ["opf", "knn"]].to_numpy()
    assert comparison.scores().to_numpy() == pytest.approx(means)
    assert comparison.ranks().to_numpy().tolist() == stats.rankdata(-means, axis=1).tolist()
    assert "on 3 data sets. That is too few" in str(comparison.recommendation())
    with pytest.raises(ValueError, match=r"subset\(datasets='small'\)"):
        comparison.plot_samples()


def test_six_wins_on_six_data_sets_are_a_difference_and_failures_rank_last():
    datasets = {f"set {n}": blobs(12 + n) for n in range(6)}
    with pytest.warns(UserWarning, match="6 trials of broken failed"):
        result = run({"broken": Hooked(None), "opf": "opf"}, [datasets], n_repeats=1)
    assert result.ranks().mean().to_dict() == {"broken": 2, "opf": 1}
    assert result.friedman().pvalue == 2 / 2**6


def test_a_run_resumes_in_any_order_of_the_same_data(stored, tmp_path):
    comparison, content = stored
    path = tmp_path / "results.jsonl"
    path.write_bytes(b"".join(content.splitlines(keepends=True)[:10]))
    assert Comparison.load(path).n_repeats == 1
    with pytest.raises(ValueError, match=r"other data \(large: 90 rows"):
        run(data=[DATA | {"large": blobs(91)}], results_file=path)
    with pytest.raises(ValueError, match="other data: the sets are"):
        run(data=DATA["small"], results_file=path)
    run(data=[dict(reversed(DATA.items()))], results_file=path)
    assert outcomes(Comparison.load(path)) == outcomes(comparison)


def test_a_single_data_set_may_be_renamed(tmp_path):
    path = tmp_path / "results.jsonl"
    run(["opf"], [{"old": DATA["small"]}], results_file=path)
    content = path.read_bytes()
    assert len(run(["opf"], [{"new": DATA["small"]}], results_file=path).trials) == 2
    assert (Comparison.load(path).datasets, path.read_bytes()) == (("old",), content)


def test_the_report_names_the_data(stored, tmp_path):
    stored[0].report(tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert {*DATA, "majority class", "Predict (ms)"} <= set(page.texts)
    assert "b" not in page.tags
    assert f"at {AMPLE:g} s, 3 data sets" in page.pictures()[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "at least one"),
        ({1: blobs()}, "must be some text"),
        ({"a": blobs()[0]}, "a is no pair"),
        ({"a": blobs(), "b": (np.eye(3), [0, 0, 0])}, "^b: A comparison needs two classes"),
    ],
)
def test_a_bad_data_set_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        run(data=[data])
