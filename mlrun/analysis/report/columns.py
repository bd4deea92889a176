"""Charts of the data itself: each column's distribution, and the correlations between columns."""

from collections.abc import Iterator, Sequence

import numpy as np

from mlrun.analysis.describe.relations import correlation_matrix
from mlrun.analysis.readable import level_name
from mlrun.analysis.report.sampling import histogram, sample, sample_remark
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task
from mlrun.results.charts import Axis, Bars, Chart, Matrix, Panel

_MOST_ROWS = 100_000
_MOST_DISTRIBUTIONS = 16
_MOST_CORRELATED = 15
_MOST_WRITTEN = 8
_MOST_LEVELS = 8

Column = tuple[Feature, Array]


def column_charts(rows: Rows, task: Task, target: str | None, important: Sequence[str]) -> Iterator[Chart]:
    """Of many columns, those named in `important` are shown first."""
    kept, rank = sample(len(rows), _MOST_ROWS), {name: place for place, name in enumerate(important)}
    order = sorted(range(len(rows.features)), key=lambda at: rank.get(rows.features[at].name, len(rank)))
    numeric = [at for at in order if rows.features[at].type == "numeric"]
    remark = sample_remark(len(kept), len(rows))

    def columns(positions: list[int]) -> list[Column]:
        return [(rows.features[at], rows.values[kept, at]) for at in positions]

    targets: list[Column] = []
    if task.is_supervised:
        targets = [
            (Feature(f"{target} (target)", "categorical" if task.classes else "numeric", task.classes), rows.y[kept])
        ]
    if shown := (targets + columns(order[:_MOST_DISTRIBUTIONS]))[:_MOST_DISTRIBUTIONS]:
        caption = "Rows by value, as they were read." + _choice(len(shown) - len(targets), len(order), important)
        yield Chart("distributions", "Distributions", caption + remark, [_distribution(*column) for column in shown])

    targets = [] if task.kind == "multiclass" else targets
    shown = [column for column in targets + columns(numeric[:_MOST_CORRELATED]) if _varies(column[1])]
    if len(shown) > 1:
        caption = "Pearson's r, on the rows where both numbers are present."
        caption += _choice(min(len(numeric), _MOST_CORRELATED), len(numeric), important) + remark
        found = correlation_matrix(np.column_stack([values for _, values in shown]))
        written = found.round(2) if len(shown) <= _MOST_WRITTEN else None
        matrix = Matrix([feature.name for feature, _ in shown], found, signed=True, values=written)
        yield Chart("correlations", "Correlations", caption, [Panel([matrix])])


def _varies(values: Array) -> bool:
    present = values[np.isfinite(values)]
    return len(present) > 0 and present.min() < present.max()


def _choice(shown: int, count: int, important: Sequence[str]) -> str:
    if shown == count:
        return ""
    return f" The {f'{shown} most important' if important else f'first {shown}'} of {count:,} columns."


def _distribution(feature: Feature, values: Array) -> Panel:
    present = values[np.isfinite(values)]
    missing = len(values) - len(present)
    axis = Axis(
        f"{missing:,} of {len(values):,} missing" if missing else "", "date" if feature.type == "date" else "number"
    )
    if not len(present):
        return Panel([], axis, title=feature.name)
    if feature.type != "categorical":
        return Panel([histogram(present)], axis, Axis(kind="whole"), feature.name)
    counts = np.bincount(present.astype(np.intp))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shown = np.sort(order) if feature.ordered and len(order) <= _MOST_LEVELS else order[:_MOST_LEVELS]
    bars = {level_name(level, feature): counts[level] for level in shown}
    if len(order) > len(shown):
        bars[f"({len(order) - len(shown):,} more)"] = counts[order[_MOST_LEVELS:]].sum()
    return Panel([Bars(list(bars), list(bars.values()))], Axis(axis.label, "whole"), title=feature.name)
