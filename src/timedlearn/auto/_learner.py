"""One fit of an `AutoClassifier`, for the driver: check the input, prepare the rows, run the race.

The first step is the baseline, so that there always is a model. All else, typing and encoding
included, happens under the deadline.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from timedlearn._checks import (
    check_integer,
    check_labels,
    check_names,
    check_seed,
    check_weights,
    weigh_classes,
)
from timedlearn._runtime import Finished, Step, Timer, attempt, scope_end, thread_count, warm_start
from timedlearn._table import given_kinds
from timedlearn.auto._assessment import Assessment
from timedlearn.auto._blend import Blend
from timedlearn.auto._candidates import candidates_from
from timedlearn.auto._contender import Standing
from timedlearn.auto._data import Data, Plan, wants_more_rows
from timedlearn.auto._decision import Rule
from timedlearn.auto._inputs import as_table, check_groups, names_of
from timedlearn.auto._race import Race, Result
from timedlearn.auto._scoring import Scorer, check_scoring
from timedlearn.auto._split import Labelled, class_shares

_BASELINE_ROWS = 2**16
_BRIEF_CELLS = 2**14  # so small a table gets a real model however short the limit
_BRIEF_SECONDS = 0.5


@dataclass(frozen=True)
class Progress:
    """What a later fit needs to go on, short of the encoded rows and the trainers."""

    plan: Plan
    standings: dict[str, Standing]
    best: Result | None
    seconds: float
    seed: int


class LiveRace:
    """Holds a race for `warm_start`, but not in a pickle or a copy."""

    def __init__(self, race: Race | None = None, candidates: Any = None) -> None:
        self.race, self.candidates = race, candidates

    def __reduce__(self) -> tuple[Any, ...]:
        return LiveRace, ()


class Chooser:
    """The learner. Its models are dicts of fitted attributes."""

    def __init__(
        self, draft: Any, timer: Timer, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> None:
        check_integer("max_iter", draft.max_iter, optional=True)
        check_scoring(draft.scoring)
        self.draft, self.timer, self.threads = draft, timer, thread_count(draft.n_jobs)
        self.candidates = candidates_from(draft.candidates)
        self.limit = max(0.0, min(draft.time_limit or np.inf, scope_end() - timer.start))

        self.X = as_table(X)
        check_names(draft, self.X, reset=True)
        n_rows = self.X.shape[0]
        draft.classes_, labels = check_labels(y, n_rows)
        weights = check_weights(sample_weight, n_rows)
        weights = weigh_classes(draft.class_weight, draft.classes_, labels, weights)
        if weights is not None and not weights.any():
            raise ValueError("class_weight and sample_weight leave every row a weight of zero.")
        self.table = Labelled(labels, len(draft.classes_), weights, check_groups(groups, n_rows))
        self.names = names_of(self.X)
        self.given = given_kinds(draft.columns, self.names)

        goes_on = warm_start.continues(draft, self.X, labels, weights)
        self.earlier: Progress | None = vars(draft).get("_progress") if goes_on else None
        self.seed = check_seed("random_state", draft.random_state) % 2**31
        self.seed = self.earlier.seed if self.earlier else self.seed
        self.race: Race | None = None
        self.kinds = ["ignored"] * len(self.names)
        self.has_begun, self.obstacle = False, ""
        if draft.iteration_time_limit:  # it may be too short for the encoding, which is no step
            attempt(timer, self._prepare)

    def advance(self, seconds: float) -> Step | Finished:
        step = Timer(seconds)
        if not self.has_begun:
            self.has_begun = True
            return Step(self._first_model(), None)
        if self.race is None and not self.obstacle:
            self._prepare()
            return Step(self._model(), None)
        if self.race is None or (self.race.is_finished and not self.race.has_news):
            return Finished("converged")
        if self.race.best and step.remaining() < 2.5 * self.race.blending_seconds:
            is_last = self.timer.remaining() < 2.5 * self.race.blending_seconds + 1e-3
            return Finished("time_limit" if is_last else "iteration_time_limit")
        names = self.race.run(step)
        self.race.blend(step)
        return Step(self._model(), self._record(names))

    def attributes(self, model: dict[str, Any]) -> dict[str, Any]:
        return model

    def _first_model(self) -> dict[str, Any]:
        is_small = self.X.shape[0] * self.X.shape[1] <= _BRIEF_CELLS
        if self.race is None and is_small and self.limit <= _BRIEF_SECONDS and not self.earlier:
            self._prepare()
            if self.race is not None:
                self.race.open(Timer(_BRIEF_SECONDS))
        return self._model()

    def _prepare(self) -> None:
        earlier, seconds = self.earlier, self.limit
        if self.timer.elapsed() > seconds / 5:  # reading the labels of a long table
            seconds = max(0.0, self.timer.remaining()) / 2
        if earlier is None:
            data = Data.prepare(self.X, self.table, self.given, seconds, self.seed)
            self.kinds = data.plan.features.kinds
            self.obstacle = data.obstacle()
            race = None if self.obstacle else Race(data, self.candidates, {}, self.seed)
        else:
            race = self._resumed(earlier, seconds + earlier.seconds)
        if race is not None:
            scorer = Scorer(self.draft.scoring, self.draft.classes_)
            if scorer.reads_rows:
                scorer.X = _safe_indexing(self.X, race.data.split.rows[: race.data.split.n_held])
            race.begin(self.timer, self.limit, scorer, self.threads)
            self.race = race

    def _resumed(self, earlier: Progress, seconds: float) -> Race:
        is_wider = wants_more_rows(earlier.plan, self.X.shape[0], seconds)
        live = self.draft._live
        if live.race and live.candidates is self.draft.candidates and not is_wider:
            return live.race
        data = Data.resume(self.X, self.table, earlier.plan, seconds, self.seed + 1)
        standings = {name: standing.copy() for name, standing in earlier.standings.items()}
        for standing in standings.values():
            if is_wider or standing.note:
                standing.n_settings_done, standing.note = 0, ""
        race = Race(data, self.candidates, standings, self.seed + len(self.draft.history_))
        race.best = earlier.best
        return race

    def _baseline(self) -> dict[str, Any]:
        table = self.table
        some = slice(None, None, -(-len(table.labels) // _BASELINE_ROWS))
        weights = None if table.weights is None else table.weights[some] + 1e-300
        prior = class_shares(table.labels[some], weights, table.n_classes)
        return {
            "_blend": Blend(prior, Rule.by_prior(prior)),
            "_assessment": Assessment.of_baseline(
                prior,
                Scorer(self.draft.scoring, self.draft.classes_),
                self.candidates,
                self.obstacle,
            ),
            "columns_": dict(zip(self.names, self.kinds, strict=True)),
            "_progress": None,
            "_live": LiveRace(),
        }

    def _model(self) -> dict[str, Any]:
        if self.race is None:
            return {} if self.earlier else self._baseline()  # the draft holds the earlier model
        race, plan = self.race, self.race.data.plan
        standings, best = race.snapshot()
        seconds = self.timer.elapsed() + (self.earlier.seconds if self.earlier else 0.0)
        prior = plan.split.prior
        return {
            "_blend": best.blend if best else Blend(prior, Rule.by_prior(prior)),
            "_assessment": Assessment.of_race(race, standings, best),
            "columns_": dict(zip(self.names, plan.features.kinds, strict=True)),
            "_progress": Progress(plan, standings, best, seconds, self.seed),
            "_live": LiveRace(race if self.draft.warm_start else None, self.draft.candidates),
        }

    def _record(self, names: list[str]) -> dict[str, Any] | None:
        assert self.race is not None
        best, weights = self.race.best, self.race.weights()
        if best is None:
            return None
        return {
            "trained": names,
            "leader": max(weights, key=weights.__getitem__),
            "rows": max(entry.rows for entry in best.entries),
            "score": best.score,
            "log_loss": best.stack.loss,
        }
