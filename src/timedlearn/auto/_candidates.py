"""From the user's `candidates` to the settings that race: the portfolio's, and the user's own."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from timedlearn._checks import is_classifier
from timedlearn._runtime import capabilities_of
from timedlearn._table import listed
from timedlearn.auto import _estimators
from timedlearn.auto._data import WIDE, Data, Part, wants_crosses
from timedlearn.auto._learners import Boosted, Forest, Kernel, Learner, Neural
from timedlearn.auto._portfolio import PORTFOLIO

BASELINE = "baseline"

_LEARNERS: dict[str, Callable[..., Learner]] = {
    "boost": Boosted,
    "trees": Forest,
    "network": Neural,
    "kernel": Kernel,
    "lsvm": _estimators.LinearSVM,
    "ksvm": _estimators.gaussian_svm,
    "knn": _estimators.neighbours,
    "opf": _estimators.optimum_paths,
}
_HOLD_ROWS = ("ksvm", "knn", "opf")
_FEATURES_COST = {"crossed": 6, "pairs": 3}  # about as measured on Adult and Covertype
_MODELS_COST = {"boost": 0, "trees": 0, "estimator": 0, "network": 0.3}
_RANDOMISED = ("boost", "trees", "network")


@dataclass(frozen=True, eq=False)
class Setting:
    """One way to run a candidate, under the name that the leaderboard shows."""

    candidate: str
    model: str
    features: str
    parameters: Mapping[str, Any]
    #: If not, it holds rows, and only gets a short turn to show what it would have added.
    may_blend: bool = True

    @property
    def family(self) -> tuple[str, str]:
        """The settings of a family do about as well as each other on one table."""
        return self.candidate, self.features

    @property
    def is_randomised(self) -> bool:
        """Whether another seed gives another model, so that the mean of both is better."""
        return self.model in _RANDOMISED

    @property
    def is_estimator(self) -> bool:
        """Whether it is fitted afresh at every stage, and so cannot pause."""
        return self.model not in (*_RANDOMISED, "kernel")

    @property
    def is_slow_to_call(self) -> bool:
        return self.is_estimator and self.model != "lsvm"

    @property
    def is_foreign(self) -> bool:
        estimator = self.parameters.get("estimator")
        return estimator is not None and not capabilities_of(estimator).always_cancellable

    @property
    def first_cost(self) -> float:
        """The time to its first result, in first stages of boosting. Plain trees come at once."""
        if self.features in _FEATURES_COST:
            return _FEATURES_COST[self.features]
        return _MODELS_COST.get(self.model, 1)

    def suits(self, data: Data) -> bool:
        if self.features == "plain":
            return True
        return (self.features == "screened") == (data.width > WIDE)

    def is_called_for(self, data: Data) -> bool:
        """Tell whether the table's shape says to try it before its place in the portfolio."""
        if self.features == "crossed":
            return wants_crosses(data.schema)
        # A table too large for folds has time for few settings, and may favour any kind of model.
        return data.split.n_folds == 1 and self.model in _RANDOMISED and not self.parameters

    def learner(self, data: Data, part: Part, seed: int) -> Learner:
        start = _LEARNERS.get(self.model, _estimators.EstimatorLearner)
        return start(data, part, self.features, seed, **self.parameters)


def settings_for(candidates: Any, keep_rows: bool) -> list[Setting]:
    """Check a list of names, classifiers and (name, classifier) pairs, or their dict.

    The first settings of those that are named come first, in the user's order.
    """
    if candidates is None:
        settings = [
            Setting(model, model, features, parameters, keep_rows or model not in _HOLD_ROWS)
            for model, features, parameters in PORTFOLIO
        ]
        first = {each.candidate: each for each in reversed(settings)}
        return [each for each in settings if each.may_blend or each is first[each.candidate]]
    items = list(candidates.items()) if isinstance(candidates, Mapping) else candidates
    if not isinstance(items, list | tuple) or not items:
        raise ValueError(f"candidates must be a list of names and classifiers; got {candidates!r}.")
    names = {BASELINE}
    ranked: list[tuple[int, Setting]] = []
    for item in items:
        is_pair = isinstance(item, list | tuple) and len(item) == 2
        own = _settings_of(item[1] if is_pair else item)
        name = stem = str(item[0]) if is_pair else own[0][1].candidate
        number = 1
        while name in names:
            number += 1
            name = f"{stem} {number}"
        names.add(name)
        first_plain = next(rank for rank, each in own if each.features == "plain")
        ranked += [(r * (r > first_plain), replace(each, candidate=name)) for r, each in own]
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def order_for(settings: list[Setting], data: Data, most: int) -> list[Setting]:
    """Keep up to `most` of each family of the settings that suit a table, in their order for it."""
    counts: Counter[tuple[str, str]] = Counter()
    ranked: list[tuple[float, Setting]] = []
    for setting in settings:
        if setting.suits(data) and counts[setting.family] < most:
            is_early = setting.is_called_for(data)
            is_first = not ranked or (setting.model == "boost" and not setting.parameters)
            ranked.append(
                (0 if is_first else 1 + setting.first_cost if is_early else math.inf, setting)
            )
            counts[setting.family] += 1
    return [setting for _, setting in sorted(ranked, key=lambda pair: pair[0])]


def _settings_of(item: Any) -> list[tuple[int, Setting]]:
    """Return a candidate's settings, each with its place in the portfolio."""
    if isinstance(item, str) and item in _LEARNERS:
        return [(n, Setting(item, *entry)) for n, entry in enumerate(PORTFOLIO) if entry[0] == item]
    if isinstance(item, str) or not is_classifier(item):
        raise ValueError(
            f"A candidate must be a classifier or one of {listed(list(_LEARNERS))}; got {item!r}."
        )
    return [(0, Setting(type(item).__name__, "estimator", "plain", {"estimator": item}))]
