"""A single decision tree, and the base classes that it shares with forests and gradient boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.constraints import check_monotone, monotone_directions
from mlrun.models.declaration import MODELS, FitContext, Fitted, FittedPath, Params, Problem, Setting
from mlrun.models.linear.coefficients import log_grid
from mlrun.models.protocols import DataSpaceModel, PathModel, SubmodelPath, TargetScaling
from mlrun.models.scales import Scale
from mlrun.models.scikit import ScikitModel, weight_argument
from mlrun.models.trees.arrays import TreeArrays, TreeCollector
from mlrun.models.trees.cuts import CutReader, CutTrees, cut_paths

TREE_COMPLEXITY = {
    "n_estimators": 1,
    "max_depth": 1,
    "max_leaf_nodes": 1,
    "max_features": 1,
    "learning_rate": 1,
    "min_samples_leaf": -1,
    "min_samples_split": -1,
    "ccp_alpha": -1,
}
TREE_UNITS: dict[str, tuple[str, ...]] = {"target": ("ccp_alpha", "min_impurity_decrease")}
_MONOTONE = "params.monotonic_cst"
_PRUNING = {"max_depth", "max_leaf_nodes", "min_samples_split", "min_impurity_decrease", "ccp_alpha"}


class MonotoneModel(ScikitModel):
    """A scikit-learn tree model that takes `monotonic_cst` by column name."""

    seeded = True
    complexity = TREE_COMPLEXITY
    extra_params: tuple[str, ...] = ("monotonic_cst",)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if self.completed(setting, problem).params.get("monotonic_cst") and problem.task.kind == "multiclass":
            raise ConfigError("Monotone constraints need two classes or a numeric target.", key=_MONOTONE)

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        if (written := setting.params.get("monotonic_cst")) is not None:
            setting = setting.with_params(monotonic_cst=check_monotone(written, problem, _MONOTONE))
        return super().completed(setting, problem)

    def build_for(self, rows: Rows, setting: Setting, context: FitContext) -> Any:
        """The unfitted estimator, with what depends on the preprocessed features."""
        estimator = self.build(setting, context)
        if directions := setting.params.get("monotonic_cst"):
            estimator.set_params(monotonic_cst=monotone_directions(directions, rows.features, _MONOTONE))
        return estimator


class TreeModel(MonotoneModel):
    """A decision tree or a forest, stored as `TreeArrays`."""

    renamed_values = {"criterion": {"mse": "squared_error", "friedman_mse": "squared_error", "mae": "absolute_error"}}
    in_units = TREE_UNITS

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "log_link" if setting.params.get("criterion") == "poisson" else "precise"

    def capabilities(self, setting: Setting) -> Capabilities:
        splits_by_median = setting.params.get("criterion") in ("absolute_error", "mae")
        refuses_missing = splits_by_median or setting.params.get("monotonic_cst")
        return Capabilities(missing=not refuses_missing, tree=True, sparse=True)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        # scikit-learn 1.10 can split on sets of levels, which `TreeArrays` does not hold.
        if setting.params.get("categorical_features") is not None:
            hint = "Use preprocessing.encode, or hist_gradient_boosting."
            raise ConfigError("These trees take categories as numbers.", hint=hint, key="params.categorical_features")

    def library_params(self, setting: Setting, task: Task) -> Params:
        params = super().library_params(setting, task)
        if params.get("max_features") == "auto":
            params["max_features"] = "sqrt" if task.is_classification else 1.0
        return params


@stored("tree")
@dataclass(frozen=True)
class Tree(Fitted):
    """A fitted decision tree."""

    arrays: TreeArrays

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self.arrays.mean_outputs(rows.values, [1], threads)[0]

    def importances(self) -> Array:
        return self.arrays.importances()

    def rules(self, names: Sequence[str], task: Task, scales: Sequence[Scale] = ()) -> str:
        *feature_scales, target_scale = scales or [Scale()] * (len(names) + 1)
        tree = self.arrays
        lines = []
        # The nodes still to write, each with its depth and the condition that leads to it.
        pending = [(int(tree.roots[0]), -1, "")]
        while pending:
            node, depth, condition = pending.pop()
            outcome = _outcome(tree.outputs[~node], task, target_scale) if node < 0 else ""
            if condition or outcome:
                lines.append("  " * depth + ": ".join(filter(None, (condition, outcome))))
            if node >= 0:
                feature = tree.feature[node]
                left, right = _conditions(names[feature], tree.threshold[node], feature_scales[feature])
                pending += [(tree.children[node, 1], depth + 1, right), (tree.children[node, 0], depth + 1, left)]
        return "\n".join(lines)


class CutTree(CutTrees):
    """A deep tree at each `max_depth` and `min_samples_split`."""

    def at(self, value: Any) -> Fitted:
        return Tree(self.arrays_at(value))


def _conditions(name: str, threshold: float, scale: Scale) -> tuple[str, str]:
    if np.isinf(threshold):
        return f"{name} is present", f"{name} is missing"
    written = _in_own_units(threshold, scale)
    return f"{name} <= {written}", f"{name} > {written}"


def _outcome(output: Array, task: Task, scale: Scale) -> str:
    if task.is_classification:
        return f"{task.classes[output.argmax()]} ({output.max():.0%})"
    return _in_own_units(output[0], scale)


def _in_own_units(scaled: float, scale: Scale) -> str:
    """With six digits beyond those that the scale's centre takes up."""
    offset_digits = int(np.log10(max(abs(scale.centre) / scale.unit, 1)))
    digits = min(6 + offset_digits, 17)
    value = float(scale.invert(np.array(scaled, dtype=np.float64)))
    return f"{value:.{digits}g}"


