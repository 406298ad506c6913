"""LibOPF's supervised models, to and from `OPFClassifier`.

A file holds each sample with its label, predecessor and cost, but not the metric. So reading
checks every cost against its arc under LibOPF's default, ``100000 * ln(1 + |a - b|^2)``.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from timedlearn._output import StrPath, atomic_write
from timedlearn._table import TableEncoder
from timedlearn.io import _libopf
from timedlearn.learning import TimedLearner
from timedlearn.opf import OPFClassifier

_HEADER_BYTES = 32
_ARC_SCALE = 100_000
_UNREACHED = np.finfo(np.float32).max


def _node_type(features: int) -> np.dtype[Any]:
    whole = [(name, "<i4") for name in ("id", "true_label", "predecessor", "label")]
    return np.dtype(
        [*whole, ("cost", "<f4"), ("unused", "<f4", 2), ("features", "<f4", (features,))]
    )


def libopf_model(source: str, data: bytes) -> OPFClassifier:
    """Make a classifier from the bytes of the file that ``opf_train`` writes."""
    size, _, features = _libopf.counts(data) or (0, 0, 0)
    if not _libopf.is_model(data, len(data)):
        if _libopf.is_data_set(data):
            raise ValueError(f"{source} is a LibOPF data set, not a model.")
        raise ValueError(
            f"{source} is not a saved model, or is a truncated LibOPF one: its header would claim "
            f"{size:,} samples of {features:,} features."
        )
    if any(data[_libopf.COUNTS.size : _HEADER_BYTES]):
        raise ValueError(f"{source} is a LibOPF clustering or k-NN-graph model, not opf_train's.")
    nodes = np.frombuffer(data, _node_type(features), size, _HEADER_BYTES)
    rows, predecessors = nodes["features"].astype(np.float32), nodes["predecessor"].astype(np.intp)
    if not (np.isfinite(rows).all() and ((predecessors >= -1) & (predecessors < size)).all()):
        raise ValueError(f"{source} is damaged: a feature or a predecessor is out of range.")
    if len(np.unique(nodes["true_label"])) == 1:  # LibOPF finds no prototype, and labels nothing
        return OPFClassifier().fit(rows, nodes["true_label"].astype(int))
    if not _costs_follow_arcs(rows, nodes["cost"], predecessors):
        raise ValueError(
            f"{source}: its costs are not those of LibOPF's default metric, so it was trained on a "
            "distance file or is damaged. Learn again from the training set, with that metric."
        )
    model = OPFClassifier()
    model.classes_, labels = np.unique(nodes["label"].astype(int), return_inverse=True)
    model.n_features_in_ = features
    costs = np.expm1(nodes["cost"].astype(np.float64) / _ARC_SCALE)
    model._restore({"rows": rows, "labels": labels, "costs": costs, "predecessors": predecessors})
    return model


def _costs_follow_arcs(rows: NDArray[Any], costs: NDArray[Any], predecessors: NDArray[Any]) -> bool:
    if not (np.isfinite(costs).all() and (costs >= 0).all() and (costs < 300 * _ARC_SCALE).all()):
        return False
    steps = np.subtract(rows, rows[predecessors], dtype=np.float64)
    arcs = _ARC_SCALE * np.log1p(np.einsum("ij,ij->i", steps, steps))
    expected = np.where(predecessors < 0, 0, np.maximum(arcs, costs[predecessors]))
    # The tolerances allow for LibOPF's sums in float32.
    return np.allclose(costs, expected, rtol=1e-3, atol=0.1)


def save_libopf(model: Any, path: StrPath) -> None:
    """Write an OPF as the ``classifier.opf`` that LibOPF's ``opf_classify`` reads.

    `load` reads such files. Features are rounded to float32, and labels other than whole numbers
    from 1 are numbered in sorted order, with a warning.

    Parameters
    ----------
    model : OPFClassifier, or a TimedLearner of one
        Fitted, with the metric "log_euclidean" or "euclidean".
    path : str or path
    """
    name = os.fsdecode(path)
    forest = _bare_forest(model)
    state = forest._export()
    rows = _libopf.as_float32(name, state["rows"])
    numbers = _libopf.label_numbers(name, forest.classes_)
    labels = numbers[state["labels"]]
    if not np.array_equal(rows, state["rows"]):  # the costs must be those of the rows as written
        state = OPFClassifier().fit(rows, labels)._export()
    nodes = np.zeros(len(rows), _node_type(rows.shape[1]))
    nodes["id"], nodes["features"] = np.arange(len(rows)), rows
    nodes["true_label"] = nodes["label"] = labels
    nodes["predecessor"] = state["predecessors"]
    nodes["cost"] = np.minimum(_ARC_SCALE * np.log1p(state["costs"]), _UNREACHED)
    header = _libopf.COUNTS.pack(len(rows), numbers[-1], rows.shape[1])
    with atomic_write(path) as file:
        file.write(header.ljust(_HEADER_BYTES, b"\0"))
        file.write(nodes.tobytes())
        file.write(np.argsort(nodes["cost"], kind="stable").astype("<i4").tobytes())


def _bare_forest(model: Any) -> OPFClassifier:
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        if not all(_changes_nothing(step) for _, step in model.steps[:-1]):
            raise ValueError(
                "A LibOPF model cannot hold scaling or nominal columns. Learn from numeric "
                "features with `scale=none`."
            )
        return _bare_forest(model[-1])
    if isinstance(model, TimedLearner):
        return _bare_forest(model.estimator_)
    if not isinstance(model, OPFClassifier) or model.metric not in ("log_euclidean", "euclidean"):
        raise ValueError(f"LibOPF reads only an OPF with a Euclidean metric, not {model!r}.")
    return model


def _changes_nothing(step: Any) -> bool:
    return isinstance(step, TableEncoder) and step.scale == "none" and not step.categories_
