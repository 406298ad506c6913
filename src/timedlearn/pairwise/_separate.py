"""An ensemble of any classifier: a clone of it for each pair, trained and run on threads.

The caller's deadline follows the work, and is also looked at before each pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import clone
from sklearn.svm import LinearSVC

from timedlearn._checks import check_stored, tags_of
from timedlearn._runtime import default_threads, map_on_threads
from timedlearn.pairwise._pairs import Floats, Indices

#: Fewer rows than this keep scikit-learn in Python, where a second thread only waits for the GIL.
_ROWS_WORTH_THREADS = 256


def takes_kernel(estimator: Any) -> bool:
    """Tell whether the estimator's X is a precomputed kernel or distance matrix."""
    return bool(tags_of(estimator).input_tags.pairwise)


@dataclass(frozen=True)
class Separate:
    """With a precomputed kernel, `columns` has each member's training rows."""

    members: list[Any]
    columns: list[Indices] | None = None

    def vectors(self, rows: NDArray[Any], threads: int) -> Floats:
        vectors = np.empty((len(rows), len(self.members)))

        def fill(place: int) -> None:
            vectors[:, place] = self.column(place, rows)

        _for_each(fill, len(self.members), threads if len(rows) >= _ROWS_WORTH_THREADS else 1)
        return vectors

    def column(self, place: int, rows: NDArray[Any]) -> Floats:
        """Run one pair's classifier."""
        own = rows if self.columns is None else rows.take(self.columns[place], axis=1)
        return _confidence(self.members[place], own)

    def only(self, places: Indices) -> "Separate":
        columns = self.columns and [self.columns[place] for place in places]
        return Separate([self.members[place] for place in places], columns)

    def joined(self, other: "Separate") -> "Separate":
        columns = self.columns and self.columns + (other.columns or [])
        return Separate(self.members + other.members, columns)

    def export(self) -> dict[str, Any]:
        if not self.columns:
            return {"estimators": self.members}
        counts = np.array([len(columns) for columns in self.columns])
        columns = np.concatenate(self.columns).astype(np.int32)
        return {"estimators": self.members, "columns": columns, "column_counts": counts}

    @classmethod
    def restore(cls, state: dict[str, Any], size: int, width: int, *, kernel: bool) -> "Separate":
        members, columns, widths = state.get("estimators"), None, [width] * size
        if not isinstance(members, list) or len(members) != size:
            raise ValueError(f"The stored ensemble should hold {size} classifiers.")
        if kernel and size:
            widths = check_stored(state, "column_counts", "i", (size,), 1, width).tolist()
            joined = check_stored(state, "columns", "i", (sum(widths),), 0, width - 1)
            columns = np.split(joined, np.cumsum(widths)[:-1])
        for model, own_width in zip(members, widths, strict=True):
            fits = getattr(model, "n_features_in_", own_width) == own_width
            if not (
                fits and len(getattr(model, "classes_", "ab")) == 2 and hasattr(model, "predict")
            ):
                raise ValueError("A stored classifier does not match the features or its pair.")
        return cls(members, columns)


class SeparateTrainer:
    """Trains on the rows `sample`, which rise."""

    def __init__(
        self,
        estimator: Any,
        rows: NDArray[Any],
        codes: NDArray[np.int32],
        classes: NDArray[Any],
        sample: Indices,
        threads: int,
    ) -> None:
        self.estimator, self.rows, self.codes, self.classes = estimator, rows, codes, classes
        self.sample, self._sample_codes = sample, codes[sample]
        params = estimator.get_params()
        self._neighbours = {
            name: value
            for name, value in params.items()
            if name.endswith("n_neighbors") and isinstance(value, int)
        }
        self._class_weights = _class_weights(params, classes)
        self._takes_kernel = takes_kernel(estimator)
        self.threads = (
            1 if any(map(_shares_a_generator, [estimator, *params.values()])) else threads
        )

    def train(self, pairs: Indices) -> Separate:
        fitted = _for_each(lambda place: self._fit(*pairs[place]), len(pairs), self.threads)
        columns = [members for _, members in fitted] if self._takes_kernel else None
        return Separate([model for model, _ in fitted], columns)

    def _fit(self, first: int, second: int) -> tuple[Any, Indices | None]:
        members = self.sample[(self._sample_codes == first) | (self._sample_codes == second)]
        changes: dict[str, Any] = {
            name: {0: weight[first], 1: weight[second]}
            for name, weight in self._class_weights.items()
        }
        changes |= {name: len(members) for name, k in self._neighbours.items() if k > len(members)}
        model = clone(self.estimator)
        if changes:
            model.set_params(**changes)
        rows = self.rows[np.ix_(members, members) if self._takes_kernel else members]
        try:
            model.fit(rows, (self.codes[members] == second).astype(np.int64))
        except Exception as error:
            names = f"{self.classes[first]} and {self.classes[second]}"
            error.add_note(f"While training on the {len(members)} rows of classes {names}.")
            raise
        return model, members if self._takes_kernel else None


def _confidence(model: Any, rows: NDArray[Any]) -> Floats:
    """Return a pair's confidence in its first class, from 0 to 1."""
    if hasattr(model, "predict_proba"):
        values = np.asarray(model.predict_proba(rows), np.float64)[:, 0]
    elif hasattr(model, "decision_function"):
        values = expit(-np.asarray(model.decision_function(rows), np.float64).reshape(len(rows)))
    else:
        values = 1 - np.asarray(model.predict(rows), np.float64).reshape(len(rows))
    if np.isnan(values).any():
        raise ValueError(f"The base learner {type(model).__name__} gave NaN as a confidence.")
    return values.clip(0, 1)


def _class_weights(params: dict[str, Any], classes: NDArray[Any]) -> dict[str, list[float]]:
    """Read each `class_weight` that is keyed by the user's labels, which a pair never sees."""
    labels, weights = classes.tolist(), {}
    for name, given in params.items():
        if name.rpartition("__")[2] == "class_weight" and isinstance(given, dict):
            unknown = [label for label in given if label not in labels]
            if unknown and not all(label in given for label in labels):
                raise ValueError(f"{name} has {unknown}, which are not among the classes {labels}.")
            weights[name] = [given.get(label, 1.0) for label in labels]
    return weights


def _shares_a_generator(part: Any) -> bool:
    """LIBLINEAR and LIBSVM draw from one generator a process, so threads would undo a seed."""
    return (
        isinstance(part, LinearSVC)
        or getattr(part, "solver", None) == "liblinear"
        or getattr(part, "probability", None) is True
    )


def _for_each(task: Callable[[int], Any], size: int, threads: int) -> list[Any]:
    """Run `task` on ``range(size)``. Threads that no pair needs go to the classifiers."""

    def with_its_share(place: int) -> Any:
        with default_threads(max(1, threads // size)):
            return task(place)

    return map_on_threads(with_its_share, range(size), threads)
