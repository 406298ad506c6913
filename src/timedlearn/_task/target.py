"""What a classifier is to learn: the classes, each row's label, and what each row counts for."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._checks import check_labels, check_weights

#: Sums of squares of larger weights would overflow, and so would the weights as float32.
LARGEST_WEIGHT = 1e30

_FEW_CLASSES = 50  # so few are never taken for a quantity
_MEDIAN_OF = 1024  # rows
_LEAST_CAP = 20  # times the mean weight


class Target(NamedTuple):
    """Labels as positions in `classes`. The `weights` include the `class_factors`."""

    classes: NDArray[Any]
    labels: NDArray[np.int32]
    weights: NDArray[np.float64] | None
    class_factors: NDArray[np.float64]

    @property
    def n_classes(self) -> int:
        return len(self.classes)


def read_target(y: Any, n_rows: int, sample_weight: Any = None, class_weight: Any = None) -> Target:
    """Check the arguments of a `fit`. Do not change the weights: they may be the user's."""
    classes, labels = check_labels(y, n_rows)
    if len(classes) > _FEW_CLASSES and not _is_categorical(y):
        _refuse_a_quantity(classes, labels)
    weights, factors = check_weights(sample_weight, n_rows), np.ones(len(classes))
    _refuse_huge("sample_weight", weights)
    if class_weight is not None:
        factors = _class_factors(class_weight, classes, labels, weights)
        with np.errstate(over="ignore"):
            weights = factors.take(labels) if weights is None else factors.take(labels) * weights
        _refuse_huge("class_weight", weights)
        if not weights.any():
            raise ValueError("class_weight and sample_weight leave every row a weight of zero.")
    return Target(classes, labels, weights, factors)


def class_shares(
    labels: NDArray[Any], weights: NDArray[Any] | None, n_classes: int
) -> NDArray[np.float64]:
    totals = np.bincount(labels, weights, n_classes)
    return totals / totals.sum()


def unit_weights(weights: NDArray[Any] | None) -> NDArray[np.float64] | None:
    """Scale weights so that a typical row weighs 1; return None if all are equal.

    Penalties and least leaf sizes are set for such rows. By the mean, one very heavy row would
    shrink all the others to nothing.
    """
    if weights is None or (weights == weights[0]).all():
        return None
    positive = weights if weights.all() else weights[weights > 0]
    typical = np.median(positive[:: 1 + len(positive) // _MEDIAN_OF])
    return weights / max(typical, weights.max() / LARGEST_WEIGHT)


def capped_weights(weights: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float64]:
    """Cap positive weights at the root of their number times their mean, after Ionides (2008).

    Else a few rows would decide every choice that is made on held-out rows. Each row is measured
    against its own class, so the weights of classes stay as they are.
    """
    root = max(_LEAST_CAP, math.sqrt(len(weights)))
    if root >= len(weights) or weights.max() <= root * weights.min():
        return weights
    sizes = np.maximum(np.bincount(labels), 1)
    typical = np.exp(np.bincount(labels, np.log(weights)) / sizes).take(labels)
    n_heavy = math.ceil(root) - 1
    parted = np.partition(weights / typical, -n_heavy)
    heavy = np.sort(parted[-n_heavy:])
    # If the k heaviest are at the cap, it is the sum of the others over (root - k).
    caps = (parted[:-n_heavy].sum() + np.append(0, heavy.cumsum())) / (
        root - np.arange(n_heavy, -1, -1)
    )
    return np.minimum(weights, caps.min() * typical)


def find_class(label: Any, classes: NDArray[Any]) -> int | None:
    """Return a label's position. One typed as text, such as "1", finds the number 1, and back."""
    names = classes.tolist()
    if label in names:
        return names.index(label)
    spellings = [_spelling(name) for name in names]
    return spellings.index(_spelling(label)) if spellings.count(_spelling(label)) == 1 else None


def _spelling(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _is_categorical(y: Any) -> bool:
    dtype = next(iter(y.dtypes)) if hasattr(y, "columns") else getattr(y, "dtype", "")
    return str(dtype).lower().startswith(("categor", "enum"))


def _refuse_a_quantity(classes: NDArray[Any], labels: NDArray[np.int32]) -> None:
    """Class numbers follow each other, or else have rows enough. Prices and counts do neither."""
    if not isinstance(classes[0], Real) or len(classes) ** 2 < len(labels):
        return
    has_gaps = float(classes[-1]) - float(classes[0]) > 1.4 * len(classes)
    if has_gaps and np.mean(np.bincount(labels) <= 2) > 1 / 4:
        raise ValueError(
            f"y looks like a numeric target, for regression: its {len(labels):,} rows have "
            f"{len(classes):,} different numbers, from {classes[0]} to {classes[-1]}. Cut them "
            "into ranges, or if each number is a class, pass y as text or as a categorical."
        )


def _refuse_huge(name: str, weights: NDArray[Any] | None) -> None:
    if weights is not None and weights.max() > LARGEST_WEIGHT:
        raise ValueError(
            f"{name} gives a row the weight {weights.max():g}, and weights past "
            f"{LARGEST_WEIGHT:g} overflow. Divide them all by one number."
        )


def _class_factors(
    class_weight: Any, classes: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any] | None
) -> NDArray[np.float64]:
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    factors, strangers = np.full(len(classes), np.nan), []
    exact = {label: place for place, label in enumerate(classes.tolist())}
    for label, factor in class_weight.items():
        if not (isinstance(factor, Real) and math.isfinite(factor) and float(factor) >= 0):
            raise ValueError(f"class_weight must be finite and not negative; got {factor!r}.")
        place = exact[label] if label in exact else find_class(label, classes)
        if place is None:
            strangers.append(label)
        else:
            factors[place] = factor
    # As in scikit-learn, a sample may lack a class that is named, if all of its own are named.
    if strangers and np.isnan(factors).any():
        raise ValueError(
            f"class_weight names {strangers[0]!r}, which is no class, and the classes "
            f"{classes[np.isnan(factors)][:10].tolist()} are not in class_weight."
        )
    if not np.nan_to_num(factors, copy=False, nan=1.0).any():
        raise ValueError("class_weight must be finite, not negative and not all zero.")
    return factors
