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
STEADY = 2.5  # standard errors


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
    blocks, n_blocks = _blocks(held)
    scores = []
    for _ in range(_RESAMPLES if scorer.is_counted else _SLOW_RESAMPLES):
        weights = held.weights * rng.exponential(size=blocks.max() + 1)[blocks]
        resampled = replace(held, weights=weights / weights.sum())
        scores.append(scorer.score(proba, predicted, resampled))
    freedom = max(n_blocks - 1, 1.0)
    spread = float(np.std([each for each in scores if math.isfinite(each)] or [0])) * math.sqrt(
        (n_blocks + 1) / freedom
    )
    spread *= math.sqrt(2 if held.is_in_time else 1 + held.share)  # the new rows vary too

    sure, wrong = np.eye(len(proba), dtype=np.float32), (held.labels + 1) % len(proba)
    worst, best = (scorer.score(sure[:, given], given, held) for given in (wrong, held.labels))
    worst, best = (min(worst, 0.0), best) if worst < best else (-math.inf, math.inf)
    reads_labels = not scorer.is_counted and scorer.score(proba, wrong, held) != score
    unseen = _unseen(scorer, held, predicted if reads_labels else held.labels)
    unseen *= best if worst == 0 else abs(score)
    reach = math.hypot(float(stdtrit(freedom, 0.975)) * spread, unseen)

    # Features that have moved will move on. On the tables that bench/dependent_rows.py tunes on,
    # that cost up to this share of the score's lead over chance.
    chance = rng.permutation(len(predicted))
    lead = score - scorer.score(proba[:, chance], predicted[chance], held) if held.shift else 0.0
    fall = reach + min(held.shift, 1) * max(lead, 0.0)
    low, high = max(score - fall, min(worst, score)), min(score + reach, max(best, score))
    return Interval(low, high, max(score - low, high - score))


def gain_over_baseline(
    proba: NDArray[Any], held: HeldOut, prior: NDArray[Any]
) -> tuple[float, float]:
    """Return the fall in log loss from that of the classes' shares, and its standard error."""
    gains = safe_log(held.of_label(proba)) - safe_log(prior[held.labels])
    return held.mean(gains), _standard_error(gains, held)


def beats_baseline(proba: NDArray[Any], held: HeldOut, prior: NDArray[Any], n_members: int) -> bool:
    """Test the gain in held-out likelihood over that of the classes' shares."""
    gain, error = gain_over_baseline(proba, held, prior)
    needed, n_blocks = _CONVINCING + _FOR_EACH_MEMBER * n_members, _blocks(held)[1]
    # A block tells more than one row would, unless its rows are alike.
    is_steady = n_blocks > 1.5 and gain > STEADY * error
    return bool(gain * (held.size if is_steady else n_blocks) > needed)


def _blocks(held: HeldOut) -> tuple[NDArray[Any], float]:
    """Return each row's block, and the number of equal blocks that would tell as much."""
    blocks = np.arange(len(held.labels)) if held.blocks is None else held.blocks
    return blocks, float(1 / (np.bincount(blocks, held.weights) ** 2).sum())


def _standard_error(values: NDArray[Any], held: HeldOut) -> float:
    blocks, n_blocks = _blocks(held)
    by_block = np.bincount(blocks, held.weights * (values - held.mean(values)))
    return math.sqrt((by_block**2).sum() * n_blocks / max(n_blocks - 1, 1))


def _unseen(scorer: Scorer, held: HeldOut, given: NDArray[Any]) -> float:
    """Allow for a kind of mistake, or of success, that did not happen and so cannot be drawn.

    Rows that share their block's label count for less (Kish's design effect).
    """
    counts = np.bincount(held.labels, minlength=len(scorer.prior))
    is_commonest = (held.labels == counts.argmax()).astype(np.float64)
    apart = _standard_error(is_commonest, replace(held, blocks=None))
    worth = (apart / max(_standard_error(is_commonest, held), apart)) ** 2 if apart else 1.0
    if scorer.is_accuracy:
        return 2 / (worth * held.size + 2)
    n_given = np.bincount(given, minlength=len(counts))
    sizes = worth * np.where(n_given > 0, np.minimum(counts, n_given), counts)[scorer.prior > 0]
    by_class = 1.5 * math.sqrt(((sizes + 2.0) ** -2).sum()) / len(sizes)
    return max(2 / (worth * held.size + 2), by_class)
