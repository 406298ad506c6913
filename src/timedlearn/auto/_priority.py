"""How much of the time a setting deserves.

Its loss is extrapolated as a power of its effort. Its priority is its weight in the blend plus how
near that loss would bring it to the leader's, raised while the loss falls fast. The leader's is
about 1. The constants were tuned by hand on bench/test_auto.py's twelve tables.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from timedlearn.auto._trial import Result, Trial

_UNTRIED, _UNTRIED_MODELS = 0.7, {"boost": 2, "trees": 2, "network": 1.5}
HOPELESS = 0.03

_FEWEST_TREES = 4  # by which a forest can be judged
_KEENNESS = 8  # a gain 8% below the leader's halves the nearness
_CHANCE_GAIN = 0.02
_PLATEAU = 0.15  # a learner that has gained less may not have begun to learn
_WARMING_UP, _LEAST = 0.12, 0.01


class Priorities:
    """Rates trials and families at one moment, with `seconds` of work to come."""

    def __init__(
        self,
        trials: Collection[Trial],
        results: Iterable[Result],
        weights: Mapping[Any, float],
        baseline: float,
        seconds: float,
    ) -> None:
        self._baseline, self._weights = baseline, weights
        self._families: dict[Any, list[Result]] = {}
        least = baseline
        for result in results:
            self._families.setdefault(result.setting.family, []).append(result)
            least = min(least, result.loss) if result.setting.may_blend else least
        # Where little is left to chance, losses fall fast and far.
        self._first_decay = 0.05 + 0.5 * (1 - least / baseline) ** 2
        # A trial that has had only one stage is taken to be falling as fast as any.
        decay = max([self._first_decay, *(trial.decay or 0 for trial in trials)])
        self._expected = {trial: trial.expected_loss(seconds / 2, decay) for trial in trials}
        hopes = [loss for trial, loss in self._expected.items() if trial.setting.may_blend]
        self._best_gain = self._gain(min([least, *hopes]))

    def of_trial(self, trial: Trial) -> float:
        # One that makes its features may have had no time left to learn from them.
        is_unproven = trial.setting.features != "plain" or trial.effort < _FEWEST_TREES
        if trial.is_warming_up and (is_unproven or self._gain(trial.loss) < _PLATEAU):
            return _UNTRIED_MODELS.get(trial.setting.model, _UNTRIED)
        decay = self._first_decay if trial.decay is None else trial.decay
        priority = self._rated(self._expected[trial], self._weights.get(trial.setting, 0), decay)
        return max(priority, _WARMING_UP * trial.is_warming_up)

    def of_family(self, family: Any) -> float:
        """Rate a further setting by those of its family so far."""
        if not (results := self._families.get(family)):
            return _UNTRIED
        weight = sum(self._weights.get(result.setting, 0) for result in results)
        loss = min(result.loss for result in results)
        return self._rated(loss, weight, self._first_decay / (1 + len(results)) ** 2)

    def _rated(self, loss: float, weight: float, decay: float) -> float:
        nearness = min(1.0, self._gain(loss) / self._best_gain) ** _KEENNESS
        return max(_LEAST, (weight + nearness) * math.sqrt(0.1 + 10 * decay))

    def _gain(self, loss: float) -> float:
        return math.log(self._baseline / min(max(loss, 1e-9), self._baseline)) + _CHANCE_GAIN
