"""Check the indices and shapes in a loaded scikit-learn estimator that its compiled code trusts.

Trees, boosted trees, LibSVM models, neighbour searches and sparse matrices are followed without
bounds checks. A check raises if it finds a fault or misses an attribute, and `foreign` then uses
its sound model to learn whether the file or the check is to blame.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import ensemble, neighbors, preprocessing, svm
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

#: Types that skops does not trust for their contents, which `check` covers.
CHECKED = re.compile(
    r"sklearn\.(tree\._tree\.Tree|ensemble\._hist_gradient_boosting\.predictor\.TreePredictor"
    r"|neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree)"
    r"|metrics\._dist_metrics\.(Euclidean|Manhattan|Chebyshev|Minkowski)Distance(64)?)"
    r"|scipy\.sparse\._cs[rc]\.cs[rc]_(matrix|array)"
)
# Seeding takes time quadratic in the pool's size, and a position is an index into the state.
_GENERATOR_LIMITS = {"pool_size": 64, "pos": 624}
_LIBSVM = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM)
_NEIGHBOUR_SEARCHES = (
    neighbors.KNeighborsClassifier,
    neighbors.KNeighborsRegressor,
    neighbors.KNeighborsTransformer,
    neighbors.LocalOutlierFactor,
    neighbors.NearestNeighbors,
    neighbors.RadiusNeighborsClassifier,
    neighbors.RadiusNeighborsRegressor,
    neighbors.RadiusNeighborsTransformer,
)
_WORDS_A_BITSET = 8


class Check(NamedTuple):
    subject: str
    #: Takes a node of skops' schema and the file's arrays, or a part of a model and its owner.
    run: Callable[[Any, Any], None]
    #: Fits a small model that must pass. None if the check reads no private attribute.
    sound_model: Callable[[], Any] | None = None


def for_node(node: dict[str, Any]) -> Check | None:
    """Choose the check of numbers that are acted on while skops still builds the objects."""
    if node.get("__loader__") == "TreeNode":
        return _TREE_ARGUMENTS
    return _GENERATOR if _GENERATOR_LIMITS.keys() & node.keys() else None


def for_part(part: Any, owner: Any) -> Check | None:
    """Choose the check of `part`, an attribute of `owner`, if compiled code follows it."""
    if check := _BY_NAME.get(type(part).__name__):
        return check
    if sparse.issparse(part) and hasattr(part, "check_format"):
        return _SPARSE
    if isinstance(part, _LIBSVM) and hasattr(part, "support_"):
        return _SVM
    if isinstance(part, _NEIGHBOUR_SEARCHES) and hasattr(part, "_fit_X"):
        return _NEIGHBOURS
    if isinstance(part, ensemble.GradientBoostingClassifier) and hasattr(part, "estimators_"):
        return _STAGES
    if hasattr(part, "tree_") and isinstance(owner, ensemble.BaseEnsemble):
        return _MEMBER
    return None


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"A {what} in it has an index or a shape that is out of range.")


def _check_splits(left: Any, right: Any, feature: Any, is_split: Any, width: int) -> None:
    """Children must come later than their parent, which also rules out cycles."""
    parents = np.flatnonzero(is_split)
    for children in (left[parents], right[parents]):
        _require(((parents < children) & (children < len(is_split))).all(), "tree")
    _require(len(is_split) and ((feature[parents] >= 0) & (feature[parents] < width)).all(), "tree")


def _check_generator(node: dict[str, Any], arrays: Any) -> None:
    for key, most in _GENERATOR_LIMITS.items():
        if isinstance(node.get(key), dict) and node[key].get("is_json"):
            _require(0 <= int(node[key]["content"]) <= most, "random generator")


def _check_tree_arguments(node: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """A Tree copies a class count for each output and, since 1.10, a count for each feature."""
    features, classes, outputs, *categories = node["__reduce__"]["args"]["content"]
    for counts, size in zip([classes, *categories], [outputs, features], strict=False):
        _require(arrays[counts["file"]].shape == (int(size["content"]),), "tree")


def _check_tree(tree: Any, owner: Any) -> None:
    _require(0 < tree.node_count <= tree.capacity and tree.n_outputs > 0, "tree")
    left, width = tree.children_left, owner.n_features_in_
    _check_splits(left, tree.children_right, tree.feature, left != -1, width)
    is_categorical = getattr(owner, "is_categorical_", None)  # it sets the width once encoded
    _require(is_categorical is None or len(is_categorical) == width, "tree")


def _check_member(member: Any, owner: Any) -> None:
    """Ensembles check the width of X once, and tell their trees not to."""
    _require(member.n_features_in_ <= owner.n_features_in_, "tree ensemble")


def _check_stages(model: Any, owner: Any) -> None:
    outputs = model._raw_predict_init(np.zeros((1, model.n_features_in_))).shape[1]
    _require(model.estimators_.shape[1:] == (outputs,), "boosting model")


def _check_boosted_tree(tree: Any, owner: Any) -> None:
    nodes, width = tree.nodes, owner.n_features_in_
    is_split = nodes["is_leaf"] == 0
    _check_splits(nodes["left"], nodes["right"], nodes["feature_idx"], is_split, width)
    _require(owner._n_features == width and not getattr(owner, "_in_fit", False), "tree")
    if owner._preprocessor is not None:
        _require(_encoded_width(owner._preprocessor) == width, "category encoder")
    by_category = nodes[is_split & (nodes["is_categorical"] != 0)]
    if len(by_category):
        bitsets, is_categorical = tree.raw_left_cat_bitsets, owner._bin_mapper.is_categorical_
        _require(
            bitsets.shape[1:] == (_WORDS_A_BITSET,)
            and (by_category["bitset_idx"] < len(bitsets)).all()
            and is_categorical.shape == (width,)
            and is_categorical[by_category["feature_idx"]].all(),
            "tree",
        )


def _encoded_width(transformer: Any) -> int:
    """Count the columns that come through a boosted model's encoder one for one."""
    return sum(
        np.arange(transformer.n_features_in_)[columns].size
        for _, step, columns in transformer.transformers_
        if isinstance(step, preprocessing.OrdinalEncoder)
        or getattr(getattr(step, "func", None), "func", None) is check_array
    )


