"""From margins to probabilities: Platt's sigmoid for each pair, and the coupling of the pairs."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from timedlearn._runtime import pieces
from timedlearn._task import calibrate_pairs
from timedlearn.svm._training import Floats, Folds, TrainingSet

#: The slope and offset of a pair that was not calibrated: its margin of 1 gives 0.88.
USUAL_SIGMOID = (2.0, 0.0)
_LEAST_CONFIDENCE = 1e-7  # as in LIBSVM; no class is ruled out


def fit_sigmoids(margins: Floats, folds: Folds, data: TrainingSet, threads: int) -> Floats:
    """Return each pair's slope and offset, given the members' margins in LIBSVM's layout."""
    # A class of one row is never held out, and has only its margins from training.
    weights = np.zeros(len(folds))
    for part in pieces(len(folds)):
        np.multiply(data.weights[part], folds[part] >= 0, out=weights[part])
    alone = data.class_starts[:-1][np.diff(data.class_starts) == 1]
    weights[alone] = data.weights[alone]
    return calibrate_pairs(margins, weights, data.class_starts, data.pairs, threads)


def confidences(margins: Floats, sigmoids: Floats) -> Floats:
    """Return the probability of each pair's first class against its second."""
    values = margins * sigmoids[:, 0]
    values += sigmoids[:, 1]
    return expit(values, out=values).clip(_LEAST_CONFIDENCE, 1 - _LEAST_CONFIDENCE, out=values)


def probabilities(margins: Floats, sigmoids: Floats, winners: NDArray[np.intp], m: int) -> Floats:
    """Couple the pairs' confidences, and make each row's winner its likeliest class.

    Where the sigmoids favour another class, the two share their probabilities equally.
    """
    vectors = confidences(margins, sigmoids)
    if m == 2:
        result = np.column_stack([vectors, 1 - vectors])
    else:
        matrices, (first, second) = np.zeros((len(vectors), m, m)), np.triu_indices(m, 1)
        matrices[:, first, second], matrices[:, second, first] = vectors, 1 - vectors
        result = coupling(matrices)
    rows = np.flatnonzero(result.argmax(axis=1) != winners)
    while len(rows):
        rivals, own = result[rows].argmax(axis=1), winners[rows]
        mean = (result[rows, rivals] + result[rows, own]) / 2
        result[rows, rivals], result[rows, own] = mean * (1 - 1e-12), mean * (1 + 1e-12)
        rows = rows[result[rows].argmax(axis=1) != own]
    return result


def coupling(matrices: Floats) -> Floats:
    """Find the p, of sum 1, with the least sum of (r_ji p_i - r_ij p_j)^2 (Wu, Lin and Weng).

    With a Lagrange multiplier that is one linear system, which is regular even for hard votes.
    """
    n_rows, m, _ = matrices.shape
    system = np.ones((n_rows, m + 1, m + 1))
    system[:, :m, :m] = -matrices * matrices.swapaxes(1, 2)
    system[:, range(m), range(m)] = np.square(matrices).sum(axis=1)
    system[:, m, m] = 0
    target = np.zeros((n_rows, m + 1, 1))
    target[:, m] = 1
    return np.linalg.solve(system, target)[:, :m, 0].clip(0)
