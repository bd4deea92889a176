"""Rows that are not independent, which a random split scores too kindly."""

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task
from mlrun.data.assembly.identifiers import names_a_time, names_an_entity

LOOKS_GROUPED = FindingKind(
    "looks-grouped",
    "warning",
    "Several rows share an id and have similar targets. A random split tests on ids that the model has already met.",
    "If the model will meet new ones, set split.group to that column.",
)
LOOKS_TIME_ORDERED = FindingKind(
    "looks-time-ordered",
    "warning",
    "Rows close in time have similar targets. A random split lets the model train on the future of its test rows.",
    "If the model will predict later rows, set split.time to that column.",
)
SORTED_BY_TIME = FindingKind(
    "sorted-by-time",
    "info",
    "The rows are in the order of a time column, but are split at random.",
    "If the model will predict later rows, set split.time to that column.",
)

_FEWEST_GROUPS = 8
_ENOUGH_PAIRS = 500
_FEWEST_TIMES = 12
# How alike neighbours' targets must be, on a scale from 0 (like any two rows) to 1 (equal).
_ALIKE = 0.2


def check_groups(rows: Rows, sample: Array, task: Task) -> list[Finding]:
    findings = []
    for position, feature in enumerate(rows.features):
        is_named = names_an_entity(feature.name)
        if feature.type == "date" or not (is_named or _are_codes(feature)):
            continue
        order = sample[_shuffled_order(rows.values[sample, position])]
        is_same = np.diff(rows.values[order, position]) == 0
        groups = len(order) - is_same.sum()
        if groups < _FEWEST_GROUPS or is_same.sum() < min(0.2 * len(sample), _ENOUGH_PAIRS):
            continue
        target = rows.y[order]
        if _are_alike(target[:-1][is_same], target[1:][is_same], task, _ALIKE if is_named else 0.9):
            findings.append(LOOKS_GROUPED(f"Rows that share a value of '{feature.name}' have similar targets."))
    return findings


def check_time_order(rows: Rows, task: Task) -> list[Finding]:
    for position, feature in enumerate(rows.features):
        times = rows.values[:, position]
        is_time = feature.type == "date" or (feature.type == "numeric" and names_a_time(feature.name))
        if not is_time or np.isnan(times).mean() > 0.1 or len(np.unique(times)) < _FEWEST_TIMES:
            continue
        steps = np.diff(times[~np.isnan(times)])
        if min(np.mean(steps < 0), np.mean(steps > 0)) > 0.01:
            continue
        target = rows.y[_shuffled_order(times)]
        if _are_alike(target[:-1], target[1:], task, _ALIKE):
            return [LOOKS_TIME_ORDERED(f"The rows are in the order of '{feature.name}', and the target moves with it.")]
        return [SORTED_BY_TIME(f"The rows are in the order of '{feature.name}'.")]
    return []


def _are_codes(feature: Feature) -> bool:
    return len(feature.levels) >= 30


def _shuffled_order(values: Array) -> Array:
    """The rows that have a value, in its order, with ties at random."""
    known = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))
    return known[np.argsort(values[known], kind="stable")]


def _are_alike(first: Array, second: Array, task: Task, least: float) -> bool:
    """Whether the pairs agree by `least`, and by more than chance would give so few pairs."""
    if task.is_classification:
        chance = 1 - ((np.bincount(first) / len(first)) ** 2).sum()
        actual = np.mean(first != second)
    else:
        chance, actual = first.var() + second.var(), np.mean((first - second) ** 2)
    return bool(actual < chance * (1 - max(least, 4 / np.sqrt(len(first)))))
