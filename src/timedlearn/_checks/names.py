"""Checks of column names, which scikit-learn makes only if all of them are text."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

_SHOWN = 5  # names in a message


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a pandas, Polars or pyarrow frame's columns; None for anything else."""
    names = getattr(X, "column_names", None) if not hasattr(X, "iloc") else None
    names = getattr(X, "columns", None) if names is None else names
    if names is None:
        return None
    return names.tolist() if hasattr(names, "tolist") else list(names)


def check_names(estimator: Any, X: Any, *, reset: bool) -> None:
    """With `reset`, record the width and column names of a 2-D X; else require the recorded ones.

    Names that are all text become ``feature_names_in_``, and others ``_column_names``.
    """
    names, state = column_names(X), vars(estimator)
    is_text = names is not None and all(isinstance(name, str) for name in names)
    if reset:
        state.pop("_column_names", None)
        state.pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
        if is_text:
            estimator.feature_names_in_ = np.array([str(name) for name in names or ()], object)
        elif names is not None:
            estimator._column_names = tuple(map(_plain, names))
        return
    known = state.get("_column_names", state.get("feature_names_in_"))
    if names is not None and known is not None:
        if is_text and "feature_names_in_" in state:
            if names == list(known):
                return
            if sorted(names) == sorted(known):
                _require_equal(names, list(known))
            import pandas as pd  # scikit-learn's message, for a frame of any library

            validate_data(
                estimator, pd.DataFrame(columns=names), reset=False, skip_check_array=True
            )
        elif len(names) == len(known) and not _is_unnamed(names, known):
            _require_equal(list(map(_plain, names)), list(known))
    validate_data(
        estimator, X if is_text else np.empty((0, X.shape[1])), reset=False, skip_check_array=True
    )


def _is_unnamed(names: list[Any], known: Any) -> bool:
    """Tell whether one side is an array's default 0, 1, 2..., and the other shares no name."""
    default = list(range(len(names)))
    return default in (names, list(known)) and set(names).isdisjoint(known)


def _require_equal(names: list[Any], known: list[Any]) -> None:
    wrong = [
        f"column {place} is {name!r}, not {expected!r}"
        for place, (name, expected) in enumerate(zip(names, known, strict=True))
        if name != expected
    ]
    if wrong:
        more = f" and {len(wrong) - _SHOWN} more" if len(wrong) > _SHOWN else ""
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"  # scikit-learn's
            "Feature names must be in the same order as they were in fit.\n"
            f"But {'; '.join(wrong[:_SHOWN])}{more}."
        )


def _plain(name: Any) -> Any:
    """Make a name one that a saved model can hold, and that equals itself."""
    if isinstance(name, tuple):
        return tuple(map(_plain, name))
    name = name.item() if isinstance(name, np.number | np.bool_ | np.str_) else name
    return name if isinstance(name, str | int | float) and name == name else repr(name)
