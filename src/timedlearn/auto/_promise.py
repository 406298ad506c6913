"""How much of the time each candidate deserves.

A candidate's loss is extrapolated as a power of its effort. Its promise is its weight in the blend
plus how near that would bring it to the leader, raised while its loss falls fast. The leader's is
about 1, and the race shares out the time in proportion.
"""

import math
from collections.abc import Mapping, Sequence

from timedlearn.auto._contender import Contender

_KEENNESS = 8  # a gain 8% below the leader's halves the nearness
_CHANCE_GAIN = 0.02
_PLATEAU = 0.15  # a learner that has gained less may not have begun to learn
_EARLY_PROMISE = 0.12


def promises(
    contenders: Sequence[Contender],
    weights: Mapping[str, float],
    baseline: float,
    seconds_left: float,
) -> dict[Contender, float]:
    """Rate the contenders that have not finished, given the `baseline`'s loss."""

    def gain(loss: float) -> float:
        return math.log(baseline / min(max(loss, 1e-9), baseline)) + _CHANCE_GAIN

    # Where little is left to chance, losses fall fast and far.
    explained = 1 - min(1.0, min(each.standing.loss for each in contenders) / baseline)
    first_pace = 0.05 + 0.5 * explained**2
    outlooks = {each: each.outlook(seconds_left / 2, first_pace) for each in contenders}
    best_gain = max(gain(outlook.hope) for outlook in outlooks.values())

    rated = {}
    for contender, (hope, pace, is_early) in outlooks.items():
        candidate = contender.candidate
        if contender.is_finished:
            continue
        if not contender.n_turns and seconds_left < candidate.least_seconds:
            rated[contender] = 0.0
        elif hope == math.inf or (is_early and gain(contender.standing.loss) < _PLATEAU):
            rated[contender] = candidate.first_promise
        else:
            nearness = (gain(hope) / best_gain) ** _KEENNESS
            promise = (weights.get(candidate.name, 0) + nearness) * math.sqrt(0.1 + 10 * pace)
            rated[contender] = max(promise, _EARLY_PROMISE * is_early)
    return rated
