"""Numbers such as -200 or 9999 that probably stand for "not measured"."""

import re

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.core.wording import listed

SENTINEL = FindingKind(
    "suspected-sentinel",
    "warning",
    "One round number recurs far outside a column's other values. It probably stands for a missing value.",
    "If so, add it to data.missing.",
)

_CODE = re.compile(r"-(9{2,}|8{3,}|7{3,}|[1-9]0{2,})|-?9{2,}\.9+|9{2,}")
_FEWEST_REPEATS = 3


def check_sentinels(rows: Rows, task: Task, target: str | None) -> list[Finding]:
    numeric = [position for position, feature in enumerate(rows.features) if feature.type == "numeric"]
    names, values = [rows.features[position].name for position in numeric], rows.values[:, numeric]
    if task.name == "regression" and target:
        names, values = [*names, target], np.column_stack([values, rows.y])
    found: dict[str, list[str]] = {}
    for extremes in (np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)):
        repeats = np.count_nonzero(values == extremes, axis=0)
        for position in np.flatnonzero(repeats >= _FEWEST_REPEATS):
            written = f"{extremes[position]:.15g}"
            if _CODE.fullmatch(written) and _stands_apart(values[:, position], extremes[position]):
                found.setdefault(written, []).append(names[position])
    return [SENTINEL(f"{code} looks like a code for missing in {listed(columns)}.") for code, columns in found.items()]


def _stands_apart(column: Array, code: float) -> bool:
    """A cap such as 99 hours has neighbours, and a code has none."""
    others = column[(column != code) & ~np.isnan(column)]
    if len(np.unique(others)) < 3:
        return False
    is_only_negative = code < 0 <= others.min()
    return bool(is_only_negative or np.abs(others - code).min() > 2 * np.ptp(others))
