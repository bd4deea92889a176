"""Imputers that look at one column at a time, and those that leave out rows or columns instead."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, Learned, Step, StepContext, step
from mlrun.pipeline.options import NUMBER, Option, between
from mlrun.pipeline.statistics import by_column

STEPS["impute"].add(Step("auto", "The median with a flag for each gap, unless the model takes gaps itself."))
STEPS["impute"].add(Step("none", "Leave the gaps; refused when there are some and the model cannot take them."))
STEPS["impute"].add(Step("drop_rows", "Train without the rows that have gaps; every row is still predicted."))
STEPS["impute"].add(
    Step(
        "drop_columns",
        "Leave out the columns that have gaps.",
        options={"threshold": Option(0.0, "Keep columns with up to this share missing.", between(0, 1))},
    )
)


@stored("step.fill")
@dataclass(frozen=True, eq=False)
class Fill:
    fills: Array
    # Columns that training had no value for. They stay constant, since no model could learn what a value means.
    empty: Array

    def apply(self, rows: Rows) -> Array:
        gaps = np.isnan(rows.values)
        gaps[:, self.empty] = True
        return np.where(gaps, self.fills, rows.values) if gaps.any() else rows.values


def fill_with(values: Array, statistic: Callable[[Array], Array]) -> Fill:
    fills = by_column(values, statistic)
    return Fill(np.nan_to_num(fills), np.flatnonzero(np.isnan(fills)))


def _medians(columns: Array) -> Array:
    """`np.median` partitions at several places at once, which NumPy does far more slowly than at one."""
    middle = columns.shape[1] // 2
    columns.partition(middle, axis=1)
    upper = columns[:, middle]
    return upper if columns.shape[1] % 2 else (columns[:, :middle].max(axis=1) + upper) / 2


def median_fill(values: Array) -> Fill:
    return fill_with(values, _medians)


@step("impute", "mean", "The column's mean.")
def mean(rows: Rows, context: StepContext) -> Learned:
    return Learned(fill_with(rows.values, lambda columns: columns.mean(axis=1)))


@step("impute", "median", "The column's median.")
def median(rows: Rows, context: StepContext) -> Learned:
    return Learned(median_fill(rows.values))


def _commonest(columns: Array) -> Array:
    tallies = (np.unique(column, return_counts=True) for column in columns)
    return np.array([values[counts.argmax()] for values, counts in tallies])


@step("impute", "mode", "The column's commonest value. Set on a categorical column, its commonest level.")
def mode(rows: Rows, context: StepContext) -> Learned:
    return Learned(fill_with(rows.values, _commonest))


@step(
    "impute",
    "constant",
    "A fixed number.",
    options={"value": Option(0, "What to put in the gaps.", NUMBER, ("fill_value",))},
    lowest=lambda lowest, options: min(lowest, options["value"]),
)
def constant(rows: Rows, context: StepContext, value: float) -> Learned:
    return Learned(Fill(np.full(len(rows.features), float(value)), np.empty(0, dtype=np.intp)))
