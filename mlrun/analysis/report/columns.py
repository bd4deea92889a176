"""Charts of the data itself: each column's distribution, and the correlations between columns."""

from collections.abc import Iterator, Sequence

import numpy as np

from mlrun.analysis.correlations import correlation_matrix
from mlrun.analysis.decoding import level_name
from mlrun.analysis.report.sampling import histogram, sample_note
from mlrun.core.rows import Array, Feature, Rows, sample_positions
from mlrun.core.task import Task
from mlrun.results.charts import Axis, Bars, Chart, Heatmap, Panel

_MAX_ROWS = 100_000
_MAX_DISTRIBUTIONS = 16
_MAX_CORRELATED = 15
_MAX_WRITTEN = 8
_MAX_LEVELS = 8

_FeatureValues = tuple[Feature, Array]


def column_charts(rows: Rows, task: Task, target: str | None, important: Sequence[str]) -> Iterator[Chart]:
    """The columns' distributions and correlations. Of many columns, those named in `important` are shown first."""
    kept = sample_positions(len(rows), _MAX_ROWS)
    note = sample_note(len(kept), len(rows))
    rank = {name: place for place, name in enumerate(important)}
    order = sorted(range(len(rows.features)), key=lambda index: rank.get(rows.features[index].name, len(rank)))
    numeric = [index for index in order if rows.features[index].type == "numeric"]

    def columns(positions: list[int]) -> list[_FeatureValues]:
        return [(rows.features[index], rows.values[kept, index]) for index in positions]

    targets: list[_FeatureValues] = []
    if task.is_supervised:
        feature = Feature(f"{target} (target)", "categorical" if task.classes else "numeric", task.classes)
        targets.append((feature, rows.y[kept]))
    features = columns(order[: _MAX_DISTRIBUTIONS - len(targets)])
    if targets or features:
        caption = "Rows by value, as they were read." + _selection_note(len(features), len(order), important)
        panels = [_distribution(*column) for column in targets + features]
        yield Chart("distributions", "Distributions", caption + note, panels)

    if task.kind == "multiclass":
        # A correlation with the numbers of several classes has no meaning.
        targets = []
    features = columns(numeric[:_MAX_CORRELATED])
    shown = [(feature, values) for feature, values in targets + features if _varies(values)]
    if len(shown) > 1:
        caption = "Pearson's r, on the rows where both numbers are present."
        caption += _selection_note(len(features), len(numeric), important) + note
        correlations = correlation_matrix(np.column_stack([values for _, values in shown]))
        written = correlations.round(2) if len(shown) <= _MAX_WRITTEN else None
        heatmap = Heatmap([feature.name for feature, _ in shown], correlations, signed=True, values=written)
        yield Chart("correlations", "Correlations", caption, [Panel([heatmap])])


def _varies(values: Array) -> bool:
    present = values[np.isfinite(values)]
    return len(present) > 0 and present.min() < present.max()


def _selection_note(shown: int, count: int, important: Sequence[str]) -> str:
    if shown == count:
        return ""
    which = f"{shown} most important" if important else f"first {shown}"
    return f" The {which} of {count:,} columns."


def _distribution(feature: Feature, values: Array) -> Panel:
    present = values[np.isfinite(values)]
    missing = len(values) - len(present)
    label = f"{missing:,} of {len(values):,} missing" if missing else ""
    axis = Axis(label, "date" if feature.type == "date" else "number")
    if not len(present):
        return Panel([], axis, title=feature.name)
    if feature.type != "categorical":
        return Panel([histogram(present)], axis, Axis(kind="whole"), feature.name)
    counts = np.bincount(present.astype(np.intp))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shown = np.sort(order) if feature.ordered and len(order) <= _MAX_LEVELS else order[:_MAX_LEVELS]
    bars = {level_name(level, feature): counts[level] for level in shown}
    if len(order) > len(shown):
        bars[f"({len(order) - len(shown):,} more)"] = counts[order[_MAX_LEVELS:]].sum()
    return Panel([Bars(list(bars), list(bars.values()))], Axis(axis.label, "whole"), title=feature.name)
