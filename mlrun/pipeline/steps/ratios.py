"""Ratios, products, differences and sums of two columns: what a tree, splitting one column at a time, finds hardest."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.options import Option, Options, whole
from mlrun.core.rows import Array, Feature, Matrix, Rows, dense
from mlrun.core.stored import stored
from mlrun.models.declaration import MODELS, FitContext, Problem, Setting
from mlrun.models.fitting import fit_model
from mlrun.models.rescaling import RescalePolicy
from mlrun.pipeline.declaration import SUPERVISED, PlanContext, StepContext, StepResult, step
from mlrun.pipeline.stages import hstack
from mlrun.pipeline.statistics import mean_and_std, sample_rows

# The order of the operators is part of the run format.
_OPERATORS = "/*-+"
_MAX_PAIRED_COLUMNS = 10
_MIN_DISTINCT_VALUES = 6
# The candidates are ranked by their gain in a short LightGBM fit, on a sample of the rows.
_RANKING_ROWS = 4000
_RANKING_PARAMS = {"learning_rate": 0.25, "num_leaves": 12, "max_bin": 32, "reg_lambda": 3, "colsample_bytree": 0.5}
_RANKING_TREES = 24
_RANKING_LEAF_ROWS = 20
# Tree libraries work in float32, where the new columns must stay finite.
_LARGEST = float(np.finfo(np.float32).max) / 4


@stored("step.ratios")
@dataclass(frozen=True, eq=False)
class Pairs:
    """Appends columns that each combine the column `first[i]` with the column `second[i]`."""

    first: Array
    second: Array
    # Indices into `_OPERATORS`.
    operations: Array
    # In a sum, the second column is multiplied by this, which gives it the spread of the first.
    factors: Array

    def apply(self, rows: Rows) -> Matrix:
        if not len(self.first):
            return rows.values
        new_columns = np.empty((len(self.first), len(rows)))
        # What overflows is clipped below.
        with np.errstate(over="ignore"):
            for index, operation in enumerate(self.operations):
                left, right = dense(rows.values[:, [self.first[index], self.second[index]]]).T
                new_columns[index] = _combine(_OPERATORS[operation], left, right, self.factors[index])
        new_columns.clip(-_LARGEST, _LARGEST, out=new_columns)
        return hstack([rows.values, new_columns.T])

    def take(self, positions: Array) -> "Pairs":
        """Only the pairs at these positions."""
        return Pairs(self.first[positions], self.second[positions], self.operations[positions], self.factors[positions])

    def features(self, given: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """The given features, followed by the new ones."""
        features = list(given)
        for first, second, operation in zip(self.first, self.second, self.operations, strict=True):
            name = f"{given[first].name}{_OPERATORS[operation]}{given[second].name}"
            features.append(Feature(name, derived_from=(*given[first].sources, *given[second].sources)))
        return tuple(features)


def _combine(operator: str, left: Array, right: Array, factor: float) -> Array:
    if operator == "/":
        # Not every tree takes missing values, so a division by zero gives 0.
        return np.divide(left, right, out=np.zeros_like(left), where=right != 0)
    if operator == "*":
        return left * right
    if operator == "-":
        return left - right
    return left + factor * right


def may_benefit_from_ratios(problem: Problem) -> bool:
    """Whether a search should try the step by default. Beside thousands of words, a few more columns change little."""
    return sum(feature.type == "numeric" for feature in problem.features) > 1 and not problem.text_columns


def _plan_ratios(options: Options, context: PlanContext) -> Options:
    if not context.capabilities.tree:
        raise ConfigError(f"ratios is for tree models, not for {context.model_name}.", hint="Use polynomial: 2.")
    return {**options, "numbers": [column.position for column in context.columns]}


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
def ratios(rows: Rows, context: StepContext, k: int, numbers: list[int]) -> StepResult:
    """Choose the `k` most useful combinations of the numeric columns, which are at the positions `numbers`."""
    sample = sample_rows(rows, _RANKING_ROWS, context.seed)
    columns = _choose_columns(sample, numbers, context)
    pairs = _all_pairs(sample, columns)
    if len(pairs.first):
        widened = replace(sample, values=pairs.apply(sample), features=pairs.features(rows.features))
        gains_of_pairs = _measure_gains(widened, context)[len(rows.features) :]
        pairs = pairs.take(_top_gains(gains_of_pairs, k))
    return StepResult(pairs, pairs.features(rows.features))


def _choose_columns(rows: Rows, numeric: list[int], context: StepContext) -> Array:
    """The columns to pair: those with enough distinct values, and of many the ones with the highest gain."""

    def count_distinct(position: int) -> int:
        return len(np.unique(dense(rows.values[:, position])))

    columns = np.array([position for position in numeric if count_distinct(position) >= _MIN_DISTINCT_VALUES], int)
    if len(columns) <= _MAX_PAIRED_COLUMNS:
        return columns
    gains = _measure_gains(rows, context)[columns]
    return np.sort(columns[_top_gains(gains, _MAX_PAIRED_COLUMNS)])


def _all_pairs(rows: Rows, columns: Array) -> Pairs:
    pairs = combinations(range(len(columns)), 2)
    triples = [(*pair, operation) for pair in pairs for operation in range(len(_OPERATORS))]
    first, second, operations = np.array(triples, dtype=np.intp).reshape(-1, 3).T
    _, std = mean_and_std(dense(rows.values[:, columns]))
    std[std == 0] = 1.0
    return Pairs(columns[first], columns[second], operations, std[first] / std[second])


def _measure_gains(rows: Rows, context: StepContext) -> Array:
    """Each column's importance in a short LightGBM fit."""
    trees_per_round = len(context.task.classes) if context.task.kind == "multiclass" else 1
    params = {
        **_RANKING_PARAMS,
        "n_estimators": max(2, _RANKING_TREES // trees_per_round),
        "min_child_samples": min(_RANKING_LEAF_ROWS, len(rows) // 10 + 1),
        "random_state": context.seed,
    }
    fit_context = FitContext(context.task, context.splitter, context.seed, context.threads)
    setting = Setting(params)
    ranker = MODELS.get("lightgbm")
    setting = RescalePolicy(rows, context.task).completed(ranker, setting, written=(), by_default=True)
    gains = fit_model(ranker, rows, setting, fit_context).importances()
    return np.zeros(len(rows.features)) if gains is None else gains


def _top_gains(gains: Array, max_count: int) -> Array:
    """The positions of the highest gains, best first. A column without any gain is left out."""
    count = min(max_count, int(np.count_nonzero(gains)))
    return np.argsort(-gains, kind="stable")[:count]
