"""How far a held-out score may lie from that of the rows to come, and whether it beats chance.

Rubin's bootstrap (1981) draws a weight for each block of rows that vary together, so no class ever
drops out. With few blocks its spread is itself uncertain, which Student's t allows for.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from timedlearn._task.metrics import HeldOut, safe_log
from timedlearn._task.scoring import Scorer

_RESAMPLES, _SLOW_RESAMPLES = 300, 60
# A log likelihood ratio that a blend seldom gets by chance, and more for each of its members.
_CONVINCING, _FOR_EACH_MEMBER = 6.0, 0.3


class Interval(NamedTuple):
    """A 95% interval, within the score's range, and the distance to its farther end."""

    low: float
    high: float
    uncertainty: float


def interval(
    scorer: Scorer, proba: NDArray[Any], predicted: NDArray[Any], held: HeldOut
) -> Interval:
    """Bound the score on as many new rows as the fit had."""
    rng, score = np.random.default_rng(0), scorer.score(proba, predicted, held)
    blocks = np.arange(len(predicted)) if held.blocks is None else held.blocks
    n_blocks, scores = _effective_count(blocks, held), []
    for _ in range(_RESAMPLES if scorer.is_counted else _SLOW_RESAMPLES):
        weights = held.weights * rng.exponential(size=blocks.max() + 1)[blocks]
        scores.append(
            scorer.score(proba, predicted, replace(held, weights=weights / weights.sum()))
        )
    freedom = max(n_blocks - 1, 1.0)
    spread = float(np.std(scores)) * math.sqrt((n_blocks + 1) / freedom)
    spread *= math.sqrt(2 if held.is_in_time else 1 + held.share)  # the new rows vary too
    worst, best = _range(scorer, held)
    unit = best - worst if worst == 0 else abs(score)
    # The bootstrap cannot draw a kind of mistake, or of success, that did not happen.
    counts = np.bincount(held.labels, minlength=len(proba))[scorer.prior > 0]
    unseen = 2 / held.size
    if not scorer.is_accuracy:
        unseen = max(unseen, 1.5 * math.sqrt(((counts + 2.0) ** -2).sum()) / len(counts))
    reach = math.hypot(float(stdtrit(freedom, 0.975)) * spread, unseen * unit)
    low, high = max(score - reach, min(worst, score)), min(score + reach, max(best, score))
    return Interval(low, high, max(score - low, high - score))


def beats_baseline(proba: NDArray[Any], held: HeldOut, prior: NDArray[Any], n_members: int) -> bool:
    """Test the gain in held-out likelihood over that of the classes' shares."""
    gains = safe_log(held.of_label(proba)) - safe_log(prior[held.labels])
    gain, needed = held.mean(gains), _CONVINCING + _FOR_EACH_MEMBER * n_members
    if held.blocks is None or gain * held.size <= needed:
        return bool(gain * held.size > needed)
    n_blocks = _effective_count(held.blocks, held)
    if gain * n_blocks > needed:
        return True
    # A block tells more than one row would, unless its rows are alike.
    freedom = max(n_blocks - 1, 1.0)
    by_block = np.bincount(held.blocks, held.weights * (gains - gain))
    error = math.sqrt((by_block**2).sum() * n_blocks / freedom)
    return bool(n_blocks > 1.5 and gain > 3 * error)


def _effective_count(blocks: NDArray[Any], held: HeldOut) -> float:
    return float(1 / (np.bincount(blocks, held.weights) ** 2).sum())


def _range(scorer: Scorer, held: HeldOut) -> tuple[float, float]:
    """Return the scores of answers that are all wrong, or 0 if that is lower, and all right."""
    sure = np.eye(len(scorer.classes), dtype=np.float32)
    worst, best = (
        scorer.score(sure[:, given], given, held)
        for given in ((held.labels + 1) % len(sure), held.labels)
    )
    return min(worst, 0.0) if worst < best else -math.inf, best if worst < best else math.inf
