"""An object of ours as a file describes it: the values from which it is built."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import is_classifier

from timedlearn.io._models.classes import class_named

#: Fitted attributes that are stored for every estimator that has them.
COMMON = ("classes_", "n_features_in_", "feature_names_in_", "_column_names")


@dataclass(frozen=True)
class Stored:
    """`fitted` is empty for an estimator that was not fitted, and for any other object."""

    name: str
    params: dict[str, Any]
    fitted: dict[str, Any]
    state: dict[str, Any]

    @staticmethod
    def state_of(built: Any) -> dict[str, Any]:
        return built._export()

    def build(self) -> Any:
        kind = class_named(self.name)
        if hasattr(kind, "_from_state"):
            return kind._from_state(self.state)
        estimator = kind(**self.params)
        if self.fitted:
            check_common(self.fitted, needs_classes=is_classifier(estimator))
            vars(estimator).update(self.fitted)
            estimator._restore(self.state)
        return estimator


def check_common(common: dict[str, Any], *, needs_classes: bool) -> None:
    width, names = common["n_features_in_"], common.get("feature_names_in_")
    if type(width) is not int or not 0 < width < 2**31 or not set(common) <= set(COMMON):
        raise ValueError("Its number of features is not valid.")
    if names is not None and (names.shape != (width,) or not all(type(n) is str for n in names)):
        raise ValueError("Its feature names do not match its features.")
    other_names = common.get("_column_names")
    if other_names is not None and (type(other_names) is not tuple or len(other_names) != width):
        raise ValueError("Its column names do not match its features.")
    if needs_classes:
        classes = common["classes_"]
        if classes.ndim != 1 or not classes.size or not (classes[:-1] < classes[1:]).all():
            raise ValueError("Its classes are not a sorted list of distinct labels.")
        if any(isinstance(label, list | tuple | dict) for label in classes):
            raise ValueError("Its classes are not single values.")
