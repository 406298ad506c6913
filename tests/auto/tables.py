"""Made-up tables whose right answers are known."""

import numpy as np
import pandas as pd

from timedlearn import AutoClassifier

_FILLER = "the a service line call bill month plan phone my was is again and today with".split()  # noqa: SIM905


def quick(**parameters):
    """A chooser that does not read the clock, and races only boosting unless told otherwise."""
    fixed = {"time_limit": None, "candidates": ["boost"], "n_jobs": 1, "random_state": 0}
    return AutoClassifier(**fixed | parameters)


def noisy(n_rows, seed=0, n_classes=2, shift=0.0):
    """Return rows, labels drawn from a linear model, and its true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    odds = np.exp(1.2 * X[:, :n_classes] - shift * np.arange(n_classes))
    proba = odds / odds.sum(axis=1, keepdims=True)
    return X, (proba.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1), proba


def customers(n_rows, seed=0):
    """A churn table as exported. The weekday, the words, the town and the fee each matter."""
    rng = np.random.default_rng(seed)
    joined = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(1500, size=n_rows), "D")
    is_angry, town = rng.random(n_rows) < 0.3, rng.integers(150, size=n_rows)
    fee = rng.gamma(4, 15, n_rows).round(2)
    words = rng.choice(_FILLER, (n_rows, 8)).astype(object)
    words[np.arange(n_rows), rng.integers(8, size=n_rows)] = np.where(is_angry, "Awful!", "fine")
    logit = 3 * is_angry + 3 * (joined.day_of_week >= 5) + 3 * (town % 3 == 0) + fee / 30 - 6
    frame = pd.DataFrame(
        {
            "customer": [f"C-{seed}-{n:06}" for n in rng.permutation(n_rows)],
            "joined": joined.strftime("%d/%m/%Y"),
            "remark": list(map(" ".join, words)),
            "town": [f"T{n}" for n in town],
            "plan": rng.choice(["basic", "plus", None], n_rows),
            "fee": np.where(rng.random(n_rows) < 0.05, np.nan, fee),
            "country": "NZ",
        }
    )
    return frame, np.where(rng.logistic(size=n_rows) < logit, "yes", "no")
