"""Check `TimedLearner`'s parameters and input, at a cost that a short limit can bear."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from timedlearn._checks import (
    check_choice,
    check_flag,
    check_integer,
    check_labels,
    check_size,
    check_table,
    check_weights,
    find_non_finite,
    is_classifier,
)
from timedlearn._runtime import Timer, attempt, capabilities_of, last_step, weight_keyword
from timedlearn.learning import _faults
from timedlearn.learning._pool import NO_ROWS, Indices
from timedlearn.learning._rows import Rows
from timedlearn.learning._trainer import is_pairwise

_LEAST_SEARCH_SECONDS = 0.005


def check_parameters(learner: Any, estimator: Any) -> None:
    """Check those that the driver does not."""
    if not is_classifier(estimator):
        raise ValueError(f"estimator must be a classifier instance or None; got {estimator!r}.")
    check_integer("max_iter", learner.max_iter, optional=True)
    check_choice("selection", learner.selection, ("errors", "random", "auto"))
    check_size("initial_size", learner.initial_size)
    check_size("growth", learner.growth, word="double")
    check_flag("strict", learner.strict)
    scoring = learner.scoring
    if not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
        raise ValueError(
            "scoring must be a callable or a name from sklearn.metrics.get_scorer_names(); "
            f"got {scoring!r}."
        )


def read(draft: Any, estimator: Any, X: Any, y: Any, sample_weight: Any) -> Rows:
    """Return the rows whose weight is not zero, and note their classes and columns on `draft`."""
    if sample_weight is not None and weight_keyword(estimator) is None:
        raise ValueError(
            f"sample_weight cannot be used: {type(estimator).__name__} does not take it in fit."
        )
    draft._pairwise = is_pairwise(estimator)
    for name in ("n_features_in_", "feature_names_in_", "_column_names"):
        vars(draft).pop(name, None)  # a list of documents has no columns
    numeric = draft._pairwise or capabilities_of(estimator).numeric
    X, dtype = check_table(draft, X, numeric=numeric)
    encode = getattr(last_step(estimator)[1], "_encode_labels", None)  # if semi-supervised
    classes, codes = (encode or check_labels)(y, X.shape[0])
    marker = np.ravel(np.asarray(y))[[codes.argmin()]] if encode and codes.min() < 0 else None
    if draft._pairwise and X.shape != (len(codes),) * 2:
        raise ValueError(f"A precomputed X must be a square matrix, got shape {X.shape}.")
    weights, places = check_weights(sample_weight, len(codes)), None
    if weights is not None and not weights.all():
        places = np.flatnonzero(weights).astype(np.int32)
        present, codes = check_labels(codes[places], len(places))
        codes -= present[0] < 0  # an unlabelled row stays so
        classes, weights = classes[present[present >= 0]], weights[places]
    draft.classes_ = classes
    return Rows(X, classes, codes, weights=weights, places=places, dtype=dtype, marker=marker)


def rows_with_gaps(rows: Rows, estimator: Any, timer: Timer) -> Indices:
    """Search X for NaN and infinity while time allows, and refuse them if the estimator would.

    A pipeline may impute or drop them. Then one such row is returned, to try the first model on.
    """
    if _faults.allows_nan(estimator):
        return NO_ROWS
    is_first_model_large = len(rows.classes) > rows.piece
    seconds = timer.remaining() * (0.1 if is_first_model_large else 0.5)
    search = Timer(max(seconds, _LEAST_SEARCH_SECONDS))
    flaw = attempt(search, find_non_finite, rows.X, rows.places)
    if flaw is None:
        return NO_ROWS
    row, message = flaw
    if not _faults.is_composite(estimator):
        raise ValueError(message)
    return np.array([row if rows.places is None else rows.places.searchsorted(row)], np.int32)
