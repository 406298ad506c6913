"""The candidates that race by default, the settings that each tries, and the user's own.

A candidate tries its settings in order, each when the one before has stopped improving.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from timedlearn._checks import is_classifier
from timedlearn._table import listed
from timedlearn.auto._data import Data
from timedlearn.auto._estimators import EstimatorTrainer
from timedlearn.auto._models import Trainer
from timedlearn.auto._network import NetworkTrainer
from timedlearn.auto._tree_trainers import BoostTrainer, ForestTrainer
from timedlearn.neighbors import KNNClassifier
from timedlearn.opf import OPFClassifier
from timedlearn.svm import SVMClassifier

#: Makes a trainer from the data and a seed.
Setting = Callable[[Data, int], Trainer]

BASELINE = "baseline"

_MOST_KERNEL_ROWS = 30_000
_MOST_NEIGHBOURS = 200_000


class Candidate(NamedTuple):
    name: str
    settings: Sequence[Setting]
    #: Its claim on the time before anything is known of it; the leader's is from 1 to 2.
    first_promise: float = 0.5
    #: Whether it uses one core only, and so had best run beside another.
    is_serial: bool = False
    #: With less time than this it is not begun, unless all the others have finished.
    least_seconds: float = 0.0


def _knn(k: int) -> Setting:
    def start(data: Data, seed: int) -> Trainer:
        few = max(1, min(k, data.split.n_train // (2 * data.n_classes)))
        estimator = KNNClassifier(few, weights="distance")
        return EstimatorTrainer(
            data, seed, estimator, power=0.9, doubt=1 / few, most_rows=_MOST_NEIGHBOURS
        )

    return start


def _opf(data: Data, seed: int) -> Trainer:
    estimator = OPFClassifier()
    return EstimatorTrainer(
        data, seed, estimator, method="predict", power=1.4, most_rows=_MOST_NEIGHBOURS
    )


def _linear_svm(C: float) -> Setting:
    def start(data: Data, seed: int) -> Trainer:
        estimator = SVMClassifier(kernel="linear", C=C)
        return EstimatorTrainer(data, seed, estimator, power=1.1)

    return start


def _gaussian_svm(C: float, sharpness: float) -> Setting:
    def start(data: Data, seed: int) -> Trainer:
        sample = data.scaled(200)[:200, : data.scaler.plain_width]
        if (columns := data.screened("scaled")[0]) is not None:
            sample = sample[:, columns]
        gamma = sharpness / max(1e-3, float(sample.var(axis=0).sum()))
        estimator = SVMClassifier(C=C, gamma=gamma)
        return EstimatorTrainer(data, seed, estimator, power=1.7, most_rows=_MOST_KERNEL_ROWS)

    return start


DEFAULTS = {
    candidate.name: candidate
    for candidate in (
        Candidate(
            "boost",
            [
                partial(BoostTrainer, rate=0.2, is_quick=True),
                partial(BoostTrainer, rate=0.12, is_quick=False, max_leaves=8, least_gain=0),
                partial(BoostTrainer, rate=0.06, is_quick=False, column_share=0.5, least_gain=1),
            ],
            2.0,
        ),
        Candidate(
            "trees",
            [ForestTrainer, partial(ForestTrainer, max_features=0.7, min_samples_leaf=2)],
            0.7,
        ),
        Candidate(
            "network",
            [
                partial(NetworkTrainer, hidden=(96, 64), rate=0.012, decay=3e-4),
                partial(NetworkTrainer, hidden=(64, 64), rate=0.01, decay=3e-3),
                partial(NetworkTrainer, hidden=(256, 128, 64), rate=0.005, decay=2e-4),
            ],
            0.7,
            is_serial=True,
            least_seconds=0.2,
        ),
        Candidate("lsvm", [_linear_svm(0.1), _linear_svm(2.0)], 0.2, least_seconds=0.08),
        Candidate(
            "ksvm",
            [_gaussian_svm(*point) for point in ((10, 1), (100, 0.5), (10, 3))],
            0.2,
            least_seconds=0.08,
        ),
        Candidate("knn", [_knn(15), _knn(4), _knn(63)], 0.2, least_seconds=0.08),
        Candidate("opf", [_opf], 0.1, least_seconds=0.08),
    )
}


def candidates_from(given: Any) -> list[Candidate]:
    """Check the user's list of names, classifiers and (name, classifier) pairs, or their dict."""
    if given is None:
        return list(DEFAULTS.values())
    items = list(given.items()) if isinstance(given, Mapping) else given
    if not isinstance(items, list | tuple) or not items:
        raise ValueError(f"candidates must be a list of names and classifiers; got {given!r}.")
    candidates: dict[str, Candidate] = {}
    for item in items:
        is_pair = isinstance(item, list | tuple) and len(item) == 2
        candidate = _candidate(item[1] if is_pair else item)
        name = stem = str(item[0]) if is_pair else candidate.name
        number = 1
        while name in candidates or name == BASELINE:
            number += 1
            name = f"{stem} {number}"
        promise = max(candidate.first_promise, Candidate._field_defaults["first_promise"])
        candidates[name] = candidate._replace(name=name, first_promise=promise)
    return list(candidates.values())


def _candidate(item: Any) -> Candidate:
    if isinstance(item, str) and item in DEFAULTS:
        return DEFAULTS[item]
    if isinstance(item, str) or not is_classifier(item):
        raise ValueError(
            f"A candidate must be a classifier or one of {listed(list(DEFAULTS))}; got {item!r}."
        )
    return Candidate(type(item).__name__, [partial(EstimatorTrainer, estimator=item)])
