"""Columns that run 1, 2, 3...: row numbers, or measurements at even steps, such as a cycle or a depth.

The name alone decides whether such a column is a feature, so no test row has a say in it. Where the target
contradicts the name, the run stops and the user decides.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, sample_positions
from mlrun.data.dataset.dependence.statistics import count_rises_and_falls, ranks
from mlrun.data.dataset.identifiers import counts_rows, names_a_measurement, names_a_row_number
from mlrun.data.dataset.roles import Roles
from mlrun.data.types.column import Column

AMBIGUOUS_COUNTER = FindingKind(
    "ambiguous-counter",
    "warning",
    "A column runs 1, 2, 3... and the target follows it. A row number would leak the order of the file, "
    "and a measurement is needed. It stops `fit` and `tune`.",
    "Add a row number to data.drop. Give a measurement the type numeric under data.types.",
)

_MOST_ROWS = 20_000
_FEWEST_ROWS = 20
_MOST_BINS = 20
_ROWS_A_BIN = 10
# The share of the target's variance that a counter must explain to matter, and the F statistic that rules out chance.
_LEAST_EXPLAINED = 0.2
_LEAST_F_STATISTIC = 8
_FEW_CLASSES = 30
# A file made of a few sorted pieces is sorted too, if each class comes in runs of several rows.
_MOST_SORTED_PIECES = 4
_FEWEST_ROWS_A_RUN = 4
# The share of the steps in a sorted target that may go the wrong way.
_OUT_OF_ORDER = 0.05


def check_counters(columns: Mapping[str, Column], roles: Roles, inputs: Sequence[str]) -> list[Finding]:
    """Stop the run for each counter that is safe neither to use nor to leave out. `inputs` are the columns in use."""
    if roles.target is None or roles.is_clustering:
        return []
    target = columns[roles.target]
    used = set(inputs)
    findings = []
    for name in roles.candidates:
        is_used = name in used
        # A counter is used if it is named like a measurement, and left out unless its name says otherwise.
        is_ambiguous = names_a_measurement(name) if is_used else not names_a_row_number(name)
        if name in roles.requested or name == roles.time or not is_ambiguous or not counts_rows(columns[name]):
            continue
        order = np.argsort(columns[name].values)
        order = order[sample_positions(len(order), _MOST_ROWS)]
        targets = target.values[order]
        targets = targets[np.isfinite(targets)]
        if len(targets) < _FEWEST_ROWS or not _depends_on_order(targets, is_categorical=target.type != "numeric"):
            continue
        # A feature that rises with the counter, such as a date, already tells a model all that the counter would.
        if any(_rises_along(columns[other], order) for other in inputs if other != name):
            continue
        if is_used and len(inputs) > 1 and _is_sorted(targets):
            findings.append(_ambiguous_counter(name, f"the rows are sorted by '{target.name}' along it"))
        elif not is_used and not _is_sorted(targets):
            findings.append(_ambiguous_counter(name, f"'{target.name}' follows it"))
    return findings


def _ambiguous_counter(name: str, evidence: str) -> Finding:
    message = f"'{name}' counts up like a row number, and {evidence}."
    advice = (
        f"If it only numbers the rows, add '{name}' to data.drop. "
        f"If it is a measurement, keep it with data.types: {{{name}: numeric}}."
    )
    return AMBIGUOUS_COUNTER(message, columns=[name], advice=advice, stops=True)


def _depends_on_order(target: Array, *, is_categorical: bool) -> bool:
    """A one-way analysis of variance of the target over bins of consecutive rows."""
    if is_categorical:
        _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
        commonest = np.argsort(-counts)[:_FEW_CLASSES]
        outcomes = (codes[:, None] == commonest).astype(float)
    else:
        # Ranks, so that a long tail hides no trend.
        outcomes = ranks(target)[:, None]
    bins = min(_MOST_BINS, len(target) // _ROWS_A_BIN)
    total = len(target) * outcomes.var(axis=0).sum()
    within = sum(len(in_bin) * in_bin.var(axis=0).sum() for in_bin in np.array_split(outcomes, bins))
    between = total - within
    is_significant = between / (bins - 1) > _LEAST_F_STATISTIC * within / (len(target) - bins)
    return bool(is_significant and between >= _LEAST_EXPLAINED * total)


def _is_sorted(target: Array) -> bool:
    rises, falls = count_rises_and_falls(target)
    changes = rises + falls
    distinct = len(np.unique(target))
    # Classes may be sorted in any order of their labels.
    has_few_changes = changes < min(_MOST_SORTED_PIECES * distinct, len(target) / _FEWEST_ROWS_A_RUN)
    is_in_blocks = distinct <= _FEW_CLASSES and has_few_changes
    return is_in_blocks or min(rises, falls) <= _OUT_OF_ORDER * changes


def _rises_along(column: Column, order: Array) -> bool:
    """Whether the column never falls in this order of the rows, and rises at least as finely as the bins."""
    if column.type not in ("numeric", "date"):
        return False
    rises, falls = count_rises_and_falls(column.values[order])
    return not falls and rises >= _MOST_BINS
