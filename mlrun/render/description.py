"""The terminal view of `describe`."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mlrun.core.wording import counted
from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import UNDEFINED, brief
from mlrun.render.text import shortened
from mlrun.render.verdicts import show_findings
from mlrun.results.description import ClassShare, ColumnDescription, Correlation, Description, Inflation

T = TypeVar("T")
Cells = Sequence[RenderableType]

_BARS = " ▁▂▃▄▅▆▇█"
_MOST_COLUMNS = 50
_MOST_CLASSES = 30
_MOST_RELATIONS = 6
_SHARE_WIDTH = 30
_HIGH_VIF = 10


def show_description(console: Console, description: Description, everything: bool = False) -> None:
    size = f"{counted(description.rows, 'row')}, {counted(len(description.columns), 'column')}"
    gaps = counted(sum(column.missing for column in description.columns), "missing cell")
    console.print(Text.assemble(styled(description.path or "data", "bold"), f": {size}, {gaps}"), soft_wrap=True)

    def section(
        title: str, remark: str, listed: Table, items: Sequence[T], cells: Callable[[T], Cells], most: int
    ) -> None:
        if not items:
            return
        heading(console, title, remark)
        for item in items[: None if everything else most]:
            listed.add_row(*cells(item))
        indented(console, listed)
        if listed.row_count < len(items):
            indented(console, styled("--all shows more.", "dim"))

    numbers = table("", "missing", "mean", "std", "min", "max", "outliers", "histogram", numeric=range(1, 8))
    numbers.collapse_padding = True
    for title, kind, listed, cells in (
        ("Numbers", "numeric", numbers, _number_cells),
        ("Categories", "categorical", table("", "missing", "distinct", "commonest", numeric=[1, 2]), _level_cells),
        ("Text", "text", table("", "missing", "distinct", "commonest", numeric=[1, 2]), _level_cells),
        ("Dates", "date", table("", "missing", "first", "last", "histogram", numeric=range(1, 5)), _date_cells),
    ):
        columns = [column for column in description.columns if column.type == kind]
        section(title, counted(len(columns), "column"), listed, columns, cells, _MOST_COLUMNS)

    basis, target = description.basis, f"'{description.target}'"
    section(
        "Classes",
        f"of {target}",
        table("", "", "", "", numeric=[1, 2]),
        description.classes,
        _class_cells,
        _MOST_CLASSES,
    )
    section(
        f"Correlations with {target}",
        basis.get("target_correlations", ""),
        table("", "", numeric=[0]),
        description.target_correlations,
        lambda pair: (f"{pair.r:+.2f}", pair.second),
        _MOST_RELATIONS,
    )
    pairs, remark = table("", "", "", numeric=[0]), f"Pearson's r; {basis.get('correlations')}"
    section("Correlations", remark, pairs, description.correlations, _pair_cells, _MOST_RELATIONS)
    if "vif" in basis and not description.vif:
        heading(console, "Variance inflation", basis["vif"])
    factors, remark = table("", "", numeric=[0]), f"{basis.get('vif')}; above {_HIGH_VIF} is high"
    section("Variance inflation", remark, factors, description.vif, _inflation_cells, _MOST_RELATIONS)
    show_findings(console, description.findings)


def _name(column: ColumnDescription) -> Text:
    return Text.assemble(styled(column.name, ""), styled(f" ({column.remark})" if column.remark else "", "dim"))


def _number_cells(column: ColumnDescription) -> Cells:
    statistics = (brief(cast(float | None, each)) for each in (column.mean, column.std, column.min, column.max))
    outliers = UNDEFINED if column.outliers is None else f"{column.outliers:,}"
    return (_name(column), f"{column.missing:,}", *statistics, outliers, _histogram(column))


def _date_cells(column: ColumnDescription) -> Cells:
    days = (str(end or UNDEFINED).partition("T")[0] for end in (column.min, column.max))
    return (_name(column), f"{column.missing:,}", *days, _histogram(column))


def _level_cells(column: ColumnDescription) -> Cells:
    levels = (f"{shortened(level.value)} ({level.rows:,})" for level in (column.commonest or [])[:3])
    return (_name(column), f"{column.missing:,}", f"{column.distinct:,}", ", ".join(levels))


def _class_cells(each: ClassShare) -> Cells:
    return (each.label, f"{each.rows:,}", f"{each.share:.1%}", styled("█" * round(each.share * _SHARE_WIDTH), "cyan"))


def _pair_cells(pair: Correlation) -> Cells:
    return (f"{pair.r:+.2f}", pair.first, pair.second)


def _inflation_cells(each: Inflation) -> Cells:
    if each.vif is None:
        return (styled("exact", "yellow"), f"{each.name}: other columns determine it")
    return (styled(f"{each.vif:,.1f}", "yellow" if each.vif > _HIGH_VIF else ""), each.name)


def _histogram(column: ColumnDescription) -> Text:
    counts = column.histogram.counts if column.histogram else []
    # Rounded up, so that a bin is blank only when it is empty.
    return Text("".join(_BARS[math.ceil(count / max(counts) * (len(_BARS) - 1))] for count in counts), "cyan")
