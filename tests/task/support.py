"""Quick fits of the chooser, whose results do not depend on the clock."""

import numpy as np
import pandas as pd

from timedlearn import AutoClassifier


def chooser(**settings):
    defaults = {"time_limit": None, "max_iter": 1, "candidates": ["boost"], "random_state": 0}
    return AutoClassifier(n_jobs=1, **defaults | settings)


def noisy(n_rows, seed=0, cut=0.0, width=3):
    """Return a frame whose first column, with as much noise, decides between "No" and "Yes"."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, width))).add_prefix("x")
    return X, np.where(X.x0 + rng.normal(size=n_rows) > cut, "Yes", "No")
