"""Every use of a library's private names, for the jobs that have no public route.

Each name is looked up before it is read or replaced. A release that renames one therefore stops the fit with an error
that names the library and its version, where it could otherwise switch off a check without a sign.
"""

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mlrun.core.errors import ConfigError, RunError
from mlrun.core.rows import Array

# The attribute of HistGradientBoosting that has one entry for each round. `make_hist_boosting_storable` checks it.
HIST_BOOSTING_ROUNDS = "_predictors"


def _changed(library: str, name: str) -> RunError:
    version = sys.modules[library].__version__
    return RunError(
        f"{library} {version} no longer has '{name}', which mlrun needs.",
        hint=f"Install an earlier version of {library}, or a later one of mlrun.",
    )


def _require(owner: Any, name: str, library: str = "sklearn") -> Any:
    if not hasattr(owner, name):
        raise _changed(library, name)
    return getattr(owner, name)


def _require_import(module: str, name: str) -> Any:
    library = module.partition(".")[0]
    importlib.import_module(library)
    try:
        owner = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _changed(library, module) from error
    return _require(owner, name, library)


def _parameter_constraints(estimator_class: type) -> dict[str, Any]:
    from sklearn.dummy import DummyRegressor

    # An estimator from elsewhere may have no constraints, so the name is checked on one that is known to.
    _require(DummyRegressor, "_parameter_constraints")
    return getattr(estimator_class, "_parameter_constraints", {})


def check_sklearn_params(estimator_class: type, params: dict[str, Any], model_name: str) -> None:
    """Raise `ConfigError` for a value that the estimator would refuse. It checks them itself only once it fits."""
    validate = _require_import("sklearn.utils._param_validation", "validate_parameter_constraints")
    invalid_parameter = _require_import("sklearn.utils._param_validation", "InvalidParameterError")
    constraints = _parameter_constraints(estimator_class)
    for name, value in params.items():
        try:
            validate(constraints, {name: value}, model_name)
        except invalid_parameter as error:
            raise ConfigError(str(error), key=f"params.{name}") from error


def takes_tuple(estimator_class: type, parameter: str) -> bool:
    """Whether a parameter of a scikit-learn estimator takes a tuple, which YAML can write only as a list."""
    accepted = _parameter_constraints(estimator_class).get(parameter)
    return isinstance(accepted, list) and tuple in accepted


def call_before_each_mlp_step(estimator: Any, callback: Callable[[], None]) -> None:
    """Have an MLP call `callback` before each gradient step, under every solver. It takes no callback itself."""
    backpropagate = _require(estimator, "_backprop")

    def call_and_backpropagate(*arguments: Any) -> Any:
        callback()
        return backpropagate(*arguments)

    estimator._backprop = call_and_backpropagate


def gradient_boosting_loss(estimator: Any, target: Array, scores: Array, weight: Array | None) -> float:
    """The training loss of a GradientBoosting estimator, on these decision scores."""
    return _require(estimator, "_loss")(target, scores, weight)


@contextmanager
def hist_boosting_stopping_rule(estimator: Any, should_stop: Callable[[int, float], bool]) -> Iterator[None]:
    """Replace the early stopping rule of a HistGradientBoosting estimator, which takes no callback.

    `should_stop` gets the number of rounds so far and their validation loss.
    """
    _require(estimator, "_should_stop")

    def ask(scores: Sequence[float]) -> bool:
        # The scores are negated losses, and the first is from before any round.
        rounds = len(scores) - 1
        return rounds > 0 and should_stop(rounds, -scores[-1])

    estimator._should_stop = ask
    try:
        yield
    finally:
        del estimator._should_stop


def make_hist_boosting_storable(estimator: Any) -> None:
    """Remove from a fitted HistGradientBoosting estimator the one function that is not safe to load.

    It only checks the numeric columns, and is there only when other columns hold categories.
    """
    _require(estimator, HIST_BOOSTING_ROUNDS)
    preprocessor = _require(estimator, "_preprocessor")
    if preprocessor is not None:
        preprocessor.set_params(numerical__func=None)
        preprocessor.named_transformers_["numerical"].func = None


def hist_boosting_trees(estimator: Any) -> tuple[list[Any], Array]:
    """The trees of a fitted HistGradientBoosting estimator, and for each column as they see it: is it categorical?"""
    trees = [tree for trees in _require(estimator, HIST_BOOSTING_ROUNDS) for tree in trees]
    return trees, _require(estimator, "_bin_mapper").is_categorical_


def sklearn_tree_class() -> type:
    """The class of a decision tree's `tree_`."""
    return _require_import("sklearn.tree._tree", "Tree")


def libsvm_arrays(estimator: Any) -> tuple[Array, Any, Array]:
    """What a fitted SVM hands to libsvm: the support vectors' count for each class, coefficients and intercepts."""
    return _require(estimator, "_n_support"), _require(estimator, "_dual_coef_"), _require(estimator, "_intercept_")


def bisecting_kmeans_splits(estimator: Any) -> tuple[list[int], list[list[Array]]]:
    """The splits of a fitted BisectingKMeans in order: the cluster that each divided, and its two new centres.

    Split i leaves its first half under the old label, and gives the second the label i + 1. On dense rows the centres
    are relative to the rows' mean.
    """
    root = _require(estimator, "_bisecting_tree")
    for name in ("left", "right", "score", "center"):
        _require(root, name)
    leaves = [root]
    parents = []
    centres = []
    # The tree does not record the order of its splits, but the estimator always divides the highest score.
    while divided := [label for label, leaf in enumerate(leaves) if leaf.left is not None]:
        parent = max(divided, key=lambda label: leaves[label].score)
        node = leaves[parent]
        leaves[parent] = node.left
        leaves.append(node.right)
        parents.append(parent)
        centres.append([node.left.center, node.right.center])
    return parents, centres


def lightgbm_parameter_aliases() -> dict[str, list[str]]:
    """Each parameter of LightGBM with all of its names, the main one included."""
    aliases = _require_import("lightgbm.basic", "_ConfigAliases")
    return _require(aliases, "_get_all_param_aliases", "lightgbm")()


def check_catboost_params(params: dict[str, Any]) -> None:
    """Raise `CatBoostError` for parameters that CatBoost would refuse. It checks them itself only once it fits."""
    params = dict(params)
    _require_import("catboost.core", "_process_synonyms")(params)
    _require_import("catboost.core", "_check_train_params")(params)
