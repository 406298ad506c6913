"""Weigh the results of a race, so that together they have the least held-out log loss.

A result's evidence is its calibrated log odds against the prior. The blend adds up the evidence,
each one's times a weight of zero or more: a logarithmic opinion pool, fitted as in stacking
(Breiman 1996), which calibrates the result too. The loss is convex, and each Newton step is a small
non-negative least-squares problem. Then members go that gain too little for their time to predict.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from timedlearn._runtime import Timer, checkpoint
from timedlearn._task import HeldOut, lasting_share, safe_log, softmax
from timedlearn.auto._candidates import Setting
from timedlearn.auto._trial import Result

_MOST_STEPS = 8
_LEAST_GAIN = 1.5e-4  # of the loss, for which a member, or a further step, is worth its time
# A blend may exceed its allowance of latency, up to a factor, and of bytes, for a member that gains
# so much of the loss for each whole allowance that it takes. Its time for many rows is firm.
_GAINS_FOR_EXCESS, _MOST_EXCESS = np.array([0, 0.005, 0.01]), np.array([1, 6, np.inf])
# The weights lean toward `_favoured` ones as if by so many more rows. On the tables of
# bench/choose_portfolio.py, 2 gives 0.3% more error than 60, and beyond 100 little changes.
_RIDGE = 60
_UNSHARED_CELLS = 2**18  # of a product that BLAS computes on the calling thread
# The members get this share of the time in which so many rows must be answered.
_PREDICTED_ROWS, _LEAST_PREDICTION_SECONDS, _PREDICTION_SHARE = 20_000, 0.25, 0.5
_CALLS, _BYTES = 5, 4e6  # after a fit of a second: 0.1 ms for one row, and a file of 2 MB
_MORE_CALLS = 10  # times as many, if the user asks for members that are slow to call


class Allowance(NamedTuple):
    """What a blend may cost to use. A longer fit may give a larger one."""

    seconds_per_row: float
    latency: float
    nbytes: float

    @classmethod
    def after(cls, limit: float, threads: int, settings: Sequence[Setting]) -> "Allowance":
        seconds = _PREDICTION_SHARE * max(limit, _LEAST_PREDICTION_SECONDS) * min(threads, 4) ** 0.7
        scale = min(max(limit, 1), 100)
        is_native = not any(each.may_blend and each.is_slow_to_call for each in settings)
        latency = _CALLS * scale * (1 if is_native else _MORE_CALLS)
        return cls(seconds / _PREDICTED_ROWS, latency, _BYTES * scale)

    def shares(self, results: Sequence[Result]) -> NDArray[Any]:
        """Return the share of each allowance that each result takes."""
        costs = [(each.seconds_per_row, each.latency, each.nbytes) for each in results]
        return np.array(costs) / np.array(self)

    def has_room(self, members: Sequence[Result], member: Result, n_repeats: int) -> bool:
        """Tell whether one of a blend's members may grow to so many repeats."""
        more = self.shares([member])[0] * (n_repeats / member.n_repeats - 1)
        return bool((self.shares(members).sum(axis=0) + more <= 1).all())


