"""Random forests and extra trees. The first k trees of a forest are the forest of k trees."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import MODELS, FitContext, Fitted, FittedPath, Params, Problem, Runtime, Setting
from mlrun.models.memory import FLOAT_BYTES, FitShape, full_tree_leaves
from mlrun.models.protocols import OutOfBagModel, PathModel, SubmodelPath
from mlrun.models.trees.arrays import TreeArrays, TreeCollector
from mlrun.models.trees.cuts import CutReader, CutTrees, cut_paths
from mlrun.models.trees.decision_tree import TreeModel
from mlrun.models.trees.growing import bootstrap_samples, grow_trees

# A leaf and the split above it, without the leaf's values.
_LEAF_BYTES = 64
# Trees that are to be cut are held in the library's form, which has values for every node.
_MAX_UNCUT_BYTES = 2**30
_NODE_BYTES = 64


@stored("forest")
@dataclass(eq=False)
class Forest(Fitted):
    """A fitted forest."""

    trees: TreeArrays
    # The estimator without its trees, which can tell again which rows each one drew. It is not stored.
    estimator: Any = field(default=None, init=False, repr=False)

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self.trees.mean_outputs(rows.values, [len(self.trees)], threads)[0]

    def importances(self) -> Array:
        return self.trees.importances()

    def out_of_bag(self, rows: Rows) -> Array | None:
        if self.estimator is None or not self.estimator.bootstrap:
            return None
        unseen = np.ones((len(self.trees), len(rows), 1), dtype=bool)
        for of_tree, drawn in zip(unseen, bootstrap_samples(self.estimator, len(rows)), strict=False):
            of_tree[drawn] = False
        total = np.zeros((len(rows), self.trees.outputs.shape[1]))
        for block in self.trees.row_blocks(len(rows)):
            for output, counted in zip(self.trees.each_output(rows.values[block]), unseen[:, block], strict=True):
                total[block] += output * counted
        votes = unseen.sum(axis=0)
        mean = total / np.where(votes, votes, np.nan)
        return mean if mean.shape[1] > 1 else mean[:, 0]


def _forest_of(trees: TreeArrays, estimator: Any) -> Forest:
    forest = Forest(trees)
    forest.estimator = estimator
    return forest


@dataclass(frozen=True)
class ForestPath(FittedPath):
    """A forest at each number of trees up to its own."""

    forest: Forest

    def at(self, value: Any) -> Fitted:
        return _forest_of(self.forest.trees.first(value), self.forest.estimator)

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        return self.forest.trees.mean_outputs(rows.values, values, threads)


@dataclass(frozen=True, eq=False)
class CutForest(CutTrees):
    """A deep forest at each number of trees, `max_depth` and `min_samples_split`."""

    estimator: Any

    def at(self, value: Any) -> Fitted:
        return _forest_of(self.arrays_at(value), self.estimator)


class ForestModel(TreeModel, PathModel, OutOfBagModel):
    """A scikit-learn forest. One fit answers for every size, and for every cut of its trees."""

    complexity_rank = 3
    runtime = Runtime(watches_deadline=True)
    extra_params = ("monotonic_cst", "oob_score")
    # The library's default for `bootstrap`.
    bootstraps: bool
    # The share of the features that each split looks at in regression, while they are few.
    regression_share: float

    def working_bytes(self, setting: Setting, shape: FitShape) -> float:
        return _count_leaves(setting.params, shape.rows) * (_LEAF_BYTES + FLOAT_BYTES * shape.classes)

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # Together these hold a forest to about two million leaves.
        params: Params = {
            "n_estimators": _default_tree_count(problem.rows),
            "min_samples_leaf": math.ceil(problem.rows / 25_000),
        }
        if problem.task.name == "regression":
            share = min(self.regression_share, round(3 / max(len(problem.features), 1) ** 0.5, 3))
            params["max_features"] = "sqrt" if problem.text_columns else share
        if problem.rows > 100_000 and given.params.get("bootstrap", self.bootstraps):
            params |= {"max_samples": round(100_000 / problem.rows, 3), "min_samples_leaf": 3}
        return params

    def space(self, given: Setting, problem: Problem) -> Space:
        wide = bool(problem.text_columns) or len(problem.features) > 200
        smallest = self.defaults(given, problem)["min_samples_leaf"]
        return {
            "max_features": ["log2", "sqrt", 0.05] if wide else ["sqrt", 0.33, 0.5, 0.75, 1.0],
            "min_samples_leaf": [smallest * factor for factor in (1, 2, 4, 8, 16)],
        }

    def starting_points(self, problem: Problem) -> list[Params]:
        space: Any = self.space(Setting(), problem)
        shares = space["max_features"]
        leaves = space["min_samples_leaf"]
        pairs = [("sqrt", leaves[2]), ("sqrt", leaves[0]), (shares[2], leaves[0]), (shares[-1], leaves[2])]
        return [{"max_features": share, "min_samples_leaf": leaf} for share, leaf in pairs]

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if setting.params.get("max_samples") is not None and not self.has_out_of_bag(setting):
            raise ConfigError("max_samples needs bootstrap: true.", key="params.max_samples")

    def has_out_of_bag(self, setting: Setting) -> bool:
        return setting.params.get("bootstrap", self.bootstraps)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Forest:
        estimator = self.build_for(rows, setting, context)
        collector = TreeCollector(len(context.task.classes), rows.values.shape[1])
        for tree in grow_trees(estimator, rows, context):
            collector.add(tree)
        return _forest_of(collector.arrays(), estimator)

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return SubmodelPath("n_estimators")

    def further_paths(self, setting: Setting, problem: Problem) -> Sequence[SubmodelPath]:
        nodes = 2 * _count_leaves(setting.params, problem.rows)
        uncut_bytes = nodes * (_NODE_BYTES + FLOAT_BYTES * max(len(problem.task.classes), 1))
        return cut_paths(setting) if uncut_bytes <= _MAX_UNCUT_BYTES else ()

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        if not isinstance(values[0], dict):
            return ForestPath(self.fit_one(rows, setting.with_params(n_estimators=max(values)), context))
        estimator = self.build_for(rows, setting, context)
        reader = CutReader(estimator.get_params(), "n_estimators", len(rows))
        size, limits = reader.covering(values)
        estimator.set_params(n_estimators=size, **limits._asdict())
        trees = list(grow_trees(estimator, rows, context))
        return CutForest(trees, limits, reader, len(context.task.classes), estimator)


def _count_leaves(params: Params, rows: int) -> float:
    """About how many leaves the whole forest has."""
    leaf_rows = params.get("min_samples_leaf", 1)
    # A value below 1 is a share of the rows. Leaves hold about three times the least that they may.
    leaves = (1 / leaf_rows if leaf_rows < 1 else rows / leaf_rows) / 3
    leaves = min(leaves, params.get("max_leaf_nodes") or math.inf, full_tree_leaves(params.get("max_depth")))
    return params.get("n_estimators", 100) * leaves


def _default_tree_count(rows: int) -> int:
    if rows <= 3000:
        return 300
    return 200 if rows <= 10_000 else 100


@MODELS.declare
class RandomForest(ForestModel):
    """scikit-learn's random forest."""

    name = "random_forest"
    summary = "The mean of deep trees, each grown on a resample of the rows."
    estimators = {
        "classification": "sklearn.ensemble.RandomForestClassifier",
        "regression": "sklearn.ensemble.RandomForestRegressor",
    }
    bootstraps = True
    regression_share = 0.5


@MODELS.declare
class ExtraTrees(ForestModel):
    """scikit-learn's extremely randomised trees."""

    name = "extra_trees"
    summary = "A forest whose trees split at random thresholds: quicker, and often smoother."
    estimators = {
        "classification": "sklearn.ensemble.ExtraTreesClassifier",
        "regression": "sklearn.ensemble.ExtraTreesRegressor",
    }
    bootstraps = False
    regression_share = 0.7
