"""Turn any classifier's scores into probabilities that can be believed.

The scores are multiplied by one number, as in temperature scaling (Guo et al. 2017), and a multiple
of the classes' log shares is added, so that useless scores become the baseline. Newton's method
fits both on held-out rows, in a few passes over them. For two classes this is the sigmoid of Platt
(1999).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import Floats, run, solo
from timedlearn._task._native import _calibration
from timedlearn._task.metrics import LEAST_LOG, HeldOut, safe_log


class Calibration(NamedTuple):
    """Probabilities are ``softmax(slope * scores + biases)``."""

    slope: float
    biases: NDArray[Any]

    def evidence(self, scores: NDArray[Any], prior: NDArray[Any]) -> NDArray[Any]:
        """Return the log odds against the prior, up to a number for each row."""
        return scores * self.slope + (self.biases - safe_log(prior)).astype(scores.dtype)[:, None]


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Overwrite logits with their probabilities. None is so small that arithmetic slows down."""
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(np.maximum(logits, LEAST_LOG, out=logits), out=logits)
    logits /= logits.sum(axis=-2, keepdims=True)
    return logits


def calibrate(
    scores: NDArray[Any],
    held: HeldOut,
    shares: NDArray[Any],
    prior: NDArray[Any],
    earlier: Calibration | None = None,
) -> tuple[Calibration, NDArray[np.float32]]:
    """Fit a calibration, starting from an `earlier` one, and return it with its probabilities.

    `shares` are the classes' among the rows that were learned from, and `prior` the true ones.
    """
    scores, is_seen = np.ascontiguousarray(scores, np.float32), shares > 0
    log_shares = np.where(is_seen, safe_log(shares), 0).astype(np.float64)
    offsets = np.where(is_seen, safe_log(prior) - log_shares, 2 * LEAST_LOG)
    # As in Platt's scaling the labels are smoothed, so that perfect scores get a finite slope.
    doubt = 0.5 / (held.size + 2)
    own, any_class = held.of_label(scores), np.einsum("k,kn", shares.astype(np.float32), scores)
    aimed = (1 - doubt) * np.bincount(held.labels, held.weights, len(prior)) + doubt * shares
    aims = [(1 - doubt) * held.mean(own) + doubt * held.mean(any_class)]
    aims += [aimed @ log_shares, aimed @ offsets]
    start = 1.0, 0.0
    if earlier is not None and log_shares.any():
        known = np.argmin(log_shares)  # any class that was seen tells the earlier multiple
        start = max(earlier.slope, 0.1), (earlier.biases - offsets)[known] / log_shares[known]
    weights = np.ascontiguousarray(held.weights, np.float64)
    proba, ridge = np.empty_like(scores), [1e-9, 0.5 / held.size]
    slope, lean = _calibration.fit(
        solo(), scores, weights, log_shares, offsets, aims, ridge, start, proba
    )
    return Calibration(slope, lean * log_shares + offsets), proba


def calibrate_pairs(
    margins: Floats, weights: Floats, class_starts: NDArray[Any], pairs: NDArray[Any], threads: int
) -> Floats:
    """Return each pair's slope and offset, with which a margin becomes its first class's log odds.

    The rows are sorted by class, and `margins` has LIBSVM's layout. Rows of weight 0 are left out.
    """
    sigmoids = np.empty((len(pairs), 2))
    grain = 1 + 1000 * len(class_starts) // len(weights)
    arguments = margins, weights, class_starts, pairs, sigmoids
    run(_calibration.fit_pairs, len(pairs), grain, threads, *arguments)
    return sigmoids
