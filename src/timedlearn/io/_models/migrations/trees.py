"""The tree models as format version 1 stored them: every index, and a gain for each split."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from timedlearn._checks import check_stored
from timedlearn.io._models.migrations.tables import old_categories
from timedlearn.io._models.stored import Stored
from timedlearn.trees import TreeArrays, TreeModel


def tree_model(state: dict[str, Any], n_features: int, n_classes: int) -> TreeModel:
    """Build the trees of either kind, as a tree model or a member of another model held them."""
    n_pure = n_classes if state.get("are_votes") is True else 0
    sizes = check_stored(state, "sizes", "i", (None, 3), 0, 2**30).astype(np.int32)
    n_splits, n_sets, n_values = sizes.sum(axis=0, dtype=np.int64).tolist()
    arrays = TreeArrays(
        sizes,
        check_stored(state, "splits", "i", (n_splits, 4), -(2**30), 2**30).astype(np.int32),
        check_stored(state, "sets", "u", (n_sets, 32), 0, 255),
        check_stored(state, "gains", "f", (n_splits,), 0, 1e39),
        check_stored(state, "values", "f", (n_values, None)),
    )
    roots, splits = arrays.linked(n_pure)
    columns, tests, children = splits[:, 0], splits[:, 1], splits[:, 2:]
    reached = np.sort(np.concatenate([roots, children[children >= 0]]))
    if not np.array_equal(reached, np.arange(n_splits)):
        raise ValueError("The stored splits do not form trees.")
    check_stored({"columns": columns}, "columns", "i", (None,), 0)
    check_stored({"tests": tests}, "tests", "i", (None,), -n_sets, 2**16 - 1)
    check_stored({"children": children}, "children", "i", (None, 2), -n_pure - n_values)

    compact = state | arrays.compact(n_pure) | {"gains": np.zeros(n_features)}
    model = TreeModel.restore(compact, n_features, n_classes)
    gains = np.bincount(model.binning.owners()[columns, tests & 255], arrays.gains, n_features)
    return TreeModel.restore(compact | {"gains": gains.astype(float)}, n_features, n_classes)


def _classifier(stored: Stored) -> Any:
    if not stored.fitted:
        return stored.build()
    shape = (stored.fitted["n_features_in_"], len(stored.fitted["classes_"]))
    trees = tree_model(stored.state["trees"], *shape).export()
    schema = old_categories(stored.state["categories"], stored.fitted).export()
    return replace(stored, state=stored.state | {"trees": trees, "schema": schema}).build()


STEPS: dict[str, Callable[[Stored], Any]] = dict.fromkeys(
    ("BoostedTreesClassifier", "RandomTreesClassifier"), _classifier
)
