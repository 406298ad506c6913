"""Weigh the entries of a race, so that together they have the least held-out log loss.

An entry's evidence is its calibrated log odds against the prior. The blend adds up the evidence,
each entry's times a weight of zero or more: a logarithmic opinion pool, fitted as in stacking
(Breiman 1996), which calibrates the result too. The loss is convex, and each Newton step is a small
non-negative least-squares problem. Then members go that gain too little for their time to predict.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from timedlearn._runtime import checkpoint
from timedlearn.auto._blend import Member
from timedlearn.auto._calibration import Truth, safe_log, softmax

_MOST_STEPS = 8
_LEAST_GAIN = 5e-4  # of the loss, for which a member, or a further step, is worth its time
_MOST_LATENCY = 25  # calls of a model for one row, of about 40 µs each
_FAVOURED = 4  # entries, towards whose mean the weights lean when the held-out rows are few
_UNSHARED_CELLS = 2**18  # of a product that BLAS computes on the calling thread


class Entry(NamedTuple):
    """A member with its results on the held-out rows."""

    candidate: str
    member: Member | None  # None once a finished fit has no use for it
    evidence: NDArray[np.float32]
    loss: float
    rows: int
    seconds_per_row: float
    latency: int


class Stack(NamedTuple):
    """Weights for some entries, and what they give on the held-out rows."""

    weights: NDArray[Any]
    proba: NDArray[np.float32]
    loss: float


def pooled(evidence: Sequence[NDArray[Any]], weights: Any, prior: NDArray[Any]) -> NDArray[Any]:
    """Return the probabilities that weighted evidence gives."""
    logits = np.tile(safe_log(prior).astype(np.float32)[:, None], evidence[0].shape[1])
    for n in np.flatnonzero(weights).tolist():
        logits += float(weights[n]) * evidence[n]
    return softmax(logits)


def stack(
    entries: Sequence[Entry],
    truth: Truth,
    prior: NDArray[Any],
    slowest: float,
    rows: NDArray[Any] | None = None,
) -> Stack:
    """Weigh entries on the held-out `rows`, by default all, whose `truth` is given.

    The members together may take the `slowest` seconds to answer a row.
    """
    evidence = [entry.evidence if rows is None else entry.evidence[:, rows] for entry in entries]
    losses = np.array([entry.loss for entry in entries])
    if rows is not None:
        losses = np.array([truth.log_loss(pooled([each], [1], prior)) for each in evidence])
    costs = np.array([(e.seconds_per_row / slowest, e.latency / _MOST_LATENCY) for e in entries])
    active = np.flatnonzero(costs[:, 0] <= max(1, costs[:, 0].min()))
    favoured, ridge = _favoured(losses, active, truth.size), 2 / truth.size

    def evaluate(weights: NDArray[Any]) -> tuple[float, Stack]:
        checkpoint()
        proba = pooled(evidence, weights, prior)
        loss = truth.log_loss(proba)
        return loss + ridge / 2 * ((weights - favoured) ** 2).sum(), Stack(weights, proba, loss)

    objective, best = evaluate(np.eye(len(entries))[favoured.argmax()])
    for _ in range(_MOST_STEPS if len(active) > 1 else 0):
        gradient, hessian = _derivatives([evidence[n] for n in active], best.proba, truth)
        gradient += ridge * (best.weights - favoured)[active]
        hessian += np.diag(ridge + 1e-5 * hessian.diagonal())
        enough, aim = _LEAST_GAIN * best.loss, np.zeros(len(entries))
        pull = hessian @ best.weights[active] - gradient
        aim[active] = _thrifty_minimum(hessian, pull, costs[active], enough)
        trials = (evaluate(best.weights + size * (aim - best.weights)) for size in (1, 0.4, 0.1))
        found = next((t for t in trials if t[0] < objective and _fits(t[1].weights, costs)), None)
        if found is None or not found[1].weights.any():
            break
        gain, (objective, best) = objective - found[0], found
        active = np.flatnonzero(best.weights)
        if gain < 4 * enough:
            break
    return best


def _favoured(losses: NDArray[Any], active: NDArray[Any], size: float) -> NDArray[Any]:
    """Share a weight of 1 among the best entries, as far as chance could explain their order."""
    leaders = active[np.argsort(losses[active], kind="stable")[:_FAVOURED]]
    least, weights = losses[leaders[0]], np.zeros(len(losses))
    weights[leaders] = np.exp((least - losses[leaders]) * np.sqrt(size / max(least, 1e-9)))
    return weights / weights.sum()


def _fits(weights: NDArray[Any], costs: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(weights) <= 1 or (costs[weights > 0].sum(axis=0) <= 1).all())


def _derivatives(
    evidence: list[NDArray[Any]], proba: NDArray[Any], truth: Truth
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradient and the Hessian of the log loss, by the weights."""
    n_entries = len(evidence)
    block = min(proba.size, _UNSHARED_CELLS // n_entries**2)
    deviations = np.zeros((n_entries, -(-proba.size // block) * block), np.float32)
    roots, gradient = np.sqrt(proba * truth.weights.astype(np.float32)), np.empty(n_entries)
    for n, scores in enumerate(evidence):
        expected = np.einsum("kn,kn->n", proba, scores)
        gradient[n] = truth.mean(expected - truth.of_label(scores))
        np.multiply(scores - expected, roots, out=deviations[n, : proba.size].reshape(proba.shape))
    blocks = deviations.reshape(n_entries, -1, block).swapaxes(0, 1)
    return gradient, (blocks @ blocks.swapaxes(1, 2)).sum(axis=0, dtype=np.float64)


def _thrifty_minimum(
    hessian: NDArray[Any], pull: NDArray[Any], costs: NDArray[Any], enough: float
) -> NDArray[Any]:
    """Minimise ``w @ hessian @ w / 2 - pull @ w`` for w >= 0, with few and affordable members."""
    kept = np.arange(len(pull))
    while True:
        weights, root = np.zeros(len(pull)), np.linalg.cholesky(hessian[kept][:, kept])
        weights[kept] = nnls(root.T, np.linalg.solve(root, pull[kept]), maxiter=50 * len(kept))[0]
        kept = np.flatnonzero(weights)
        if len(kept) <= 1:
            return weights
        gains = weights[kept] ** 2 / (2 * np.linalg.inv(hessian[kept][:, kept]).diagonal())
        if _fits(weights, costs) and gains.min() >= enough:
            return weights
        kept = np.delete(kept, np.argmin(gains / (costs[kept].max(axis=1) + 1e-3)))
