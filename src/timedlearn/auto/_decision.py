"""From probabilities to labels, in the way that serves a measure best.

The likeliest class gives the best accuracy, but other measures want more of the rare classes. For a
measure made from counts, the best rule gives each row the class that raises the measure fastest
(Koyejo et al. 2014), which is a straight line in each class's probability.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn.auto._calibration import Truth

_LEAST_ROUNDS, _MOST_ROUNDS = 4, 20
_SETTLED = 0.05  # a move of the rule, against the spread of the merits
# A class with few held-out rows is taken to be given as often as it occurs, and to have most of the
# classes' mean F1.
_FEW_ROWS, _RARE_F1 = 3, 0.7


class Rule(NamedTuple):
    """A row gets the class with the largest ``factor * probability - offset``."""

    factors: NDArray[Any]
    offsets: NDArray[Any]

    @classmethod
    def by_prior(cls, prior: NDArray[Any], power: float = 0.0) -> "Rule":
        """Divide by ``prior ** power``: 0 serves accuracy, and 1 balanced accuracy."""
        shares = np.where(prior > 0, np.maximum(prior / prior.max(), 1e-12), 1)
        return cls(shares**-power, np.zeros(len(prior)))

    def decide(self, proba: NDArray[Any]) -> NDArray[np.intp]:
        """Return each row's class, the first of equals."""
        merits = proba * self.factors.astype(proba.dtype)[:, None]
        merits -= self.offsets.astype(proba.dtype)[:, None]
        return (
            (merits[1] > merits[0]).astype(np.intp) if len(merits) == 2 else merits.argmax(axis=0)
        )


def macro_f1_rule(proba: NDArray[Any], truth: Truth, prior: NDArray[Any]) -> Rule:
    """Find the rule for macro-F1, which depends on the F1 that it gives each class.

    One more row for a class raises its F1 by ``(2 * probability - F1) / (rows given + rows true)``.
    Hits are counted half by the labels and half as the probabilities expect, which is steadier.
    Probabilities that vary little make the rule swing, so its steps are halved at each turn.
    """
    rule, true_shares = Rule.by_prior(prior, 0.3), np.maximum(prior, 1e-12)
    trust = prior / (prior + _FEW_ROWS / truth.size)
    spreads, step, last_pull = proba.std(axis=1), 1.0, np.zeros(len(prior))
    for done in range(1, 1 + _MOST_ROUNDS):
        predicted = rule.decide(proba)
        chances = Truth(predicted, truth.weights).of_label(proba)
        hits = truth.weights * ((predicted == truth.labels) + chances) / 2
        given = np.bincount(predicted, truth.weights, len(prior))
        f1 = 2 * np.bincount(predicted, hits, len(prior)) / (true_shares + given)
        f1 = trust * f1 + (1 - trust) * _RARE_F1 * f1.mean()
        sizes = true_shares + trust * given + (1 - trust) * true_shares
        factors, offsets = 2 / sizes - rule.factors, f1 / sizes - rule.offsets
        pull = factors * prior - offsets
        pull -= pull @ prior
        step /= 2 if done == 2 or (done > 2 and pull @ last_pull < 0) else 1
        rule, last_pull = Rule(rule.factors + step * factors, rule.offsets + step * offsets), pull
        is_settled = step * abs(pull) @ prior <= _SETTLED * (rule.factors * spreads) @ prior
        if done >= _LEAST_ROUNDS and is_settled:
            break
    return rule
