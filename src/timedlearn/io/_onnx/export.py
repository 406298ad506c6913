"""A fitted classifier of tables as one ONNX graph, from its raw columns to its labels."""

import json
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from timedlearn._checks import check_fitted
from timedlearn._output import StrPath, atomic_write, check_writable
from timedlearn._table import Schema, quoted
from timedlearn._task import Rule
from timedlearn.auto import AutoClassifier, Blend, Model
from timedlearn.io._onnx.features import (
    INPUT_TYPES,
    crossed_columns,
    encoded_columns,
    paired_columns,
    table_columns,
)
from timedlearn.io._onnx.graph import Column, Graph
from timedlearn.io._onnx.network import network_scores
from timedlearn.io._onnx.trees import tree_probabilities
from timedlearn.network import Network, NetworkClassifier
from timedlearn.trees import BoostedTreesClassifier, RandomTreesClassifier, TreeModel

_TREES = (BoostedTreesClassifier, RandomTreesClassifier)
_OUTPUTS = ("label", "probabilities")


def save_onnx(model: Any, path: StrPath, X: Any = None) -> None:
    """Write a fitted model as an ONNX graph. This needs the ``onnx`` extra.

    The graph has a one-dimensional input for each column that the model does not ignore, under its
    name: float64 for numbers, and for dates as seconds since 1970; strings for categories. A gap
    is NaN or "". The outputs are ``label`` and ``probabilities``, in the order of ``classes_``.

    Parameters
    ----------
    model : AutoClassifier, BoostedTreesClassifier, RandomTreesClassifier or NetworkClassifier
        Or a Pipeline of that one step, as the ``auto`` command saves.
    path : str or path
        It is written whole or not at all.
    X : data frame or array, optional
        The training table. It is needed if the model keeps a category's values as hashes: the
        graph takes their spellings from it, and then holds them.

    Raises
    ------
    ValueError
        If the model reads free text, or blends a member that consists of rows or comes from
        another library. The message names the column or the member.
    """
    if isinstance(model, Pipeline) and len(model) == 1:
        model = model[0]
    if not isinstance(model, (AutoClassifier, NetworkClassifier, *_TREES)):
        raise TypeError(
            "Only an AutoClassifier, BoostedTreesClassifier, RandomTreesClassifier or "
            f"NetworkClassifier can be saved as ONNX; got a {type(model).__name__}."
        )
    check_fitted(model)
    check_writable(path)
    schema, rule = model.schema_, None
    try:
        graph = Graph(_inputs(schema))
    except ImportError as error:
        raise ImportError("save_onnx needs onnx: pip install 'timedlearn[onnx]'.") from error
    table = table_columns(graph, schema, None if X is None else schema.match(X))
    if isinstance(model, AutoClassifier):
        proba, rule = _blended(graph, table, model.blend_), model.blend_.rule
    elif isinstance(model, NetworkClassifier):
        features = encoded_columns(graph, table, model.encoding_)
        proba = graph("Softmax", network_scores(graph, features, model.network_), axis=1)
    else:
        features = encoded_columns(graph, table, model.encoding_)
        proba = tree_probabilities(graph, features, model.trees_)
    classes = _labels(model.classes_)
    label = graph("Gather", classes, _decided(graph, proba, rule))
    outputs = {
        "label": (label, classes.dtype, ()),
        "probabilities": (graph.cast(proba, np.float32), np.float32, classes.shape),
    }
    content = graph.serialized(outputs, classes=json.dumps(classes.tolist()))
    with atomic_write(path) as file:
        file.write(content)


def _inputs(schema: Schema) -> dict[str, type]:
    inputs: dict[str, type] = {}
    for name, kind in zip(schema.names, schema.kinds, strict=True):
        if kind in INPUT_TYPES:
            if not name or name in inputs or name in _OUTPUTS:
                raise ValueError(
                    f"A column named {quoted(name)} cannot be an ONNX input, since the name is "
                    "empty, repeated or an output's. Rename the column, and fit again."
                )
            inputs[name] = INPUT_TYPES[kind]
    return inputs or {"rows": np.float64}  # a model that reads nothing must still count the rows


def _blended(graph: Graph, table: list[Column], blend: Blend) -> str:
    logits = graph.repeated(blend.biases)
    if blend.encoding is not None:
        features = encoded_columns(graph, table, blend.encoding)
        views = {"features": _chosen(features, blend.features)}
        if blend.crosses is not None:
            views["crossed"] = views["features"] + crossed_columns(graph, table, blend.crosses)
    for member in blend.members:
        outputs = [_outputs(graph, views, model) for model in member.models]
        scores = graph("Div", graph("Sum", *outputs), float(len(outputs)))
        if member.floor is not None:
            scores = graph("Log", graph("Add", scores, float(member.floor)))
        logits = graph("Add", logits, graph("Mul", scores, float(member.weight)))
    return graph("Softmax", logits, axis=1)


def _outputs(graph: Graph, views: dict[str, list[Column]], model: Model) -> str:
    if not isinstance(model.predictor, TreeModel | Network):
        raise ValueError(
            f"The model blends a {type(model.predictor.estimator).__name__}, which has no ONNX "
            "form here. Fit it with the default candidates, and without keep_rows."
        )
    features = _chosen(views[model.view], model.columns)
    if model.pairs is not None:
        features = features + paired_columns(graph, features, model.pairs)
    if isinstance(model.predictor, TreeModel):
        return tree_probabilities(graph, features, model.predictor)
    return network_scores(graph, features, model.predictor)


def _chosen(columns: list[Column], places: Any) -> list[Column]:
    return columns if places is None else [columns[place] for place in places]


def _decided(graph: Graph, proba: str, rule: Rule | None) -> str:
    """Return each row's class, as `Rule.decide` does; with no rule, the likeliest."""
    if rule is not None and len(rule.offsets) == 2:
        return graph.cast(graph("Greater", graph.take(proba, 1), rule.threshold), np.int64)
    if rule is not None:
        factors = rule.factors.astype(np.float64)
        gains = graph("Mul" if factors.ndim == 1 else "MatMul", proba, factors.T)
        proba = graph("Sub", gains, rule.offsets.astype(np.float64))
    return graph("ArgMax", proba, axis=1, keepdims=0)


def _labels(classes: Any) -> Any:
    """Numbers and truth values stay so, and any other label becomes its text."""
    plain = np.array(classes.tolist()) if classes.dtype == object else classes
    if plain.dtype.kind in "biuf" and plain.ndim == 1:
        return plain.astype({"b": bool, "f": np.float64}.get(plain.dtype.kind, np.int64))
    return np.array([str(label) for label in classes], object)
