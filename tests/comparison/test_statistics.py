from itertools import permutations, product

import numpy as np
import pytest
import scikit_posthocs
from scipy import stats

from tests.comparison.support import made_up
from timedlearn.comparison import _permutation


def bars(comparison):
    """The contestants under each bar of the diagram."""
    means = comparison.ranks().mean()
    lines = comparison.plot_critical_difference().axes[0].lines
    ends = [line.get_xdata() for line in lines if line.get_gid() == "alike"]
    return [set(means.index[means.between(*pair)]) for pair in ends]


def test_the_papers_critical_difference():
    assert round(made_up(np.zeros((100, 4))).critical_difference, 4) == 0.4690


def made_up_scores(seed, n, k):
    """With ties if the seed is even."""
    return np.round(
        np.random.default_rng(seed).normal(np.linspace(0, 1.5, k), size=(n, k)), seed % 2
    )


@pytest.mark.parametrize(("seed", "n", "k"), [(0, 45, 3), (1, 31, 6)])
def test_many_repeats_agree_with_scipy_and_scikit_posthocs(seed, n, k):
    scores = made_up_scores(seed, n, k)
    comparison = made_up(scores)
    assert comparison.friedman() == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))
    pvalues = scikit_posthocs.posthoc_nemenyi_friedman(scores).to_numpy()
    assert comparison.nemenyi().to_numpy() == pytest.approx(pvalues, abs=1e-9)


@pytest.mark.parametrize("is_drawn", [False, True])
@pytest.mark.parametrize(("seed", "n", "k"), [(0, 5, 3), (1, 5, 3), (2, 3, 4), (3, 2, 5)])
def test_few_repeats_agree_with_trying_every_order(seed, n, k, is_drawn, monkeypatch):
    monkeypatch.setattr(_permutation, "_null", _permutation._null.__wrapped__)
    if is_drawn:
        monkeypatch.setattr(_permutation, "_MOST_SUMS", 0)
    comparison = made_up(made_up_scores(seed, n, k))
    ranks = comparison.ranks().to_numpy()
    sums = np.array(list(product(*map(permutations, ranks)))).sum(axis=1)
    seen, tolerance = ranks.sum(axis=0), 0.01 if is_drawn else 1e-9
    friedman = ((sums**2).sum(axis=1) >= (seen**2).sum()).mean()
    pairs = (np.ptp(sums, axis=1) >= abs(seen[:, None] - seen)[..., None]).mean(axis=2)
    assert comparison.friedman().pvalue == pytest.approx(friedman, abs=tolerance)
    assert comparison.nemenyi().to_numpy() == pytest.approx(pairs, abs=tolerance)


@pytest.mark.parametrize(("seed", "n", "k"), [(0, 12, 4), (1, 9, 6), (2, 40, 5)])
def test_the_diagram_and_the_advice_follow_the_tests(seed, n, k):
    comparison = made_up(made_up_scores(seed, n, k))
    names, drawn = comparison.ranks().columns, bars(comparison)
    alike = comparison.nemenyi().to_numpy() >= 0.05
    assert comparison.friedman().pvalue < 0.05
    assert not alike.all()
    for i, j in zip(*np.triu_indices(k, 1), strict=True):
        assert any({names[i], names[j]} <= bar for bar in drawn) == alike[i, j]
    advice = comparison.recommendation()
    assert {advice.estimator, *advice.tied_with} == set(
        names[alike[names.get_loc(advice.estimator)]]
    )


@pytest.mark.parametrize(("k", "fewest"), [(2, 6), (3, 3), (5, 3), (6, 2)])
def test_too_few_repeats_are_called_so(k, fewest):
    few, enough = (made_up([np.arange(k)] * n) for n in (fewest - 1, fewest))
    assert few.summary().leader.all()
    assert f"too few to show any difference: it takes {fewest} repeats" in str(few.recommendation())
    assert not enough.summary().leader.all()
    assert "too few" not in str(enough.recommendation())


def test_the_same_ranking_in_every_repeat():
    comparison = made_up([[0.7, 0.9, 0.8]] * 30)
    assert comparison.friedman().statistic == pytest.approx(60)
    assert comparison.best(1) == "b"
    assert comparison.recommendation().tied_with == ()
    assert "use b" in str(comparison.recommendation())
    assert bars(comparison) == []


def test_equal_scores_are_a_tie_and_no_nan():
    comparison = made_up(np.ones((10, 3)))
    assert comparison.friedman() == (0, 1)
    assert (comparison.nemenyi() == 1).all(axis=None)
    assert "cannot be told apart from b, c" in str(comparison.recommendation())
    assert bars(comparison) == [{"a", "b", "c"}]
    assert comparison.summary().leader.all()


@pytest.mark.parametrize(("wins", "losses", "ties"), [(4, 0, 0), (5, 0, 1), (9, 1, 0), (60, 40, 3)])
def test_two_contestants_give_the_exact_sign_test(wins, losses, ties):
    comparison = made_up([[1, 0]] * wins + [[0, 1]] * losses + [[1, 1]] * ties)
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert comparison.friedman().pvalue == pytest.approx(exact)
    assert comparison.nemenyi().loc["a", "b"] == pytest.approx(exact)
    assert comparison.recommendation().tied_with == (() if exact < 0.05 else ("b",))


def test_one_contestant_and_one_repeat():
    comparison = made_up([[0.5]])
    assert (comparison.best(), comparison.critical_difference) == ("a", 0)
    assert comparison.nemenyi().to_numpy().tolist() == [[1]]
    assert "only contestant" in str(comparison.recommendation())


def test_late_trials_rank_below_punctual_ones_and_failed_trials_last():
    comparison = made_up([[np.nan, 0.9, -5, np.nan, 0.8]], late={(0, 1), (0, 4)})
    assert comparison.ranks().to_numpy().tolist() == [[4.5, 2, 1, 4.5, 3]]
    assert comparison.trials["rank"].tolist() == [4.5, 2, 1, 4.5, 3]


def test_the_summary_counts_failures_and_averages_the_rest():
    comparison = made_up([[0.9, 0.1], [0.7, 0.1], [np.nan, 0.1], [0.8, 0.1]], late={(3, 1)})
    a, b = comparison.summary().itertuples()
    assert (a.score_mean, a.score_std, a.mean_rank) == pytest.approx((0.8, 0.1, 1.25))
    assert (a.failed, a.late, b.failed, b.late, a.n_train_mean) == (1, 0, 0, 1, 2)
    assert "It failed in 1 of 4 repeats" in str(comparison.recommendation())


def test_one_that_always_failed_is_ranked_but_is_no_leader():
    comparison = made_up([[np.nan, 0.5]] * 2)
    assert comparison.summary()[["mean_rank", "leader"]].values.tolist() == [[1, True], [2, False]]
    assert "only contestant with a score" in str(comparison.recommendation())


def test_nothing_is_recommended_if_all_failed():
    with pytest.raises(ValueError, match="Every trial at 1 s failed: it broke"):
        made_up(np.full((3, 2), np.nan)).best()


def test_a_subset_is_ranked_anew():
    subset = made_up([[3, 2, 1]] * 4).subset(estimators=["c", "b"])
    assert subset.ranks().mean().to_dict() == {"b": 1, "c": 2}
    assert len(subset.trials) == 8
    with pytest.raises(ValueError, match="one of 'b', 'c'; got 'a'"):
        subset.subset(estimators="a")


def test_a_limit_that_was_not_run():
    with pytest.raises(ValueError, match=r"one that was run \(1\); got 2"):
        made_up([[1, 2]]).best(2)