def _rebuild_search(model: Any, owner: Any) -> None:
    """Its fit only stores the rows, so fitting again rebuilds every index from checked input."""
    names = getattr(model, "feature_names_in_", None)
    y: Any = getattr(model, "_y", None)
    if is_classifier(model) and model.outputs_2d_:
        y = np.column_stack([classes[y[:, n]] for n, classes in enumerate(model.classes_)])
    elif is_classifier(model):
        y = model.classes_[y]
    model.fit(model._fit_X, y)
    if names is not None:
        model.feature_names_in_ = names


def _check_search_tree(tree: Any, owner: Any) -> None:
    """Only a tree that `_rebuild_search` has just made is sound."""
    if for_part(owner, None) is not _NEIGHBOURS or tree is not owner._tree:
        raise ValueError(f"The search tree of its {type(owner).__name__} cannot be checked.")


def _check_libsvm(model: Any, owner: Any) -> None:
    vectors, classes = len(model.support_), len(model._n_support)
    pairs = classes * (classes - 1) // 2
    has_classes = isinstance(model, svm.SVC | svm.NuSVC)
    _require(
        model.support_.ndim == 1
        and (classes == len(model.classes_) > 1 if has_classes else classes == 2)
        and (model._n_support >= 0).all()
        and (not has_classes or model._n_support.sum(dtype=np.int64) == vectors)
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


def _fitted(kind: Any, **parameters: Any) -> Callable[[], Any]:
    codes = np.arange(60) % 3
    rows = np.column_stack([codes, np.arange(60)])
    return lambda: kind(**parameters).fit(rows, codes)


_ONE_TREE = _fitted(DecisionTreeClassifier, random_state=0)
_KD_TREE = _fitted(neighbors.KNeighborsClassifier, algorithm="kd_tree")
_ONE_STAGE = _fitted(ensemble.GradientBoostingClassifier, n_estimators=1, random_state=0)
_ONE_ROUND = _fitted(
    ensemble.HistGradientBoostingClassifier, max_iter=1, categorical_features=[0], random_state=0
)

_GENERATOR = Check("random generators", _check_generator)
_MEMBER = Check("ensembles", _check_member)
_NEIGHBOURS = Check("neighbour searches", _rebuild_search, _KD_TREE)
_SPARSE = Check("sparse matrices", lambda matrix, owner: matrix.check_format(full_check=True))
_STAGES = Check("boosting models", _check_stages, _ONE_STAGE)
_SVM = Check("SVMs", _check_libsvm, _fitted(svm.SVC, random_state=0))
_TREE_ARGUMENTS = Check("trees", _check_tree_arguments, _ONE_TREE)
_BY_NAME = {
    "Tree": Check("trees", _check_tree, _ONE_TREE),
    "TreePredictor": Check("boosted trees", _check_boosted_tree, _ONE_ROUND),
    **dict.fromkeys(("KDTree", "BallTree"), Check("search trees", _check_search_tree, _KD_TREE)),
}
