"""Check a comparison's estimators and data sets, and give each its name."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import StandardScaler

import timedlearn
from timedlearn._checks import (
    check_choice,
    check_rows,
    check_square,
    check_table,
    is_classifier,
    tags_of,
)
from timedlearn._runtime import capabilities_of
from timedlearn._table import Cells, TableEncoder
from timedlearn._task import read_target
from timedlearn.classifiers import PRESETS, preset
from timedlearn.comparison._fingerprint import digest_data
from timedlearn.comparison._records import DataSet
from timedlearn.comparison._study import Data
from timedlearn.learning import TimedLearner


def distinct_items(name: str, values: Any) -> list[Any]:
    """Return one value or several as a list."""
    items = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not items or any(item in items[:place] for place, item in enumerate(items)):
        raise ValueError(f"{name} must hold at least one value, and none twice; got {items!r}.")
    return items


def name_estimators(estimators: Any, scoring: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        names, members = list(estimators), list(estimators.values())
    else:
        alone = isinstance(estimators, str) or hasattr(estimators, "fit")
        members = [estimators] if alone else list(estimators)
        names = [member if isinstance(member, str) else type(member).__name__ for member in members]
        if len(set(names)) < len(names):
            raise ValueError(f"Some of {names} come twice. Pass a dict to give each its own name.")
    named = {}
    for name, member in zip(_names("estimators", names), members, strict=True):
        if isinstance(member, str):
            member = _preset(member, scoring)
        if isinstance(member, TimedLearner):
            raise ValueError(
                f"{name} is a TimedLearner. Pass its estimator: compare does the timing."
            )
        if not is_classifier(member):
            raise ValueError(f"{name} must be a classifier or a preset's name; got {member!r}.")
        named[name] = clone(member, safe=False)
    return named


def limit_parameter(estimator: Any) -> str:
    """Name the time limit of an anytime estimator, or of one that ends a pipeline; else ""."""
    if hasattr(estimator, "named_steps"):
        name, last = estimator.steps[-1]
        return (inner := limit_parameter(last)) and f"{name}__{inner}"
    return "time_limit" if capabilities_of(estimator).anytime else ""


def name_data(X: Any, y: Any, preprocessor: Any, estimators: dict[str, Any]) -> dict[str, Data]:
    """Check X and y, which get the name "", or each pair in the mapping X."""
    is_transformer = hasattr(preprocessor, "fit_transform")
    if not (_is_standard(preprocessor) or is_transformer or preprocessor is None):
        raise ValueError(
            f"preprocessor must be 'standard', a transformer or None; got {preprocessor!r}."
        )
    if y is not None or not isinstance(X, Mapping):
        return {"": _check_data(X, y, preprocessor, estimators)}
    named = {}
    for name in _names("data sets", list(X)):
        if not (isinstance(X[name], tuple | list) and len(X[name]) == 2):
            raise ValueError(f"Without y, X must map names to pairs (X, y), but {name} is no pair.")
        try:
            named[name] = _check_data(X[name][0], X[name][1], preprocessor, estimators)
        except ValueError as error:
            error.args = (f"{name}: {error}",)
            raise
    return named


def describe_data(data: Data) -> DataSet:
    classes, (n_rows, *others) = [str(label) for label in data.classes], data.X.shape
    return DataSet(digest_data(data.X, classes, data.codes), n_rows, math.prod(others), classes)


def _names(what: str, names: list[Any]) -> list[str]:
    for name in distinct_items(f"The names of the {what}", names):
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"Each name of the {what} must be some text; got {name!r}.")
    return names


def _preset(name: str, scoring: Any) -> Any:
    check_choice("A preset's name", name, (*PRESETS, "auto"))
    if name == "auto":
        return timedlearn.AutoClassifier(scoring=scoring)
    estimator = preset(name)
    if "unlabelled" in estimator.get_params():  # every row is scored, so -1 is a class
        estimator.set_params(unlabelled=None)
    return estimator


def _check_data(X: Any, y: Any, preprocessor: Any, estimators: dict[str, Any]) -> Data:
    is_pairwise = _take_a_square_matrix(estimators)
    if is_pairwise:
        X = check_rows(DummyClassifier(), X, reset=True)
        check_square(X)
        preprocessor = None if _is_standard(preprocessor) else preprocessor
    elif _is_standard(preprocessor):
        X, preprocessor = _standard_preprocessor(X)
    else:
        X = check_table(DummyClassifier(), X, numeric=False)[0]
        # Texts or records, which a vectoriser takes, are no feature that lacks its axis.
        if len(X.shape) != 2 and not (X.ndim == 1 and getattr(X.dtype, "kind", "O") in "OSUT"):
            raise ValueError(f"X must be a table of rows and columns, but its shape is {X.shape}.")
    classes, codes, *_ = read_target(y, X.shape[0])
    if not 2 <= len(classes) < len(codes):
        raise ValueError(
            f"A comparison needs two classes or more, and more rows than classes; y has "
            f"{len(classes)} in {len(codes)} rows."
        )
    _refuse_unlabelled_rows(estimators, classes)
    return Data(X, _plain_labels(classes), codes, preprocessor, is_pairwise)


def _is_standard(preprocessor: Any) -> bool:
    return isinstance(preprocessor, str) and preprocessor == "standard"


def _standard_preprocessor(X: Any) -> tuple[Any, Any]:
    """Scale numbers; a frame with text or gaps is encoded too."""
    try:
        return check_rows(StandardScaler(), X, reset=True), StandardScaler(copy=False)
    except ValueError as error:
        if not hasattr(X, "columns"):
            error.add_note("For gaps or text, pass a frame, or a preprocessor that handles them.")
            raise
    cells = Cells(X)
    for place, name in enumerate(cells.names):
        if cells.storage(place) == "number" and np.isinf(cells.matrix([place])).any():
            raise ValueError(f"X contains infinity, in column {name!r}.")
    return check_table(DummyClassifier(), X, numeric=False)[0], TableEncoder()


def _take_a_square_matrix(estimators: dict[str, Any]) -> bool:
    """Tell whether X is a precomputed kernel or distance, on which the estimators must agree."""
    by_kind = {tags_of(each).input_tags.pairwise: n for n, each in estimators.items()}
    if len(by_kind) > 1:
        raise ValueError(
            f"{by_kind[True]} takes a precomputed matrix and {by_kind[False]} takes features, so "
            "they cannot be compared on one X."
        )
    return True in by_kind


def _refuse_unlabelled_rows(estimators: dict[str, Any], classes: NDArray[Any]) -> None:
    for name, estimator in estimators.items():
        for key, mark in getattr(estimator, "get_params", dict)().items():
            if key.rpartition("__")[2] == "unlabelled" and mark in classes.tolist():
                raise ValueError(
                    f"{name} would take the label {mark!r} as unlabelled, but compare scores every "
                    "row. Drop those rows, or give it unlabelled=None if that is a class."
                )


def _plain_labels(classes: NDArray[Any]) -> NDArray[Any]:
    """scikit-learn takes no Python objects as labels but text. Numbers become an array of them."""
    if classes.dtype != object or all(isinstance(label, str) for label in classes):
        return classes
    are_numbers = all(isinstance(label, int | float | np.number | np.bool_) for label in classes)
    return np.array(classes.tolist() if are_numbers else [str(label) for label in classes])
