"""Ratios, products, differences and sums of two columns: what a tree, splitting one column at a time, finds hardest."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Feature, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import MODELS, FitContext, Problem, Setting
from mlrun.models.fitting import fit_model
from mlrun.models.rescaling import RescalePolicy
from mlrun.pipeline.declaration import SUPERVISED, Learned, PlanContext, StepContext, step
from mlrun.pipeline.options import Option, Options, whole
from mlrun.pipeline.stages import dense, side_by_side
from mlrun.pipeline.statistics import mean_and_deviation, sampled

# Their order is part of the run format.
_SIGNS = "/*-+"
_MOST_PAIRED_COLUMNS = 10
_FEWEST_VALUES = 6
_MOST_JUDGED_ROWS = 4000
_JUDGE = {"learning_rate": 0.25, "num_leaves": 12, "max_bin": 32, "reg_lambda": 3, "colsample_bytree": 0.5}
_JUDGE_TREES = 24
_LARGEST = float(np.finfo(np.float32).max) / 4


@stored("step.ratios")
@dataclass(frozen=True, eq=False)
class Pairs:
    first: Array
    second: Array
    # Indices into `_SIGNS`.
    operations: Array
    # In a sum, the second column is multiplied by this, which gives it the spread of the first.
    factors: Array

    def apply(self, rows: Rows) -> Matrix:
        if not len(self.first):
            return rows.values
        made = np.empty((len(self.first), len(rows)))
        with np.errstate(over="ignore"):
            for out, left, right, operation, factor in zip(
                made, self.first, self.second, self.operations, self.factors, strict=True
            ):
                a, b = dense(rows.values[:, [left, right]]).T
                out[:] = _combined(_SIGNS[operation], a, b, factor)
        return side_by_side([rows.values, made.clip(-_LARGEST, _LARGEST, out=made).T])

    def take(self, positions: Array) -> "Pairs":
        return Pairs(self.first[positions], self.second[positions], self.operations[positions], self.factors[positions])

    def features(self, given: tuple[Feature, ...]) -> tuple[Feature, ...]:
        def feature(left: Feature, right: Feature, sign: str) -> Feature:
            return Feature(f"{left.name}{sign}{right.name}", derived_from=(*left.sources, *right.sources))

        triples = zip(self.first, self.second, self.operations, strict=True)
        return (*given, *(feature(given[left], given[right], _SIGNS[operation]) for left, right, operation in triples))


def _combined(sign: str, a: Array, b: Array, factor: float) -> Array:
    if sign == "/":
        # Not every tree takes a gap, so a division by zero gives 0.
        return np.divide(a, b, out=np.zeros_like(a), where=b != 0)
    if sign == "*":
        return a * b
    return a - b if sign == "-" else a + factor * b


def gains_from_ratios(problem: Problem) -> bool:
    """Whether the step is worth a try unasked. Beside thousands of words, a few more columns change little."""
    return sum(feature.type == "numeric" for feature in problem.features) > 1 and not problem.text_columns


def _plan_ratios(options: Options, site: PlanContext) -> Options:
    if not site.capabilities.tree:
        raise ConfigError(f"ratios is for tree models, not for {site.model_name}.", hint="Use polynomial: 2.")
    return {**options, "numbers": [column.position for column in site.columns]}


@step(
    "polynomial",
    "ratios",
    "For tree models: the ratios, products, differences and sums of two numeric columns that a short LightGBM fit "
    "gains most from.",
    options={"k": Option(12, "The most columns to add.", whole(1, 100))},
    plan=_plan_ratios,
    width=lambda arguments, width: width + arguments["k"],
    tasks=SUPERVISED,
)
def ratios(rows: Rows, context: StepContext, k: int, numbers: list[int]) -> Learned:
    sample = sampled(rows, _MOST_JUDGED_ROWS, context.seed)
    columns = np.array([at for at in numbers if len(np.unique(dense(sample.values[:, at]))) >= _FEWEST_VALUES], int)
    if len(columns) > _MOST_PAIRED_COLUMNS:
        columns = np.sort(columns[_best(_gains(sample, context)[columns], _MOST_PAIRED_COLUMNS)])
    pairs = _all_pairs(sample, columns)
    if len(pairs.first):
        widened = replace(sample, values=pairs.apply(sample), features=pairs.features(rows.features))
        pairs = pairs.take(_best(_gains(widened, context)[len(rows.features) :], k))
    return Learned(pairs, pairs.features(rows.features))


def _all_pairs(rows: Rows, columns: Array) -> Pairs:
    triples = [(*pair, operation) for pair in combinations(range(len(columns)), 2) for operation in range(len(_SIGNS))]
    first, second, operations = np.array(triples, dtype=np.intp).reshape(-1, 3).T
    _, deviation = mean_and_deviation(dense(rows.values[:, columns]))
    deviation[deviation == 0] = 1.0
    return Pairs(columns[first], columns[second], operations, deviation[first] / deviation[second])


def _gains(rows: Rows, context: StepContext) -> Array:
    trees_a_round = len(context.task.classes) if context.task.kind == "multiclass" else 1
    size = {"n_estimators": max(2, _JUDGE_TREES // trees_a_round), "min_child_samples": min(20, len(rows) // 10 + 1)}
    fit_context = FitContext(context.task, context.splitter, context.seed, context.threads)
    setting = Setting({**_JUDGE, **size, "random_state": context.seed})
    judge = MODELS.get("lightgbm")
    setting = RescalePolicy(rows, context.task).completed(judge, setting, written=(), by_default=True)
    gains = fit_model(judge, rows, setting, fit_context).importances()
    return np.zeros(len(rows.features)) if gains is None else gains


def _best(gains: Array, most: int) -> Array:
    return np.argsort(-gains, kind="stable")[: min(most, np.count_nonzero(gains))]
