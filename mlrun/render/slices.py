"""Scores by slice as tables of text, for the terminal, Markdown and the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console

from mlrun.render.console import heading, indented, show_rest, styled, table
from mlrun.render.numbers import interval, number
from mlrun.render.text import shortened
from mlrun.results.run import Slice
from mlrun.results.slices import SliceGap

_MOST_IN_TERMINAL = 24
_MOST_VALUE_LENGTH = 60
_HEADERS = ("metric", "slice", "rows", "score", "95% interval", "")


@dataclass(frozen=True)
class SliceTable:
    """The slices of one column: for each metric a row for each slice, and then one for the gap."""

    column: str
    rows: list[list[str]]
    # How many slices are not shown.
    left_out: int
    headers: Sequence[str] = _HEADERS


def slice_tables(slices: Sequence[Slice], gaps: Sequence[SliceGap], most: int | None = None) -> list[SliceTable]:
    """A table for each column. Of more than `most` slices it shows the largest, and the two ends of each gap."""
    tables = []
    for column in dict.fromkeys(each.column for each in slices):
        of_column = [each for each in slices if each.column == column]
        gap_by_metric = {gap.metric: gap for gap in gaps if gap.column == column}
        largest = sorted(of_column, key=lambda each: -each.rows)[:most]
        values = {each.value for each in largest}
        values.update(end for gap in gap_by_metric.values() for end in (gap.best, gap.worst))
        shown = [each for each in of_column if each.value in values]
        rows = [row for metric in shown[0].metrics for row in _metric_rows(metric, shown, gap_by_metric.get(metric))]
        tables.append(SliceTable(column, rows, len(of_column) - len(shown)))
    return tables


def _metric_rows(metric: str, slices: Sequence[Slice], gap: SliceGap | None) -> list[list[str]]:
    rows = []
    for each in slices:
        score = each.metrics[metric]
        value = each.label if each.value is None else shortened(each.value, _MOST_VALUE_LENGTH)
        note = "small" if metric in each.small else ""
        rows.append(["", value, f"{each.rows:,}", number(score.value), interval(score.low, score.high), note])
    rows[0][0] = metric
    if gap is not None:
        is_noisy = any(metric in each.small for each in slices if each.value in (gap.best, gap.worst))
        rows.append(["", "(gap)", "", number(gap.gap), "", "small" if is_noisy else ""])
    return rows


def show_slices(console: Console, slices: Sequence[Slice], gaps: Sequence[SliceGap]) -> None:
    """Print a table for each column."""
    for each in slice_tables(slices, gaps, _MOST_IN_TERMINAL):
        heading(console, f"By {each.column}")
        listed = table(*each.headers, numeric=range(2, len(each.headers)))
        for metric, value, rows, score, bounds, note in each.rows:
            is_gap = not rows
            listed.add_row(metric, value, rows, score, bounds, styled(note, "yellow"), style="bold" if is_gap else None)
        indented(console, listed)
        show_rest(console, each.left_out)
