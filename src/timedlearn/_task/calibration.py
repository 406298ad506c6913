"""Turn any classifier's scores into probabilities that can be believed.

The scores are multiplied by one number, as in temperature scaling (Guo et al. 2017), and a multiple
of the classes' log shares is added, so that useless scores become the baseline. Newton's method
fits both on held-out rows, in a few passes over them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timedlearn._runtime import checkpoint
from timedlearn._task.metrics import LEAST_LOG, HeldOut, safe_log

_MOST_STEPS = 12
_NEGLIGIBLE = 2e-4  # of the loss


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
    scores = np.ascontiguousarray(scores, np.float32)
    is_seen = shares > 0
    log_shares = np.where(is_seen, safe_log(shares), 0).astype(np.float32)
    offsets = np.where(is_seen, safe_log(prior) - log_shares, 2 * LEAST_LOG)
    # As in Platt's scaling the labels are smoothed, so that perfect scores get a finite slope.
    doubt = 0.5 / (held.size + 2)
    spread = (doubt * shares).astype(np.float32)
    aimed_score = (1 - doubt) * held.of_label(scores) + np.einsum("k,kn", spread, scores)
    aimed_share = (1 - doubt) * log_shares.take(held.labels) + np.einsum("k,k", spread, log_shares)
    aims = np.array([held.mean(aimed_score), held.mean(aimed_share)])
    ridge = np.array([1e-9, 0.5 / held.size])

    def evaluate(point: NDArray[Any]) -> tuple[float, Calibration, NDArray[Any]]:
        checkpoint()
        calibration = Calibration(float(point[0]), point[1] * log_shares + offsets)
        logits = scores * calibration.slope + calibration.biases.astype(np.float32)[:, None]
        top = logits.max(axis=0)
        proba = softmax(logits)
        log_total = held.mean(top - np.log(proba.max(axis=0)))
        return log_total - aims @ point + ridge @ point**2 / 2, calibration, proba

    point = np.array([1.0, 0.0])
    if earlier is not None:
        known = np.argmin(log_shares)  # any class that was seen tells the earlier multiple
        point[:] = max(earlier.slope, 0.1), (earlier.biases - offsets)[known] / log_shares[known]
    loss, calibration, proba = evaluate(point)
    enough = _NEGLIGIBLE * max(held.log_loss(proba), doubt)
    for _ in range(_MOST_STEPS):
        means, covariance = _moments(scores, log_shares, proba, held)
        gradient, hessian = means - aims + ridge * point, covariance + np.diag(ridge + 1e-6)
        step = np.linalg.solve(hessian, gradient)
        if step[0] > point[0]:  # the slope stays positive; go part of the way to zero
            step[0] = 0.8 * point[0]
            step[1] = (gradient[1] - hessian[1, 0] * step[0]) / hessian[1, 1]
        if not gradient @ step > 2 * enough:
            break
        for length in (1.0, 0.4, 0.1, 0.02):
            trial = evaluate(point - length * step)
            if trial[0] < loss:
                point, (loss, calibration, proba) = point - length * step, trial
                enough = _NEGLIGIBLE * max(held.log_loss(proba), doubt)
                break
        else:
            break
    return calibration, proba


def _moments(
    scores: NDArray[Any], log_shares: NDArray[Any], proba: NDArray[Any], held: HeldOut
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the mean and covariance of a class's score and log share, under `proba`."""
    score = np.einsum("kn,kn->n", proba, scores)
    share = np.einsum("kn,k->n", proba, log_shares)
    deviations = scores - score
    weighed = proba * deviations
    both = held.mean(np.einsum("kn,k->n", weighed, log_shares))
    of_score = held.mean(np.einsum("kn,kn->n", weighed, deviations))
    of_share = max(0.0, held.mean(np.einsum("kn,k->n", proba, log_shares**2) - share**2))
    means = np.array([held.mean(score), held.mean(share)])
    return means, np.array([[of_score, both], [both, of_share]])