@MODELS.declare
class DecisionTree(TreeModel, PathModel, DataSpaceModel):
    """scikit-learn's decision tree, pruned before or after it is grown."""

    name = "decision_tree"
    summary = "One tree of rules that can be read. Its built-in search walks the cost-complexity pruning path."
    estimators = {
        "classification": "sklearn.tree.DecisionTreeClassifier",
        "regression": "sklearn.tree.DecisionTreeRegressor",
    }

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # A tree that nothing prunes learns its rows by heart.
        return {} if _PRUNING & given.params.keys() else {"min_samples_leaf": self._leaf_size(problem)}

    def _leaf_size(self, problem: Problem) -> int:
        return max(2, round((problem.rows / (len(problem.task.classes) or 4)) ** 0.5 / 3))

    def space(self, given: Setting, problem: Problem) -> Space:
        typical = self._leaf_size(problem)
        return {"min_samples_leaf": sorted({max(1, typical // 4), typical, 2 * typical})}

    def space_from_data(self, rows: Rows, setting: Setting, context: FitContext) -> Space:
        # Finding the path takes time with the square of the leaves, and its far end is never the best.
        bounded = Setting({"max_leaf_nodes": 2000, **setting.params})
        estimator = self.build_for(rows, bounded, context)
        alphas = estimator.cost_complexity_pruning_path(rows.values, rows.y, **weight_argument(rows)).ccp_alphas
        # The last one leaves only the root, and the tiniest are rounding errors.
        root_alpha = alphas[-1]
        useful = [alpha for alpha in alphas[:-1] if alpha > 1e-12 * root_alpha]
        if not useful:
            return {}
        grid = sorted(set(log_grid(useful[0], useful[-1], 15)))
        return {"ccp_alpha": [0.0, *grid]}

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        collector = TreeCollector(len(context.task.classes), rows.values.shape[1])
        estimator = self.fit_estimator(self.build_for(rows, setting, context), rows, setting)
        collector.add(estimator.tree_)
        return Tree(collector.arrays())

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return next(iter(cut_paths(setting)), None)

    def further_paths(self, setting: Setting, problem: Problem) -> Sequence[SubmodelPath]:
        return cut_paths(setting)[1:]

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        estimator = self.build_for(rows, setting, context)
        reader = CutReader(estimator.get_params(), "max_depth", len(rows))
        limits = reader.covering(values).limits
        self.fit_estimator(estimator.set_params(**limits._asdict()), rows, setting)
        return CutTree([estimator.tree_], limits, reader, len(context.task.classes))
