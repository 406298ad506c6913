"""Estimate an ensemble's fit on all rows, by fitting all rows with a few of its rounds.

Small samples mislead about forests and boosting, whose cost rises steeply until the trees are
full and slowly afterwards. But their cost is a fixed part plus a part for each round.
"""

import math

import numpy as np
from sklearn.base import clone

from timedlearn._runtime import Timer, last_step, now
from timedlearn.learning._faults import is_composite
from timedlearn.learning._plan import Plan
from timedlearn.learning._trainer import SHORT_OF_ROWS, LocalTrainer

#: Of the rounds, in the longest rehearsal.
SHARE = 0.1
_MARGIN = 1.25  # since later rounds may grow larger trees


def seconds_for_all_rows(plan: Plan, step: Timer) -> float:
    """Return the estimate; infinity if the estimator has no rounds, or is clearly too slow."""
    prefix, last = last_step(plan.estimator)
    parameters = last.get_params() if hasattr(last, "get_params") else {}
    # Elsewhere `max_iter` bounds a solver, which would warn that it has not converged.
    name = "max_iter" if {"max_iter", "max_leaf_nodes"} <= set(parameters) else "n_estimators"
    rounds = parameters.get(name)
    if not isinstance(rounds, int) or is_composite(last) or (most := int(rounds * SHARE)) < 4:
        return math.inf

    def seconds(few: int) -> float:
        estimator, start = clone(plan.estimator).set_params(**{prefix + name: few}), now()
        LocalTrainer(estimator, plan.rows, None).fit(np.arange(plan.rows.size, dtype=np.int32))
        return now() - start

    try:
        one = seconds(1)
        for few in (most // 2, most):
            taken = seconds(few) if few * one < 2 * step.remaining() else math.inf
            estimate = taken + max(0.0, taken - one) / (few - 1) * (rounds - few)
            if estimate > 2 * step.remaining():
                return math.inf
    except SHORT_OF_ROWS:  # the real fits will tell
        return math.inf
    return _MARGIN * max(estimate, taken / SHARE / 3)  # the second bounds a lucky difference
