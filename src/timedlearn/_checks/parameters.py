"""Checks of parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Require one of `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Require True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_verbose(value: Any) -> None:
    """Require a flag or a level."""
    if not isinstance(value, bool):
        check_integer("verbose", value, least=0)


def tags_of(estimator: Any) -> Tags:
    """Return scikit-learn's tags, or its defaults for an estimator that has none."""
    return get_tags(estimator if hasattr(estimator, "__sklearn_tags__") else BaseEstimator())


def is_classifier(estimator: Any) -> bool:
    """Accept any object that fits and predicts, unless it says that it is something else."""
    return (
        not isinstance(estimator, type)
        and hasattr(estimator, "fit")
        and hasattr(estimator, "predict")
        and tags_of(estimator).estimator_type in ("classifier", None)
    )


def check_integer(name: str, value: Any, *, least: int = 1, optional: bool = False) -> None:
    """Require an integer of at least `least`, or None if `optional`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        none = " or None" if optional else ""
        raise ValueError(f"{name} must be an integer of at least {least}{none}; got {value!r}.")


def check_number(name: str, value: Any, *, least: float = 0, most: float = math.inf) -> None:
    """Require a finite number from `least` to `most`."""
    if not (_is_number(value) and math.isfinite(value) and least <= value <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a finite number {span}; got {value!r}.")


def check_size(name: str, value: Any, *, word: str | None = None) -> None:
    """Require a share of the rows above 0 and up to 1, a count of rows, or else `word`."""
    if isinstance(value, str) and value == word:
        return
    if not (_is_number(value) and value > 0 and (value <= 1 or isinstance(value, Integral))):
        other = f"{word!r}, " if word else ""
        raise ValueError(
            f"{name} must be {other}a share in (0, 1] or a whole number of rows; got {value!r}."
        )


def check_seconds(name: str, value: Any) -> None:
    """Require a time limit: a positive number of seconds, or None for no limit."""
    if value is not None and not (_is_number(value) and value > 0):
        raise ValueError(f"{name} must be a positive number of seconds or None; got {value!r}.")


def check_seed(name: str, value: Any) -> int:
    """Draw a seed from None (NumPy's global state), an integer, a RandomState or a Generator."""
    if isinstance(value, np.random.Generator):
        return int(value.integers(2**31))
    if value is None or isinstance(value, np.random.RandomState):
        return int((value or np.random).randint(2**31 - 1))
    check_integer(name, value, least=0, optional=True)
    return int(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_run_parameters(estimator: Any) -> None:
    """Check those that the driver reads."""
    for name in ("time_limit", "iteration_time_limit"):
        check_seconds(name, getattr(estimator, name, None))
    check_verbose(getattr(estimator, "verbose", 0))
    check_flag("warm_start", getattr(estimator, "warm_start", False))
    callback = getattr(estimator, "callback", None)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be callable or None; got {callback!r}.")
