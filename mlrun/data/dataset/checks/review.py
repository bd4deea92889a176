"""Runs every check on the development rows, or on a sample where they are many."""

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.findings import Finding
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.data.arrays import spread
from mlrun.data.dataset.checks.classes import check_classes
from mlrun.data.dataset.checks.leakage import check_leaks

_MOST_ROWS = 6000
_FEWEST_ROWS = 300
_MOST_CELLS = 150_000


# A statistic that overflows or divides by zero is NaN, and raises no finding.
@np.errstate(all="ignore")
def review(rows: Rows, development: Array, task: Task, config: Config) -> list[Finding]:
    size = min(_MOST_ROWS, max(_MOST_CELLS // max(len(rows.features), 1), _FEWEST_ROWS))
    sample = rows.take(development[spread(len(development), size)])
    findings: list[Finding] = []
    if task.is_classification:
        findings += check_classes(rows.y[development], task)
    if task.is_supervised:
        findings += check_leaks(sample, task, config.data)
    return findings
