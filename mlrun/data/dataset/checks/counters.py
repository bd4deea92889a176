"""Columns that run 1, 2, 3...: row numbers, or measurements at even steps, such as a cycle or a depth.

The name alone decides whether such a column is a feature, so no test row has a say in it. Where the target
contradicts the name, the run stops and the user decides.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.data.arrays import spread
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
_MATTERS = 0.2
_BEYOND_CHANCE = 8
_FEW_CLASSES = 30
# A file made of a few sorted pieces is sorted too.
_MOST_SORTED_PIECES = 4
_OUT_OF_ORDER = 0.05


def check_counters(columns: Mapping[str, Column], roles: Roles, inputs: Sequence[str]) -> list[Finding]:
    """A stop for each counter that it is safe neither to use nor to leave out. `inputs` are the columns in use."""
    if roles.target is None or roles.is_clustering:
        return []
    findings = []
    used = set(inputs)
    for name in roles.candidates:
        is_used = name in used
        is_in_doubt = names_a_measurement(name) if is_used else not names_a_row_number(name)
        if name in roles.insisted or name == roles.time or not is_in_doubt or not counts_rows(columns[name]):
            continue
        order = np.argsort(columns[name].values)
        order = order[spread(len(order), _MOST_ROWS)]
        target = columns[roles.target]
        values = target.values[order]
        values = values[np.isfinite(values)]
        if len(values) < _FEWEST_ROWS or not _follows_order(values, target.type != "numeric"):
            continue
        if any(_rises(columns[other], order) for other in inputs if other != name):
            continue
        if is_used and len(inputs) > 1 and _is_sorted(values):
            findings.append(_stop(name, f"the rows are sorted by '{target.name}' along it"))
        elif not is_used and not _is_sorted(values):
            findings.append(_stop(name, f"'{target.name}' follows it"))
    return findings


def _stop(name: str, evidence: str) -> Finding:
    message = f"'{name}' counts up like a row number, and {evidence}."
    advice = (
        f"If it only numbers the rows, add '{name}' to data.drop. "
        f"If it is a measurement, keep it with data.types: {{{name}: numeric}}."
    )
    return AMBIGUOUS_COUNTER(message, columns=[name], advice=advice, stops=True)


def _follows_order(target: Array, is_category: bool) -> bool:
    """A one-way analysis of variance of the target over stretches of consecutive rows."""
    _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
    if is_category:
        commonest = np.argsort(-counts)[:_FEW_CLASSES]
        outcomes = (codes[:, None] == commonest).astype(float)
    else:
        # Ranks, so that a long tail hides no trend.
        outcomes = (np.cumsum(counts) - counts / 2)[codes, None]
    bins = min(_MOST_BINS, len(target) // _ROWS_A_BIN)
    total = len(target) * outcomes.var(axis=0).sum()
    within = sum(len(part) * part.var(axis=0).sum() for part in np.array_split(outcomes, bins))
    between = total - within
    is_significant = between / (bins - 1) > _BEYOND_CHANCE * within / (len(target) - bins)
    return bool(is_significant and between >= _MATTERS * total)


def _is_sorted(target: Array) -> bool:
    steps = np.diff(target)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    distinct = len(np.unique(target))
    # Classes may be sorted in any order of their labels.
    is_in_blocks = distinct <= _FEW_CLASSES and rises + falls < min(_MOST_SORTED_PIECES * distinct, len(target) / 4)
    return bool(is_in_blocks or min(rises, falls) <= _OUT_OF_ORDER * (rises + falls))


def _rises(column: Column, order: Array) -> bool:
    """Whether a feature, such as a date, already tells a model all that the counter would."""
    if column.type not in ("numeric", "date"):
        return False
    steps = np.diff(column.values[order])
    return bool(not (steps < 0).any() and np.count_nonzero(steps > 0) >= _MOST_BINS)
