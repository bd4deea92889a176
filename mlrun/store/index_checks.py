"""Checks the indices in what a model file holds, before anything predicts with them.

skops checks an object's type and not its content. Compiled code follows the indices in trees, sparse matrices and
support vector machines without a check, so a wrong one would crash the process, hang it or read other memory.
Each check raises `ValueError`.
"""

import gc
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from mlrun.core.rows import Array
from mlrun.models import private_api
from mlrun.models.trees.arrays import check_range, check_splits

# A set of categories is 256 bits, in words of 32.
_BITSET_WORDS = 8


def check_estimators(estimators: list[Any]) -> None:
    """Check everything that skops has loaded, however deep in an estimator it is."""
    from scipy import sparse
    from sklearn import ensemble, neighbors, svm, tree

    checks: list[tuple[Any, Callable[[Any], None]]] = [
        (private_api.sklearn_tree_class(), _check_tree),
        (tree.BaseDecisionTree, _check_own_tree),
        (ensemble.BaseEnsemble, _check_members),
        (ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor, _check_stages),
        (ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor, _check_hist_boosting),
        (neighbors.KDTree | neighbors.BallTree, _check_neighbour_tree),
        (svm.SVC | svm.SVR | svm.NuSVC | svm.NuSVR | svm.OneClassSVM, _check_support_vectors),
        (sparse.spmatrix | sparse.sparray, check_sparse),
    ]
    for part in _parts(estimators):
        for kind, check in checks:
            if isinstance(part, kind):
                check(part)


def check_sparse(matrix: Any) -> None:
    """Check a SciPy sparse matrix. Those in a compressed format are built without a look at their indices."""
    if hasattr(matrix, "indptr"):
        _require(np.all(np.diff(matrix.indptr) >= 0), "a sparse matrix has rows of negative length")
        matrix.check_format(full_check=True)


def _parts(whole: Any) -> Iterator[Any]:
    """Every object that `whole` holds, each once."""
    seen = {}
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        # Code is not part of the file, and leads to everything in the process.
        if id(part) in seen or isinstance(part, str | int | float | type | FunctionType | ModuleType):
            continue
        seen[id(part)] = part
        yield part
        waiting += gc.get_referents(part)
        if isinstance(part, np.ndarray) and part.dtype == object:
            waiting += part.ravel().tolist()


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check_tree(tree: Any) -> None:
    _require(0 < tree.node_count <= tree.capacity and tree.value.size, "a tree lacks its nodes or their values")
    splits = np.flatnonzero(tree.children_left != -1)
    _check_branches(splits, tree.children_left, tree.children_right)
    check_range(tree.feature[splits], tree.n_features, "a tree's column")


def _check_branches(splits: Array, left: Array, right: Array) -> None:
    children = np.column_stack([left[splits], right[splits]])
    check_range(children, len(left), "a tree's node")
    check_splits(splits, children)


def _check_own_tree(estimator: Any) -> None:
    """An estimator compares the rows' width with its own count of columns, and not with its tree's."""
    if hasattr(estimator, "tree_"):
        _check_width(estimator.tree_, estimator)


def _check_members(ensemble: Any) -> None:
    """An ensemble checks the rows once, and its trees then take them unchecked."""
    members = getattr(ensemble, "estimators_", [])
    for member in members.flat if isinstance(members, np.ndarray) else members:
        if hasattr(member, "tree_"):
            _check_width(member.tree_, ensemble)


def _check_width(tree: Any, owner: Any) -> None:
    _require(tree.n_features <= owner.n_features_in_, "a tree has more columns than its model")


def _check_stages(boosting: Any) -> None:
    if hasattr(boosting, "estimators_"):
        _require(boosting.estimators_.shape[1] == boosting.n_trees_per_iteration_, "a round has too many trees")


def _check_hist_boosting(boosting: Any) -> None:
    if not hasattr(boosting, private_api.HIST_BOOSTING_ROUNDS):
        return
    predictors, is_categorical = private_api.hist_boosting_trees(boosting)
    _require(len(is_categorical) == boosting.n_features_in_, "a model has two counts of columns")
    for predictor in predictors:
        nodes = predictor.nodes
        _require(len(nodes), "a tree lacks its nodes")
        splits = np.flatnonzero(nodes["is_leaf"] == 0)
        _check_branches(splits, nodes["left"], nodes["right"])
        check_range(nodes["feature_idx"][splits], boosting.n_features_in_, "a tree's column")
        on_categories = nodes[splits[nodes["is_categorical"][splits] != 0]]
        if len(on_categories):
            bitsets = predictor.raw_left_cat_bitsets
            check_range(on_categories["bitset_idx"], len(bitsets), "a tree's set of categories")
            has_categories = bitsets.shape[1] == _BITSET_WORDS and is_categorical[on_categories["feature_idx"]].all()
            _require(has_categories, "a tree splits on categories that it lacks")


def _check_neighbour_tree(tree: Any) -> None:
    points, order, nodes, bounds = tree.get_arrays()
    check_range(order, len(points), "a search tree's row")
    for end in ("idx_start", "idx_end"):
        check_range(nodes[end], len(order) + 1, "a search tree's row")
    # Node i has the children 2i + 1 and 2i + 2.
    check_range(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, len(nodes), "a search tree's node")
    _require(len(nodes) and bounds.shape[1:] == (len(nodes), points.shape[1]), "a search tree lacks its bounds")


def _check_support_vectors(machine: Any) -> None:
    if not hasattr(machine, "support_"):
        return
    count = len(machine.support_)
    per_class, coefficients, intercepts = private_api.libsvm_arrays(machine)
    classes = len(per_class)
    has_vectors = machine.kernel != "precomputed" and not callable(machine.kernel)
    _require(
        per_class.min() >= 0
        and machine.n_support_.sum() == count
        and len(intercepts) == classes * (classes - 1) // 2
        and (not count or coefficients.shape == (classes - 1, count))
        and (not count or not has_vectors or machine.support_vectors_.shape == (count, machine.n_features_in_)),
        "the support vectors do not match their counts",
    )
