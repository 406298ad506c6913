"""Labels and weights, splits, metrics and calibration."""

from timedlearn._task._native import _copies as copies
from timedlearn._task.classifier import AnyLabelsMixin
from timedlearn._task.groups import rank_within_group
from timedlearn._task.scoring import metric_of, score_model

__all__ = ["AnyLabelsMixin", "copies", "metric_of", "rank_within_group", "score_model"]
