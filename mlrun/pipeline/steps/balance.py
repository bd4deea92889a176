"""Evens out the classes of the training rows. It runs last, and the rows that are scored never pass through it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.models.by_class import find_label
from mlrun.pipeline.declaration import STEPS, F, PlanContext, Step, StepContext, step
from mlrun.pipeline.options import Option, Options, Values, is_number, one_of, whole
from mlrun.pipeline.size import check_size

STEPS["balance"].add(Step("none", "Train on the classes as they are."))

RATIO = Option(
    1.0,
    "The smallest class's size afterwards, as a share of the largest's.",
    Values("a number above 0, up to 1", lambda value: is_number(value) and 0 < value <= 1),
    ("sampling_strategy",),
)


def balance_step(name: str, summary: str, **declared: Any) -> Callable[[F], F]:
    return step("balance", name, summary, tasks=("classification",), **declared)


def class_members(rows: Rows) -> list[Array]:
    """The positions of the rows of each class that occurs."""
    return [np.flatnonzero(rows.y == label) for label in np.unique(rows.y)]


def _is_weighting(value: Any) -> bool:
    return isinstance(value, dict) and all(is_number(weight) and weight > 0 for weight in value.values())


def _plan_weights(options: Options, site: PlanContext) -> Options:
    if not site.capabilities.weights:
        raise ConfigError(f"{site.model_name} takes no row weights.", hint="Use balance: oversample or undersample.")
    if options["weights"] == "balanced":
        return {"by_class": None}
    given = {find_label(written, site.task, "weights"): weight for written, weight in options["weights"].items()}
    return {"by_class": [float(given.get(label, 1.0)) for label in site.task.classes]}


@balance_step(
    "weights",
    "Weight each class, on top of any row weights. No row is added or left out.",
    options={
        "weights": Option(
            "balanced",
            "balanced gives every class the same total; or a weight by label, 1 for those left out.",
            one_of("balanced") | Values("{label: weight}, with weights above 0", _is_weighting),
            ("class_weight", "classes"),
        )
    },
    plan=_plan_weights,
)
def weights(rows: Rows, context: StepContext, by_class: list[float] | None) -> list[Rows]:
    if by_class is None:
        totals = np.bincount(rows.y, rows.weight)
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    else:
        factors = np.array(by_class)
    return [replace(rows, weight=factors[rows.y] * (1.0 if rows.weight is None else rows.weight))]


def _chunks(rows: Rows, ratio: float, most_chunks: int, seed: int) -> list[Rows]:
    """Sets with the whole of the small classes, which go through the large ones in turn."""
    rng = np.random.default_rng(seed)
    members = [rng.permutation(positions) for positions in class_members(rows)]
    size = round(min(map(len, members)) / ratio)
    count = min(math.ceil(max(map(len, members)) / size), most_chunks)
    parts = [np.resize(positions, (count, min(size, len(positions)))) for positions in members]
    return [rows.take(np.sort(chunk)) for chunk in np.hstack(parts)]


@balance_step("undersample", "Leave out random rows of the larger classes.", options={"ratio": RATIO})
def undersample(rows: Rows, context: StepContext, ratio: float) -> list[Rows]:
    return _chunks(rows, ratio, 1, context.seed)


@balance_step(
    "ensemble",
    "One model for each chunk of the large class, beside all of the small one. Their outputs are averaged.",
    options={"ratio": RATIO, "max_models": Option(20, "The most chunks.", whole(1), ("n_estimators", "chunks"))},
)
def ensemble(rows: Rows, context: StepContext, ratio: float, max_models: int) -> list[Rows]:
    return _chunks(rows, ratio, max_models, context.seed)


def plan_growth(options: Options, site: PlanContext) -> Options:
    sizes = site.outline.class_sizes
    grown = sum(max(size, round(options["ratio"] * max(sizes))) for size in sizes)
    if not site.sparse:
        check_size("Growing the small classes", grown, site.width, "Use balance: weights, or lower the ratio.")
    return options


def shortfalls(rows: Rows, ratio: float) -> list[tuple[Array, int]]:
    """Each class that is too small: its rows, and how many more it needs."""
    members = class_members(rows)
    wanted = round(ratio * max(map(len, members)))
    return [(positions, wanted - len(positions)) for positions in members if len(positions) < wanted]


def with_copies(rows: Rows, sources: list[Array]) -> Rows:
    """The rows, then copies of `sources`. A copy shares its source's group or time, so no inner split parts them."""
    if sources and rows.group is None and rows.time is None:
        rows = replace(rows, group=np.arange(len(rows)))
    return rows.take(np.concatenate([np.arange(len(rows)), *sources]))


@balance_step("oversample", "Repeat random rows of the smaller classes.", options={"ratio": RATIO}, plan=plan_growth)
def oversample(rows: Rows, context: StepContext, ratio: float) -> list[Rows]:
    rng = np.random.default_rng(context.seed)
    return [with_copies(rows, [rng.choice(positions, lacking) for positions, lacking in shortfalls(rows, ratio)])]
