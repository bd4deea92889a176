"""A single decision tree, pruned before or after it is grown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Setting
from mlrun.models.linear.coefficients import penalties
from mlrun.models.scales import Scale
from mlrun.models.scikit import weight_argument
from mlrun.models.trees.arrays import TreeArrays, TreeCollector
from mlrun.models.trees.forest import mean_outputs
from mlrun.models.trees.tree_model import TreeModel

_PRUNING = {"max_depth", "max_leaf_nodes", "min_samples_split", "min_impurity_decrease", "ccp_alpha"}


@stored("tree")
@dataclass(frozen=True)
class Tree(Fitted):
    arrays: TreeArrays

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return mean_outputs(self.arrays, rows.values, [1], threads)[0]

    def importances(self) -> Array:
        return self.arrays.importances()

    def rules(self, names: Sequence[str], task: Task, scales: Sequence[Scale] = ()) -> str:
        *feature_scales, target_scale = scales or [Scale()] * (len(names) + 1)
        tree, lines = self.arrays, []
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
    return f"{float(scale.invert(np.array(scaled, dtype=np.float64))):.{min(6 + offset_digits, 17)}g}"


@MODELS.declare
class DecisionTree(TreeModel):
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
        # The last one leaves only the root.
        alphas = alphas[:-1][alphas[:-1] > 1e-12 * alphas[-1]]
        return {"ccp_alpha": [0.0, *sorted(set(penalties(alphas[0], alphas[-1], 15)))]} if len(alphas) else {}

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        collector = TreeCollector(len(context.task.classes), rows.values.shape[1])
        collector.add(self.fit_estimator(self.build_for(rows, setting, context), rows, setting).tree_)
        return Tree(collector.arrays())
