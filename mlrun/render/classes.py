"""Confusion and reliability tables."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console

from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import amount, number
from mlrun.render.text import safe
from mlrun.results.run import CalibrationBin, Confusion

_MOST_MISTAKES = 10


def show_confusion(console: Console, confusion: Confusion, threshold: float | None) -> None:
    labels, counts = confusion.labels, confusion.counts
    count_width = len(amount(max(map(max, counts))))
    label_widths = [cell_len(safe(label)) for label in labels]
    needed = max(*label_widths, len("actual")) + sum(max(width, count_width) + 2 for width in label_widths)
    if needed > console.width - 2:
        _show_commonest_mistakes(console, confusion)
        return
    cut = f", at threshold {threshold:.4g}" if threshold is not None and len(labels) == 2 else ""
    heading(console, "Confusion", f"predicted class across{cut}")
    grid = table("actual", *labels, numeric=range(1, len(labels) + 1))
    for row, label in enumerate(labels):
        cells = (styled(amount(count), "bold" if column == row else "") for column, count in enumerate(counts[row]))
        grid.add_row(label, *cells)
    indented(console, grid)


def _show_commonest_mistakes(console: Console, confusion: Confusion) -> None:
    mistakes = [
        (count, actual, predicted, sum(row))
        for actual, row in zip(confusion.labels, confusion.counts, strict=True)
        for predicted, count in zip(confusion.labels, row, strict=True)
        if count and actual != predicted
    ]
    heading(console, "Commonest mistakes" if mistakes else "No mistakes", "the whole confusion table is in --json")
    listed = table("actual", "predicted", "rows", "of", numeric=[2, 3])
    for count, actual, predicted, total in sorted(mistakes, key=lambda mistake: -mistake[0])[:_MOST_MISTAKES]:
        listed.add_row(actual, predicted, amount(count), amount(total))
    if mistakes:
        indented(console, listed)


def show_reliability(console: Console, bins: Sequence[CalibrationBin]) -> None:
    heading(console, "Reliability", "well calibrated where observed is near predicted")
    headers, *rows = reliability_rows(bins)
    listed = table(*headers, numeric=[1, 2, 3])
    for row in rows:
        listed.add_row(*row)
    indented(console, listed)


def reliability_rows(bins: Sequence[CalibrationBin]) -> list[list[str]]:
    """The reliability table, headers first."""
    return [["probability", "rows", "predicted", "observed"]] + [
        [f"{part.low:.2f} to {part.high:.2f}", f"{part.rows:,}", number(part.predicted), number(part.observed)]
        for part in bins
    ]
