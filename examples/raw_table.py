"""Learn from a table as it was exported, with its ids, dates, remarks and gaps, in one second."""

import numpy as np
import pandas as pd

from timedlearn import AutoClassifier

rng, n = np.random.default_rng(0), 6000
moods = rng.choice(["happy with", "asked about", "angry about"], n)
topics = rng.choice(["bill", "line", "router", "contract"], n)
table = pd.DataFrame(
    {
        "customer": [f"C{number:05}" for number in rng.permutation(n)],
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1800, size=n), "D"),
        "remark": [
            f"{mood} the {topic}, call {rng.integers(999)}"
            for mood, topic in zip(moods, topics, strict=True)
        ],
        "plan": rng.choice(["monthly", "yearly", None], n),
        "fee": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(4, 15, n).round(2)),
    }
)
risk = 3 * (moods == "angry about") + 2 * (table.plan == "monthly") + table.joined.dt.year - 2025
churn = np.where(rng.logistic(size=n) < risk, "left", "stayed")

model = AutoClassifier(time_limit=1.0).fit(table[:5000], churn[:5000])
print(model.columns_)
print(model.leaderboard_[["candidate", "score", "log_loss", "weight"]].round(3))
print("Expect a macro-F1 of {score:.3f} +- {uncertainty:.3f}".format(**model.scores_))
print(model.importances(table[5000:], churn[5000:]).round(3))