class Stack(NamedTuple):
    """Weights for some results, and what they give on the held-out rows."""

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
    results: Sequence[Result],
    held: HeldOut,
    prior: NDArray[Any],
    allowance: Allowance,
    rows: NDArray[Any] | None = None,
    timer: Timer | None = None,
) -> Stack:
    """Weigh results on some of the held-out `rows`, by default all, which `held` describes.

    Once `timer` has expired, it stops at the weights so far.
    """
    evidence = [each.evidence if rows is None else each.evidence[:, rows] for each in results]
    losses = np.array([each.loss for each in results])
    if rows is not None:
        losses = np.array([held.log_loss(pooled([each], [1], prior)) for each in evidence])
    costs = allowance.shares(results)
    active = np.flatnonzero(costs[:, 0] <= max(1, costs[:, 0].min()))
    favoured, ridge = _favoured(losses, active, held.size), _RIDGE / held.size

    def evaluate(weights: NDArray[Any]) -> tuple[float, Stack]:
        checkpoint()
        proba = pooled(evidence, weights, prior)
        loss = held.log_loss(proba)
        return loss + ridge / 2 * ((weights - favoured) ** 2).sum(), Stack(weights, proba, loss)

    objective, best = evaluate(np.eye(len(results))[favoured.argmax()])
    for _ in range(_MOST_STEPS if len(active) > 1 else 0):
        if timer and timer.expired():
            break
        gradient, hessian = _derivatives([evidence[n] for n in active], best.proba, held)
        gradient += ridge * (best.weights - favoured)[active]
        hessian += np.diag(ridge + 1e-5 * hessian.diagonal())
        aim = np.zeros(len(results))
        linear = hessian @ best.weights[active] - gradient
        aim[active] = _thrifty_minimum(hessian, linear, costs[active], best.loss)
        trials = (evaluate(best.weights + size * (aim - best.weights)) for size in (1, 0.4, 0.1))
        found = next((t for t in trials if t[0] < objective and _fits(t[1].weights, costs)), None)
        if found is None or not found[1].weights.any():
            break
        gain, (objective, best) = objective - found[0], found
        active = np.flatnonzero(best.weights)
        if gain < 4 * _LEAST_GAIN * best.loss:
            break
    share = lasting_share(best.proba, held, prior)
    return best if share == 1 else evaluate(share * best.weights)[1]


def _favoured(losses: NDArray[Any], active: NDArray[Any], size: float) -> NDArray[Any]:
    """Share a weight of 1 equally, as far as chance could explain the differences in loss."""
    least, weights = losses[active].min(), np.zeros(len(losses))
    weights[active] = np.exp((least - losses[active]) * np.sqrt(size / max(least, 1e-9)))
    return weights / weights.sum()


def _fits(weights: NDArray[Any], costs: NDArray[Any]) -> bool:
    return bool(
        np.count_nonzero(weights) <= 1 or (costs[weights > 0].sum(axis=0) <= _MOST_EXCESS).all()
    )


def _derivatives(
    evidence: list[NDArray[Any]], proba: NDArray[Any], held: HeldOut
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradient and the Hessian of the log loss, by the weights."""
    n_results = len(evidence)
    block = min(proba.size, _UNSHARED_CELLS // n_results**2)
    deviations = np.zeros((n_results, -(-proba.size // block) * block), np.float32)
    roots, gradient = np.sqrt(proba * held.weights.astype(np.float32)), np.empty(n_results)
    for n, scores in enumerate(evidence):
        expected = np.einsum("kn,kn->n", proba, scores)
        gradient[n] = held.mean(expected - held.of_label(scores))
        np.multiply(scores - expected, roots, out=deviations[n, : proba.size].reshape(proba.shape))
    blocks = deviations.reshape(n_results, -1, block).swapaxes(0, 1)
    return gradient, (blocks @ blocks.swapaxes(1, 2)).sum(axis=0, dtype=np.float64)


def _thrifty_minimum(
    hessian: NDArray[Any], linear: NDArray[Any], costs: NDArray[Any], loss: float
) -> NDArray[Any]:
    """Minimise ``w @ hessian @ w / 2 - linear @ w`` for w >= 0, with few and affordable members."""
    kept = np.arange(len(linear))
    while True:
        weights, root = np.zeros(len(linear)), np.linalg.cholesky(hessian[kept][:, kept])
        weights[kept] = nnls(root.T, np.linalg.solve(root, linear[kept]), maxiter=50 * len(kept))[0]
        kept = np.flatnonzero(weights)
        if len(kept) <= 1:
            return weights
        gains = weights[kept] ** 2 / (2 * np.linalg.inv(hessian[kept][:, kept]).diagonal()) / loss
        totals = costs[kept].sum(axis=0)
        prices = np.minimum(costs[kept], 1) @ (_GAINS_FOR_EXCESS * (totals > 1)) + _LEAST_GAIN
        if (totals > _MOST_EXCESS).any():
            prices = costs[kept] @ (totals > _MOST_EXCESS) + 1e-3
        elif (gains >= prices).all():
            return weights
        kept = np.delete(kept, np.argmin(gains / prices))
