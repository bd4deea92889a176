"""What the selection steps share: how many columns to keep, and keeping them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import F, Learned, PlanContext, StepContext, step
from mlrun.pipeline.options import SHARE, Option, Options, one_of, whole

# A number of columns, a share of them, "all", or None to leave it to the step.
Count = int | float | str | None
_USUAL_MOST = 100


@stored("step.keep")
@dataclass(frozen=True, eq=False)
class Keep:
    positions: Array

    def apply(self, rows: Rows) -> Matrix:
        if isinstance(rows.values, np.ndarray):
            return rows.values.take(self.positions, axis=1)
        return rows.values[:, self.positions]


def keep(rows: Rows, context: StepContext, positions: Array) -> Learned:
    return Learned(Keep(positions), tuple(rows.features[position] for position in positions))


def count_of(k: Count, width: int) -> int:
    """From 1 to `width`. By default half of the columns, up to 100."""
    if k is None:
        return min(math.ceil(width / 2), _USUAL_MOST)
    if isinstance(k, str):
        return width
    return min(k, width) if isinstance(k, int) else max(1, round(k * width))


def highest(scores: Array, count: int) -> Array:
    """The positions of the `count` highest scores, at least one, ascending. NaN is lowest."""
    order = np.argsort(np.where(np.isnan(scores), -np.inf, scores), kind="stable")
    return np.sort(order[-max(count, 1) :])


def selection_step(
    name: str, summary: str, without_k: str = "", options: dict[str, Option] | None = None, **declared: Any
) -> Callable[[F], F]:
    """Declare a `select` step. `without_k` says what it keeps by default, if not the usual count."""
    k = Option(
        None,
        f"How many columns to keep, or what share. By default {without_k or f'half, up to {_USUAL_MOST}'}.",
        whole(1) | SHARE | one_of("all"),
        ("n_features", "n_features_to_select", "max_features"),
    )
    return step(
        "select",
        name,
        summary,
        options={"k": k, **(options or {})},
        width=lambda arguments, width: (
            width if without_k and arguments["k"] is None else count_of(arguments["k"], width)
        ),
        needs_complete=True,
        needs_numeric=True,
        **declared,
    )


def at_most_columns(most: int) -> Callable[[Options, PlanContext], Options]:
    """The `plan` of a step whose work grows faster than the number of columns."""

    def plan(options: Options, site: PlanContext) -> Options:
        if site.width > most:
            raise ConfigError(
                f"This selection takes up to {most:,} columns, and it would get {site.width:,}.",
                hint="Use select: anova or model, or reduce: pca.",
            )
        return options

    return plan
