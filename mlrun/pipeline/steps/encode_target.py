"""Target encoding. A training row's value never comes from its own target, its group's or a later row's."""

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task
from mlrun.pipeline.declaration import SUPERVISED, Learned, PlanContext, StepContext, step
from mlrun.pipeline.levels import level_slots
from mlrun.pipeline.options import Option, at_least, one_of, whole
from mlrun.pipeline.statistics import outcomes
from mlrun.pipeline.steps.encode import Recode


def encoded_lowest(site: PlanContext) -> float:
    """A lower bound on the encoded values."""
    return -np.inf if site.outline.has_time else site.outline.lowest_target


def _shrunk_means(slots: Array, size: int, outcome: Array, smooth: float | str) -> Array:
    """Each slot's mean outcome, pulled towards the overall mean. `auto` is scikit-learn's empirical Bayes rule."""
    prior = outcome.mean()
    counts = np.bincount(slots, minlength=size)
    divisors = np.maximum(counts, 1)
    means = np.bincount(slots, outcome, size) / divisors
    if isinstance(smooth, str):
        evidence = counts * outcome.var()
        doubt = np.bincount(slots, (outcome - means[slots]) ** 2, size) / divisors
    else:
        evidence, doubt = counts, np.full(size, smooth)
    trust = np.divide(evidence, evidence + doubt, out=np.zeros(size), where=evidence > 0)
    return prior + trust * (means - prior)


def _learn(rows: Rows, task: Task, smooth: float | str) -> Recode:
    columns = outcomes(rows, task).T
    if rows.time is not None:
        # The earliest rows have no past to take a mean from. Once centred, 0 is neutral and owes nothing to any row.
        columns = columns - columns.mean(axis=1, keepdims=True)
    tables = []
    for feature, column in zip(rows.features, rows.values.T, strict=True):
        outside = len(feature.levels)
        slots = level_slots(column, outside)
        table = np.column_stack([_shrunk_means(slots, outside + 2, outcome, smooth) for outcome in columns])
        tables.append(table)
    return Recode(tuple(tables))


@step(
    "encode",
    "target",
    "Each level's mean target, cross-fitted with the experiment's groups and times. A column per class past two.",
    options={
        "smooth": Option(
            "auto",
            "How many rows' worth of the overall mean each level gets.",
            at_least(0) | one_of("auto"),
            ("smoothing",),
        ),
        "folds": Option(5, "Inner folds for the training rows' own values.", whole(2), ("cv",)),
    },
    tasks=SUPERVISED,
)
def target(rows: Rows, context: StepContext, smooth: float | str, folds: int) -> Learned:
    task = context.task
    labels = [f"={label}" for label in task.classes] if task.kind == "multiclass" else [""]
    features = tuple(
        Feature(f"{feature.name}.mean(target{label})", derived_from=feature.sources)
        for feature in rows.features
        for label in labels
    )
    training = np.zeros((len(rows), len(features)))
    for fold in context.splitter.folds(rows, folds):
        training[fold.valid] = _learn(rows.take(fold.train), task, smooth).apply(rows.take(fold.valid))
    return Learned(_learn(rows, task, smooth), features, training)
