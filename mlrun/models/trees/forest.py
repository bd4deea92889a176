"""Random forests and extra trees. The first k trees of a forest are the forest of k trees."""

import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import MODELS, FitContext, Fitted, FittedPath, Params, Problem, Setting, SubmodelPath
from mlrun.models.scikit import weight_argument
from mlrun.models.trees.arrays import TreeArrays, TreeCollector
from mlrun.models.trees.tree_model import TreeModel

# Trees are grown in chunks that take about this long, with a look at the deadline between them.
_CHUNK_SECONDS = 0.5


def mean_outputs(trees: TreeArrays, values: Matrix, counts: Sequence[int], threads: int) -> list[Array]:
    """The mean of the first k trees for each k in `counts`. Each tree is asked once."""
    trees, width = trees.first(max(counts)), trees.outputs.shape[1]
    means = {count: np.empty((values.shape[0], width)) for count in counts}

    def fill(block: slice) -> None:
        total: Any = 0.0
        for count, output in enumerate(trees.each_output(values[block]), start=1):
            total += output
            if count in means:
                means[count][block] = total / count

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, trees.row_blocks(values.shape[0], threads)))
    return [means[count] if width > 1 else means[count][:, 0] for count in counts]


@stored("forest")
@dataclass(eq=False)
class Forest(Fitted):
    trees: TreeArrays
    # The estimator without its trees, which can tell again which rows each one drew. It is not stored.
    grower: Any = field(default=None, init=False, repr=False)

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return mean_outputs(self.trees, rows.values, [len(self.trees)], threads)[0]

    def importances(self) -> Array:
        return self.trees.importances()

    def out_of_bag(self, rows: Rows) -> Array | None:
        if self.grower is None or not self.grower.bootstrap:
            return None
        unseen = np.ones((len(self.trees), len(rows), 1), dtype=bool)
        for of_tree, drawn in zip(unseen, self.grower.estimators_samples_, strict=False):
            of_tree[drawn] = False
        total = np.zeros((len(rows), self.trees.outputs.shape[1]))
        for block in self.trees.row_blocks(len(rows)):
            for output, counted in zip(self.trees.each_output(rows.values[block]), unseen[:, block], strict=True):
                total[block] += output * counted
        votes = unseen.sum(axis=0)
        mean = total / np.where(votes, votes, np.nan)
        return mean if mean.shape[1] > 1 else mean[:, 0]


@dataclass(frozen=True)
class ForestPath(FittedPath):
    forest: Forest

    def at(self, value: Any) -> Fitted:
        smaller = Forest(self.forest.trees.first(value))
        smaller.grower = self.forest.grower
        return smaller

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        return mean_outputs(self.forest.trees, rows.values, values, threads)


class ForestModel(TreeModel):
    complexity_rank = 3
    watches_deadline = True
    extra_params = ("monotonic_cst", "oob_score")
    bootstraps: bool
    # The share of the features that each split looks at in regression, while they are few.
    regression_share: float

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # Together these hold a forest to about two million leaves.
        params: Params = {
            "n_estimators": 300 if problem.rows <= 3000 else 200 if problem.rows <= 10_000 else 100,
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

    def portfolio(self, problem: Problem) -> list[Params]:
        space: Any = self.space(Setting(), problem)
        shares, leaves = space["max_features"], space["min_samples_leaf"]
        pairs = [("sqrt", leaves[2]), ("sqrt", leaves[0]), (shares[2], leaves[0]), (shares[-1], leaves[2])]
        return [{"max_features": share, "min_samples_leaf": leaf} for share, leaf in pairs]

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if setting.params.get("max_samples") is not None and not self.has_out_of_bag(setting):
            raise ConfigError("max_samples needs bootstrap: true.", key="params.max_samples")

    def has_out_of_bag(self, setting: Setting) -> bool:
        return setting.params.get("bootstrap", self.bootstraps)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Forest:
        grower = self.build_for(rows, setting, context).set_params(warm_start=True, n_jobs=context.threads)
        values = _single_precision(rows, context)
        collector = TreeCollector(len(context.task.classes), values.shape[1])
        wanted, grown, chunk = grower.n_estimators, 0, context.threads
        while grown < wanted:
            context.check_deadline()
            started = time.perf_counter()
            grower.set_params(n_estimators=min(grown + chunk, wanted)).fit(values, rows.y, **weight_argument(rows))
            for estimator in grower.estimators_[grown:]:
                collector.add(estimator.tree_)
                del estimator.tree_
            grown = grower.n_estimators
            affordable = chunk * _CHUNK_SECONDS / (time.perf_counter() - started)
            chunk = context.threads * math.ceil(affordable / context.threads)
        forest = Forest(collector.arrays())
        forest.grower = grower
        return forest

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return SubmodelPath("n_estimators")

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        return ForestPath(self.fit_one(rows, setting.with_params(n_estimators=max(values)), context))


def _single_precision(rows: Rows, context: FitContext) -> Matrix:
    """The features as the trees read them, column by column."""
    if "tree_columns" not in context.cache:
        dense = isinstance(rows.values, np.ndarray)
        columns = np.asfortranarray(rows.values, np.float32) if dense else rows.values.tocsc().astype(np.float32)
        context.cache["tree_columns"] = columns
    return context.cache["tree_columns"]


@MODELS.declare
class RandomForest(ForestModel):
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
    name = "extra_trees"
    summary = "A forest whose trees split at random thresholds: quicker, and often smoother."
    estimators = {
        "classification": "sklearn.ensemble.ExtraTreesClassifier",
        "regression": "sklearn.ensemble.ExtraTreesRegressor",
    }
    bootstraps = False
    regression_share = 0.7
