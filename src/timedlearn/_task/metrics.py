"""Held-out rows, and the common measures of the answers that a model gave them.

The measures that a fit computes at every step are counted here, in microseconds: scikit-learn's
checks alone would take longer than a small model does.

Throughout this package scores and probabilities are classes x rows: NumPy reduces over the first
axis many times faster than over a short last one.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from timedlearn._task.stratified import rank_within_group

COUNTED = ("accuracy", "f1_macro", "balanced_accuracy")
OF_ONE_CLASS = ("precision", "recall", "f1")

LEAST_LOG = -30.0
_LEAST_SHARE = math.exp(LEAST_LOG)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out rows' labels, and their weights, which sum to 1."""

    labels: NDArray[Any]
    weights: NDArray[Any]
    #: Rows that vary together, numbered from 0: groups, or stretches of time.
    blocks: NDArray[Any] | None = None
    #: Whether the blocks are stretches of time, in order.
    is_in_time: bool = False
    #: Their share of the rows that the fit works on.
    share: float = 1.0
    #: How far their features have moved since the earlier rows, from 0 to about 1.
    shift: float = 0.0

    def subset(self, places: NDArray[Any]) -> "HeldOut":
        weights, blocks = self.weights[places], self.blocks
        blocks = None if blocks is None else blocks[places]
        return replace(
            self, labels=self.labels[places], weights=weights / weights.sum(), blocks=blocks
        )

    def parts(self, count: int) -> NDArray[Any]:
        """Number the rows' parts, so that what is chosen on some can be judged on another."""
        if self.blocks is None:
            return rank_within_group(self.labels) % count
        if self.is_in_time:
            return self.blocks * count // (self.blocks.max() + 1)
        return self.blocks % count

    def of_label(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """Return each row's entry for its own class."""
        return matrix[self.labels, np.arange(len(self.labels))]

    def mean(self, values: NDArray[Any]) -> float:
        return float(np.einsum("i,i", values, self.weights))  # `@` could wake BLAS's threads

    def log_loss(self, proba: NDArray[Any]) -> float:
        return -self.mean(safe_log(self.of_label(proba)))

    @cached_property
    def size(self) -> float:
        """The number of equal rows that would tell as much (Kish 1965)."""
        return 1 / self.mean(self.weights)


def safe_log(proba: NDArray[Any]) -> NDArray[Any]:
    return np.log(np.maximum(proba, _LEAST_SHARE))


def counted_score(
    name: str, predicted: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any] | None = None
) -> float:
    """Return one of the `COUNTED` measures, as scikit-learn defines it."""
    n_classes, is_hit = 1 + max(predicted.max(), labels.max()), predicted == labels
    hits = np.bincount(predicted, is_hit if weights is None else weights * is_hit, n_classes)
    sizes = np.bincount(labels, weights, n_classes)
    if name == "accuracy":
        return float(hits.sum() / sizes.sum())
    if name == "f1_macro":
        sizes = (sizes + np.bincount(predicted, weights, n_classes)) / 2
    return float((hits[sizes > 0] / sizes[sizes > 0]).mean())


def class_score(
    name: str, is_given: NDArray[np.bool_], is_true: NDArray[np.bool_], weights: NDArray[Any]
) -> float:
    """Return one of the measures `OF_ONE_CLASS`; 0 if it has no rows to go by."""
    _, missed, wrong, hits = np.bincount(2 * is_given + is_true, weights, 4)
    errors = {"precision": wrong, "recall": missed, "f1": (wrong + missed) / 2}[name]
    return float(hits and hits / (hits + errors))


def measures(proba: NDArray[Any], predicted: NDArray[Any], held: HeldOut) -> dict[str, float]:
    """Return what is shown of every model. ``auc`` is the mean over each class against the rest."""
    classes = np.unique(held.labels)
    areas = [
        roc_auc_score(held.labels == label, proba[label], sample_weight=held.weights)
        for label in (classes[1:] if len(classes) <= 2 else classes)
    ]
    return {
        "log_loss": held.log_loss(proba),
        "accuracy": counted_score("accuracy", predicted, held.labels, held.weights),
        "f1_macro": counted_score("f1_macro", predicted, held.labels, held.weights),
        "auc": float(np.mean(areas)) if areas else math.nan,
    }
