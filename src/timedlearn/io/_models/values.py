"""Models as a JSON tree and plain arrays, with no pickle.

JSON's own scalars and lists stand for themselves, and any other value is an object with one key
that names its kind. docs/saved-models.md lists the kinds.
"""

import datetime
import io
import math
import warnings
from collections.abc import Collection
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from timedlearn.io._arrays import parse_npy
from timedlearn.io._models.classes import is_ours
from timedlearn.io._models.stored import COMMON, Stored

#: Parameters that may be functions, which a fitted model can predict without.
_FIT_ONLY = ("callback", "scoring")


def _module(name: str) -> Any:
    """Import a part that most files never need, and that would slow every start."""
    return import_module(f"timedlearn.io._models.{name}")


class Writer:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def node(self, value: Any) -> Any:
        """Return the JSON for `value`, adding members for its arrays."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, list):
            return [self.node(item) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.node(list(value))}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": self._nodes(value)}
        if type(value) is dict:
            return {"items": self.node([list(item) for item in value.items()])}
        if isinstance(value, pd.Interval):
            return {"interval": self.node([value.left, value.right, value.closed])}
        if isinstance(value, datetime.datetime):
            return {"timestamp": value.isoformat()}
        if isinstance(value, datetime.date):
            return {"date": value.isoformat()}
        if isinstance(value, Decimal):
            return {"decimal": str(value)}
        if isinstance(value, np.random.RandomState) and "MT19937" in str(value):
            return {"random_state": self.node(list(value.get_state()))}
        if type(value) is Pipeline:
            return {"pipeline": self.node([list(step) for step in value.steps])}
        if is_ours(value):
            return {"estimator": self._estimator(value)}
        content, inner = _module("foreign").dumps(value, is_ours)
        return {"foreign": {"file": self._add(content, "skops"), "inner": self.node(inner)}}

    def _nodes(self, values: dict[str, Any]) -> dict[str, Any]:
        return {key: self.node(value) for key, value in values.items()}

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        if array.dtype.hasobject:
            return {"objects": self.node(array.tolist())}
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)
        return {"array": self._add(content.getvalue(), "npy")}

    def _estimator(self, estimator: Any) -> dict[str, Any]:
        node: dict[str, Any] = {"class": type(estimator).__name__}
        if hasattr(estimator, "_from_state"):
            return node | {"state": self._nodes(estimator._export())}
        params = estimator.get_params(deep=False)
        for name in _FIT_ONLY:
            if callable(params.get(name)):
                del params[name]
                warnings.warn(f"The {name} function is not saved with the model.", stacklevel=5)
        node["params"] = self._nodes(params)
        common = {name: getattr(estimator, name) for name in COMMON if hasattr(estimator, name)}
        if common:
            node |= {"fitted": self._nodes(common), "state": self._nodes(estimator._export())}
        return node

    def _add(self, content: bytes, suffix: str) -> str:
        name = f"{len(self.members)}.{suffix}"
        self.members[name] = content
        return name


class Reader:
    """Each member is taken once, so a small file cannot ask for a large one again and again."""

    def __init__(self, members: dict[str, bytes], trusted: Collection[str], version: int) -> None:
        self.members, self.trusted, self.version = members, trusted, version

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        match kind:
            case "float":
                return float(content)
            case "array":
                try:
                    return parse_npy(self.members.pop(content))
                except ValueError as error:
                    raise ValueError(f"In {content}, {error}.") from None
            case "objects":
                return np.array(self.value(content), dtype=object)
            case "tuple":
                return tuple(self.value(content))
            case "dict":
                return self._values(content)
            case "items":
                return dict(self.value(content))
            case "interval":
                return pd.Interval(*self.value(content))
            case "timestamp":
                return pd.Timestamp(content)
            case "date":
                return datetime.date.fromisoformat(content)
            case "decimal":
                return Decimal(content)
            case "random_state":
                return _random_state(*self.value(content))
            case "pipeline":
                return _pipeline(self.value(content))
            case "estimator":
                return self._estimator(content)
            case "foreign":
                data, inner = self.members.pop(content["file"]), self.value(content["inner"])
                return _module("foreign").loads(data, inner, self.trusted)
        raise ValueError(f"It holds a value of the unknown kind {kind!r}.")

    def _values(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {key: self.value(node) for key, node in nodes.items()}

    def _estimator(self, node: dict[str, Any]) -> Any:
        parts = (self._values(node.get(key, {})) for key in ("params", "fitted", "state"))
        stored = Stored(node["class"], *parts)
        return _module("migrations").build(stored) if self.version == 1 else stored.build()


def _pipeline(steps: list[Any]) -> Pipeline:
    for name, step in steps:
        if not isinstance(name, str) or not (hasattr(step, "fit") or step in (None, "passthrough")):
            raise ValueError("A step of its pipeline is no estimator.")
    if not steps or not hasattr(steps[-1][1], "fit"):
        raise ValueError("Its pipeline does not end in an estimator.")
    return Pipeline([tuple(step) for step in steps])


def _random_state(
    name: str, key: NDArray[Any], position: int, has_normal: int, normal: float
) -> Any:
    # NumPy would take any position, and read past the key.
    if key.shape != (624,) or not 0 <= position <= 624:
        raise ValueError("Its random state is not valid.")
    generator = np.random.RandomState()
    generator.set_state((name, key, position, has_normal, normal))
    return generator
