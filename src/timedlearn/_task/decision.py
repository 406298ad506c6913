"""From probabilities to labels, in the way that serves a measure best.

The likeliest class gives the best accuracy, but other measures want more of the rare classes. For a
measure made from counts, the best rule gives each row the class that raises the measure fastest
(Koyejo et al. 2014), which is a straight line in each class's probability.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._task.metrics import HeldOut

_LEAST_ROUNDS, _MOST_ROUNDS = 4, 20
_SETTLED = 0.05  # a move of the rule, against the spread of the gains
# A class with few held-out rows is taken to be given as often as it occurs, and to have most of the
# classes' mean F1.
_FEW_ROWS, _RARE_F1 = 3, 0.7


class Rule(NamedTuple):
    """A row gets the class with the largest ``factor * probability - offset``.

    If `factors` is a matrix, a class has a row of them: one for each class's probability.
    """

    factors: NDArray[Any]
    offsets: NDArray[Any]

    @classmethod
    def by_prior(cls, prior: NDArray[Any], power: float = 0.0) -> "Rule":
        """Divide by ``prior ** power``: 0 serves accuracy, and 1 balanced accuracy."""
        shares = np.where(prior > 0, np.maximum(prior / prior.max(), 1e-12), 1)
        return cls(shares**-power, np.zeros(len(prior)))

    @classmethod
    def by_threshold(cls, threshold: float) -> "Rule":
        return cls(np.array([0.0, 1.0]), np.array([-threshold, 0.0]))

    @property
    def threshold(self) -> float:
        """Of two classes, the second is given where its probability is above this."""
        return float((self.factors[0] + self.offsets[1] - self.offsets[0]) / self.factors.sum())

    def decide(self, proba: NDArray[Any]) -> NDArray[np.intp]:
        """Return each row's class, the first of equals."""
        if len(proba) == 2:
            return (proba[1] > self.threshold).astype(np.intp)
        factors = self.factors.astype(proba.dtype)
        gains = (
            proba * factors[:, None] if factors.ndim == 1 else np.einsum("jk,kn", factors, proba)
        )
        gains -= self.offsets.astype(proba.dtype)[:, None]
        return gains.argmax(axis=0)


def expected_gain_rule(gains: NDArray[Any]) -> Rule:
    """Return Bayes's rule, where ``gains[j, k]`` is for giving class j to a row of class k."""
    if len(gains) > 2:
        return Rule(gains, np.zeros(len(gains)))
    (stay, miss), (alarm, hit) = gains
    return Rule.by_threshold((stay - alarm) / (stay - alarm + hit - miss))


def macro_f1_rule(proba: NDArray[Any], held: HeldOut, prior: NDArray[Any]) -> Rule:
    """Find the rule for macro-F1, which depends on the F1 that it gives each class.

    One more row for a class raises its F1 by ``(2 * probability - F1) / (rows given + rows true)``.
    Hits are counted half by the labels and half as the probabilities expect, which is steadier.
    Probabilities that vary little make the rule swing, so its steps are halved at each turn.
    """
    rule, true_shares = Rule.by_prior(prior, 0.3), np.maximum(prior, 1e-12)
    trust = prior / (prior + _FEW_ROWS / held.size)
    spreads, step, last_move = proba.std(axis=1), 1.0, np.zeros(len(prior))
    for done in range(1, 1 + _MOST_ROUNDS):
        predicted = rule.decide(proba)
        chances = HeldOut(predicted, held.weights).of_label(proba)
        hits = held.weights * ((predicted == held.labels) + chances) / 2
        given = np.bincount(predicted, held.weights, len(prior))
        f1 = 2 * np.bincount(predicted, hits, len(prior)) / (true_shares + given)
        f1 = trust * f1 + (1 - trust) * _RARE_F1 * f1.mean()
        sizes = true_shares + trust * given + (1 - trust) * true_shares
        factors, offsets = 2 / sizes - rule.factors, f1 / sizes - rule.offsets
        move = factors * prior - offsets
        move -= move @ prior
        step /= 2 if done == 2 or (done > 2 and move @ last_move < 0) else 1
        rule, last_move = Rule(rule.factors + step * factors, rule.offsets + step * offsets), move
        is_settled = step * abs(move) @ prior <= _SETTLED * (rule.factors * spreads) @ prior
        if done >= _LEAST_ROUNDS and is_settled:
            break
    # Probabilities that hardly vary can leave it on the wrong side of them all.
    return rule if np.ptp(rule.decide(proba)) else Rule.by_prior(prior)
