"""Describe data and settings as JSON that is the same in every process, to guard a resumed run.

An object is known by its class and parameters, and a function by its name and the plain values
bound to it. Code is never looked at.
"""

import functools
import hashlib
import inspect
import math
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from types import FunctionType
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

_CHUNK_ROWS = 8192


def digest_data(X: Any, classes: list[str], codes: NDArray[np.int32]) -> str:
    """Hash the values and their order. Memory layout does not count."""
    digest = hashlib.sha256(repr((X.shape, classes)).encode())
    digest.update(codes.astype("<i4").tobytes())
    if nw.dependencies.is_into_dataframe(X) and not hasattr(X, "iloc"):
        columns = [column.to_numpy() for column in nw.from_native(X).iter_columns()]
        are_numbers = all(column.dtype.kind in "biuf" for column in columns)
        X = np.column_stack([each if are_numbers else each.astype(object) for each in columns])
    if sparse.issparse(X):
        for part in (X.indptr, X.indices, X.data):
            digest.update(part.astype("<f8").tobytes())
    elif isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        for start in range(0, len(X), _CHUNK_ROWS):
            digest.update(X[start : start + _CHUNK_ROWS].astype("<f8").tobytes())
    else:
        frame = pd.DataFrame(X)
        digest.update(repr([str(column) for column in frame.columns]).encode())
        digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy("<u8").tobytes())
    return digest.hexdigest()


def describe(value: Any) -> Any:
    """Spell out an estimator, a scorer or a parameter; `repr` abridges, and shows addresses."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Set):
        return sorted(map(describe, value), key=repr)
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if inspect.isfunction(value):
        name = value.__name__.strip("<>")
        return {name: bound} if (bound := _bound_values(value)) else name
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    if hasattr(value, "get_params"):
        return {type(value).__name__: _estimator_parameters(value)}
    text = re.sub(r" at 0x[0-9A-Fa-f]+", "", repr(value))
    is_vague = callable(value) or text != repr(value)
    return {text: describe(given)} if is_vague and (given := _arguments(value)) else text


def difference(old: Any, new: Any, place: str = "") -> str | None:
    """Word the first way in which a stored description differs from today's, if there is one."""
    if isinstance(old, str) and isinstance(new, dict) and isinstance(new.get(old), _Parameters):
        old = {old: {}}  # none of the function's values were stored
    if isinstance(old, dict) and isinstance(new, dict):
        if isinstance(new, _Parameters):
            old = {key: old[key] for key in new if key in old}
            new = {key: item for key, item in new.items() if key in old or key not in new.optional}
        if old.keys() == new.keys():
            parts = [(old[key], new[key], f"{place}.{key}") for key in old]
            return next(filter(None, (difference(*part) for part in parts)), None)
        old, new = list(old), list(new)
    are_lists = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if old == new or (are_lists and not any(map(difference, old, new))):
        return None
    return f"{place.lstrip('.')} is {old!r} there and {new!r} here"


class _Parameters(dict[str, Any]):
    """Named values. An earlier release may have had others, and not those that are `optional`."""

    optional: Set[str] = frozenset()


def _estimator_parameters(estimator: Any) -> _Parameters:
    """A parameter at its default is optional, since it may be newer than a stored comparison."""
    parameters = _Parameters(describe(estimator.get_params(deep=False)))
    declared = inspect.signature(type(estimator).__init__).parameters
    parameters.optional = {
        name
        for name in parameters.keys() & declared.keys()
        if describe(declared[name].default) == parameters[name]
    }
    return parameters


def _bound_values(function: FunctionType) -> _Parameters:
    """Collect a function's defaults and the plain values that it closes over.

    Lists and other objects are more often its notes than its settings.
    """
    values = {"defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            values[name] = cell.cell_contents
    bound = _Parameters({name: describe(each) for name, each in values.items() if _is_plain(each)})
    bound.optional = set(bound)
    return bound


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(item is None or _is_plain(item) for item in value)
    is_simple_function = inspect.isfunction(value) and not value.__closure__
    return is_simple_function or isinstance(value, str | int | float | np.generic | np.ndarray)


def _arguments(value: Any) -> dict[str, Any]:
    """Collect the attributes that are named after the parameters of an object's class."""
    state = getattr(value, "__dict__", {})
    try:
        names = inspect.signature(type(value)).parameters
    except (TypeError, ValueError):  # a compiled class
        return {}
    return {name: state[key] for name in names for key in (f"_{name}", name) if key in state}
