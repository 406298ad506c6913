"""Trees as one TreeEnsembleRegressor. A split on a category is a chain of tests for equality."""

from functools import partial
from typing import Any

import numpy as np

from timedlearn.io._onnx.graph import Column, Graph, columns_of
from timedlearn.trees import TreeModel

_MOST_NODES = 40_000_000  # of about 45 bytes, in a file of at most 2 GB
_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ", b"BRANCH_NEQ"], object)


def tree_probabilities(graph: Graph, features: list[Column], model: TreeModel) -> str:
    """Return what `model.predict_proba` does."""
    if not model.trees:
        return graph.repeated(model.predict_proba(np.zeros((1, len(features))))[0])
    nodes = model.nodes()
    if (n_nodes := 2 * len(nodes.feature) + len(nodes.codes)) > _MOST_NODES:
        raise ValueError(
            f"The trees would take about {n_nodes:,} nodes, and an ONNX file holds "
            f"{_MOST_NODES:,}. Fit fewer trees, or raise min_samples_leaf."
        )
    bundles = [columns_of(partial(_bundled, graph, features, own))[0] for own in nodes.bundles]
    is_idle = (nodes.threshold == np.inf) & nodes.gaps_left  # the one split of a tree that has none
    columns, places = np.unique(nodes.feature[~is_idle], return_inverse=True)
    read = np.zeros(len(nodes.feature), int)
    read[~is_idle] = places
    features = [*features, *bundles]
    values = graph.stack([features[j] for j in columns]) if len(columns) else graph.repeated([0])
    sums = graph("TreeEnsembleRegressor", values, **_attributes(nodes, read))
    scores = graph("Add", graph.cast(sums, np.float64), nodes.base.astype(np.float64))
    if nodes.are_votes:
        return graph("Div", scores, graph("ReduceSum", scores, [1]))
    if model.n_classes == 2:
        scores = graph("Mul", scores, [0.0, 1.0])
    return graph("Softmax", scores, axis=1)


def _bundled(graph: Graph, features: list[Column], bundle: list[Any]) -> str:
    found = []
    for feature, edges, codes in bundle:
        value = graph.stack([features[feature]])
        is_above = graph.cast(graph("Greater", value, np.append(edges, np.inf)), np.int64)
        place = graph("Where", graph("IsNaN", value), -1, graph("ReduceSum", is_above, [1]))
        found.append(graph("Gather", codes.astype(np.float64), place))
    return graph("Max", *found)


def _attributes(nodes: Any, columns: Any) -> dict[str, Any]:
    """Lay each split out as its tests and then its own leaves, and number them within each tree."""
    is_category, n_codes = nodes.is_category[nodes.feature], np.diff(nodes.code_starts)
    n_tests = np.maximum(n_codes, 1)
    sizes = n_tests + (nodes.left < 0) + (nodes.right < 0)
    starts = np.cumsum(sizes) - sizes
    left = np.where(nodes.left < 0, starts + n_tests, starts[nodes.left.clip(0)])
    right = np.where(nodes.right < 0, starts + sizes - 1, starts[nodes.right.clip(0)])

    split = np.repeat(np.arange(len(sizes)), sizes)
    tree = np.searchsorted(nodes.roots, split, "right") - 1
    places, first = np.arange(len(split)), starts[nodes.roots][tree]
    step = places - starts[split]
    is_test, is_last = step < n_tests[split], step + 1 == n_tests[split]
    otherwise = np.where(is_last, right[split], places + 1)
    # onnxruntime joins tests for equality that lead to like leaves, and mistakes some leaves for
    # like. A chain that ends in a test for inequality is never joined to the next split's.
    is_turned = is_last & is_category[split]
    values = np.where(is_category, np.nan, nodes.threshold)[split]
    values[step < n_codes[split]] = nodes.codes

    leaves = np.flatnonzero(~is_test)
    is_left = leaves == left[split[leaves]]
    rows = nodes.values[~np.where(is_left, nodes.left[split[leaves]], nodes.right[split[leaves]])]
    leaf, target = np.nonzero((rows != 0) | (np.arange(rows.shape[1]) == 0) & ~rows.any(1)[:, None])
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": places - first,
        "nodes_modes": _MODES[is_test * (1 + is_category[split] + is_turned)],
        "nodes_featureids": columns[split] * is_test,
        "nodes_truenodeids": (np.where(is_turned, otherwise, left[split]) - first) * is_test,
        "nodes_falsenodeids": (np.where(is_turned, left[split], otherwise) - first) * is_test,
        "nodes_missing_value_tracks_true": (nodes.gaps_left[split] & is_test).astype(int),
        "target_treeids": tree[leaves[leaf]],
        "target_nodeids": (places - first)[leaves[leaf]],
        "target_ids": target,
    }
    return {name: array.tolist() for name, array in lists.items()} | {
        "n_targets": rows.shape[1],
        "nodes_values_as_tensor": np.where(is_test, values, 0),
        "target_weights_as_tensor": rows[leaf, target].astype(np.float64),
    }
