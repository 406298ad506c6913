"""Choose the training rows whose score-matrices the search may keep, and score them in time.

Scoring the unpruned model is quadratic in these rows, so large data and short limits get a
stratified sample. Only ``prune="classifiers"`` needs the other rows' matrices at all.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timedlearn._engine.deadline import Cancelled, Timer, checkpoint
from timedlearn.pairwise._fitness import Floats
from timedlearn.pairwise._search import Settings

# Set by bench/test_pairwise.py's Letter and deadline runs.
_MOST_ROWS = 20_000
_MOST_VALUES = 2**24
_FIRST_ROWS = 256  # scored whatever the time
_SCORING_SHARE = 0.5  # of the time left, for running the base classifiers,
_UNPRUNED_SHARE = 0.2  # and for the unpruned model's fitness,
_MULTIPLY_ADDS_A_SECOND = 4e10  # at this speed a thread


def score_pool(
    score: Callable[[NDArray[Any]], Floats],
    rows: NDArray[Any],
    codes: NDArray[np.int32],
    settings: Settings,
    deadline: Timer,
) -> tuple[NDArray[np.intp], Floats, int]:
    """Return the rows scored, their vectors, and how many of the first the search should use."""
    order = stratified_order(codes, np.random.default_rng(settings.seed))
    m = int(codes.max()) + 1
    width, least = m * (m - 1) // 2, max(_FIRST_ROWS, 4 * m)
    work = max(0, deadline.remaining()) * _UNPRUNED_SHARE * _MULTIPLY_ADDS_A_SECOND
    affordable = math.sqrt(work * settings.threads / (width + 4))
    size = min(len(rows), int(max(least, min(_MOST_ROWS, _MOST_VALUES / width, affordable))))
    if settings.prune == "classifiers":
        return order, score(rows[order]), size
    if deadline.end == math.inf or size <= least:
        return order[:size], score(rows[order[:size]]), size

    scoring = deadline.within(deadline.remaining() * _SCORING_SHARE)
    pieces, done = [score(rows[order[:least]])], least
    # Each piece's speed sizes the next, which is cancelled if it runs late all the same.
    speed = least / max(scoring.elapsed(), 1e-9)
    while (count := int(min(size - done, 0.8 * speed * scoring.remaining()))) > 0:
        piece = scoring.within(None)
        try:
            with piece.enforced():
                pieces.append(score(rows[order[done : done + count]]))
        except Cancelled:
            checkpoint()  # an enclosing deadline is not ours to swallow
            break
        done, speed = done + count, count / max(piece.elapsed(), 1e-9)
    return order[:done], np.concatenate(pieces), done


def stratified_order(codes: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.intp]:
    """Shuffle the rows so that a prefix holds every class, and each in proportion."""
    sizes = np.bincount(codes)
    shuffled = rng.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    rank = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return by_class[np.argsort(rank / np.repeat(sizes, sizes), kind="stable")]
