"""What an estimator's error means, given that it saw only a sample of the rows.

The error's type, the estimator's declarations and the data decide; the error's text never does.
"""

from typing import Any

from sklearn.base import BaseEstimator

from timedlearn._checks import RowValueError, check_rows, find_non_finite, tags_of
from timedlearn._runtime import capabilities_of
from timedlearn.learning._rows import Rows
from timedlearn.neighbors import check_range


def is_composite(estimator: Any) -> bool:
    """Tell whether it holds other estimators, so that its tags may not say what it accepts."""
    return any(hasattr(value, "fit") for value in _parameters(estimator).values())


def allows_nan(estimator: Any) -> bool:
    return tags_of(estimator).input_tags.allow_nan


def is_curable(error: Exception, estimator: Any) -> bool:
    """Tell whether other rows are worth trying. Gaps and new categories would only come back."""
    return not (isinstance(error, RowValueError) or _refuses_new_categories(estimator))


def explain(error: Exception, estimator: Any, rows: Rows, *, has_model: bool = True) -> None:
    """Add what the estimator cannot know, or raise an error that names the place in all of X."""
    if _refuses_new_categories(estimator):
        error.add_note("TimedLearner trains on samples, so encoders must accept new categories.")
    is_about_a_value = isinstance(error, RowValueError)
    flaw = None if allows_nan(estimator) else find_non_finite(rows.X, rows.places)
    if flaw and (is_about_a_value or not is_composite(estimator)):
        raise ValueError(f"{flaw[1]} The estimator does not accept it.") from error
    if flaw and not has_model:  # a step of it may fill gaps, so this need not be the cause
        raise ValueError(f"{flaw[1]} The estimator failed: {error}") from error
    if is_about_a_value and capabilities_of(estimator).numeric:
        values = check_rows(BaseEstimator(), rows.X, reset=True)
        check_range(values, getattr(estimator, "metric", "euclidean"))


def _refuses_new_categories(estimator: Any) -> bool:
    parameters = _parameters(estimator)
    return any(
        name.endswith("handle_unknown") and value == "error" for name, value in parameters.items()
    )


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}
