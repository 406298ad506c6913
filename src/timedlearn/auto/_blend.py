"""The fitted model: a weighted sum of its members' scores, their softmax, and a decision rule.

It is immutable. It holds rows only if a member is a model that consists of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import map_on_threads
from timedlearn._table import Encoding, Scaler, Table
from timedlearn._task import Rule, safe_log, softmax
from timedlearn.auto._fitted import Fitted
from timedlearn.auto._generated import Crosses, Pairs
from timedlearn.network import Network
from timedlearn.trees import TreeModel

_PIECE_ROWS, _PIECE_CELLS = 2500, 2**20  # a piece stays in the cache while every member reads it
_TREES_IN_A_CALL = 250  # for one row, as measured on Adult

#: The same rows as "features", as "crossed" (with the columns of `Crosses`) and as "scaled".
Views = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Model:
    """What one fold, or several together, learned from a view, or from some `columns` of it."""

    predictor: TreeModel | Network | Fitted
    view: str = "features"
    columns: NDArray[Any] | None = None
    #: Further columns, which follow those of the view.
    pairs: Pairs | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.pruned, self.view, self.columns, self.pairs)

    @property
    def pruned(self) -> TreeModel | Network | Fitted:
        """The predictor, without what it knows of the features that it never reads."""
        return self.predictor.pruned() if isinstance(self.predictor, TreeModel) else self.predictor

    def outputs(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return classes x rows: probabilities from trees, and logits from a network."""
        if self.columns is not None:
            rows = rows.take(self.columns, axis=1)
        if self.pairs is not None:
            rows = np.concatenate([rows, self.pairs.transform(rows)], axis=1)
        if isinstance(self.predictor, TreeModel):
            return self.predictor.predict_proba(rows).T
        return self.predictor.scores(rows).T

    @property
    def nbytes(self) -> int:
        return self.predictor.nbytes


def mergeable(models: Sequence[Model]) -> list[list[Model]]:
    """Group one setting's models into those that can become one."""
    groups: dict[int, list[Model]] = {}
    for model in models:
        key = id(model)
        if model.columns is None and isinstance(model.predictor, Network):
            key = 0
        elif isinstance(model.predictor, TreeModel):
            key = id(model.predictor.binning)
        groups.setdefault(key, []).append(model)
    return list(groups.values())


def latency(models: Sequence[Model]) -> float:
    """Return the time for one row once they are merged, in calls of a small native model."""
    calls = 0.0
    for first, *_ in mergeable(models):
        calls += first.predictor.latency if isinstance(first.predictor, Fitted) else 1
        calls += (first.pairs is not None) + (first.view == "crossed")
    trees = [model.predictor for model in models if isinstance(model.predictor, TreeModel)]
    return calls + sum(len(each.trees) for each in trees) / _TREES_IN_A_CALL


def merged(group: list[Model]) -> Model:
    """Return the mean of a group of `mergeable` models, which answers in one call."""
    predictors: list[Any] = [model.predictor for model in group]
    if len(group) == 1:
        return group[0]
    return replace(group[0], predictor=type(predictors[0]).merged(predictors))


def scores_of(outputs: NDArray[Any], floor: float | None) -> NDArray[Any]:
    """Outputs with a `floor` are probabilities, to which it is added before their logarithm."""
    return outputs if floor is None else np.log(outputs + floor)


@dataclass(frozen=True)
class Member:
    """Adds `weight` times the scores of its models' mean outputs to the blend's logits."""

    models: Sequence[Model]
    floor: float | None
    weight: float

    def scores(self, views: Views) -> NDArray[Any]:
        first, *others = self.models
        outputs = first.outputs(views[first.view])
        if others:
            rest = sum(model.outputs(views[model.view]).astype(np.float64) for model in others)
            outputs = (outputs + rest) / len(self.models)
        return scores_of(outputs, self.floor)


@dataclass(frozen=True)
class Blend:
    """Everything that prediction needs but the schema. With no members it is the baseline."""

    biases: NDArray[np.float64]
    rule: Rule
    members: Sequence[Member] = ()
    encoding: Encoding | None = None
    #: The encoding's features that make up the view "features"; None for all.
    features: NDArray[Any] | None = None
    crosses: Crosses | None = None
    scaler: Scaler | None = None

    @classmethod
    def baseline(cls, prior: NDArray[Any]) -> "Blend":
        return cls(safe_log(prior), Rule.by_prior(prior))

    @cached_property
    def is_foreign(self) -> bool:
        predictors = [member.models[0].predictor for member in self.members]
        return any(isinstance(each, Fitted) and each.is_foreign for each in predictors)

    @property
    def sources(self) -> NDArray[Any]:
        """The column of the table that each feature comes from, or -1 for all of them."""
        assert self.encoding is not None
        return self.encoding.sources[slice(None) if self.features is None else self.features]

    def encoded(self, table: Table) -> Views:
        """Return the features of rows that were read, and any columns of `crosses`."""
        assert self.encoding is not None
        values = self.encoding.transform(table)
        if self.features is not None:
            values = values.take(self.features, axis=1)
        if self.crosses is None:
            return {"features": values}
        return {"features": values, "crosses": self.crosses.transform(table.values)}

    def proba(self, table: Table, threads: int) -> NDArray[np.float64]:
        """Return rows x classes."""
        if not self.members:
            return np.tile(softmax(self.biases[:, None].copy()).T, (len(table), 1))
        if len(table) <= self._piece_rows:
            return self.proba_of(self.encoded(table)).T

        def piece(start: int) -> NDArray[Any]:
            return self.proba(table.take(slice(start, start + self._piece_rows)), 1)

        # Another library's model may not be safe to share, and may have threads of its own.
        starts = range(0, len(table), self._piece_rows)
        return np.concatenate(map_on_threads(piece, starts, 1 if self.is_foreign else threads))

    @cached_property
    def _piece_rows(self) -> int:
        return max(1, min(_PIECE_ROWS, _PIECE_CELLS // (len(self.sources) + len(self.biases))))

    def proba_of(self, encoded: Views) -> NDArray[Any]:
        """Return classes x rows for what `encoded` gave."""
        values = encoded["features"]
        views = {"features": values}
        if self.crosses is not None:
            views["crossed"] = np.concatenate([values, encoded["crosses"]], axis=1)
        if self.scaler is not None:
            views["scaled"] = scaled(self.scaler, values)
        logits = self.biases[:, None]
        for member in self.members:
            logits = logits + member.weight * member.scores(views)
        return softmax(np.ascontiguousarray(logits))

    def decide(self, proba: NDArray[Any]) -> NDArray[np.intp]:
        return self.rule.decide(proba.T)


def scaled(scaler: Scaler, values: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(scaler.transform(values)[:, : scaler.plain_width])
