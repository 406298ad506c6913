"""Check the indices and shapes in a loaded scikit-learn estimator that its compiled code trusts.

Trees, boosted trees, LibSVM models, neighbour searches and sparse matrices are followed without
bounds checks. This has to look at private attributes; if one is missing the check raises, so a
change in scikit-learn makes a load fail and never lets a file through unchecked.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import ensemble, neighbors, svm

#: Types that skops does not trust for their contents, which `check` covers.
CHECKED = re.compile(
    r"sklearn\.(tree\._tree\.Tree|ensemble\._hist_gradient_boosting\.predictor\.TreePredictor"
    r"|neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree)"
    r"|metrics\._dist_metrics\.(Euclidean|Manhattan|Chebyshev|Minkowski)Distance(64)?)"
)
# Seeding takes time quadratic in the pool's size, and a position is an index into the state.
_GENERATOR_LIMITS = {"pool_size": 64, "pos": 624}
_LIBSVM = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM)


def check_schema(node: Any, arrays: dict[str, NDArray[Any]]) -> None:
    """Check the numbers that are acted on while skops still builds the objects."""
    if isinstance(node, dict):
        for key, most in _GENERATOR_LIMITS.items():
            if isinstance(node.get(key), dict) and node[key].get("is_json"):
                _require(0 <= int(node[key]["content"]) <= most, "random generator")
        # A Tree copies one class count for each output.
        if node.get("__loader__") == "TreeNode":
            _, classes, outputs = node["__reduce__"]["args"]["content"]
            _require(arrays[classes["file"]].shape == (int(outputs["content"]),), "tree")
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        check_schema(child, arrays)


def check(part: Any, owner: Any) -> None:
    """Raise if `part`, an attribute of `owner`, could lead compiled code out of its arrays."""
    name = type(part).__name__
    if sparse.issparse(part):
        if hasattr(part, "check_format"):
            part.check_format(full_check=True)
    elif name == "Tree":
        _check_tree(part, owner)
    elif name == "TreePredictor":
        _check_boosted_tree(part, owner)
    elif name in ("KDTree", "BallTree"):
        _require(isinstance(owner, neighbors.KNeighborsClassifier), "search tree")
        _require(part is owner._tree and hasattr(owner, "_fit_X"), "search tree")
    elif isinstance(part, _LIBSVM) and hasattr(part, "support_"):
        _check_libsvm(part)
    elif isinstance(part, neighbors.KNeighborsClassifier) and hasattr(part, "_fit_X"):
        # Its fit only stores the rows, so fitting again rebuilds every index from checked input.
        part.fit(part._fit_X, part.classes_[part._y])
    elif isinstance(part, ensemble.GradientBoostingClassifier) and hasattr(part, "estimators_"):
        outputs = part._raw_predict_init(np.zeros((1, part.n_features_in_))).shape[1]
        _require(part.estimators_.shape[1:] == (outputs,), "boosting model")
    elif hasattr(part, "tree_") and isinstance(owner, ensemble.BaseEnsemble):
        # Ensembles check the width of X once, and tell their trees not to.
        _require(part.n_features_in_ <= owner.n_features_in_, "ensemble")


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"A {what} in it has an index or a shape that is out of range.")


def _check_splits(left: Any, right: Any, feature: Any, is_split: Any, width: int) -> None:
    """Children must come later than their parent, which also rules out cycles."""
    parents = np.flatnonzero(is_split)
    for children in (left[parents], right[parents]):
        _require(((parents < children) & (children < len(is_split))).all(), "tree")
    _require(len(is_split) and ((feature[parents] >= 0) & (feature[parents] < width)).all(), "tree")


def _check_tree(tree: Any, owner: Any) -> None:
    _require(0 < tree.node_count <= tree.capacity and tree.n_outputs > 0, "tree")
    left = tree.children_left
    _check_splits(left, tree.children_right, tree.feature, left != -1, owner.n_features_in_)


def _check_boosted_tree(tree: Any, owner: Any) -> None:
    nodes = tree.nodes
    is_split = nodes["is_leaf"] == 0
    _check_splits(nodes["left"], nodes["right"], nodes["feature_idx"], is_split, owner._n_features)
    if owner._preprocessor is not None or nodes["is_categorical"].any():
        raise ValueError("Boosted trees with categorical features cannot be checked.")
    _require(
        owner._n_features == owner.n_features_in_ and not getattr(owner, "_in_fit", False), "tree"
    )


def _check_libsvm(model: Any) -> None:
    vectors, classes = len(model.support_), len(model._n_support)
    pairs = classes * (classes - 1) // 2
    is_classifier = isinstance(model, svm.SVC | svm.NuSVC)
    _require(
        model.support_.ndim == 1
        and (classes == len(model.classes_) > 1 if is_classifier else classes == 2)
        and (model._n_support >= 0).all()
        and (not is_classifier or model._n_support.sum(dtype=np.int64) == vectors)
        and model._dual_coef_.shape == (classes - 1, vectors)
        and model._intercept_.shape == (pairs,)
        and model._probA.shape == model._probB.shape
        and model._probA.shape in ((0,), (pairs,))
        and model._impl == type(model)._impl,
        "support vector machine",
    )
    if model.kernel == "precomputed" or callable(model.kernel):
        inside = (model.support_ >= 0) & (model.support_ < model.shape_fit_[0])
        _require(inside.all(), "support vector machine")
    else:
        shape = (vectors, model.n_features_in_)
        _require(model.support_vectors_.shape == shape, "support vector machine")
