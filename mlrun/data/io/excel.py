"""Reads Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from mlrun.config.data_settings import Data
from mlrun.core.errors import ConfigError, DataError, ReadingError, suggest
from mlrun.core.wording import listed
from mlrun.data.io.header import KNOWN_HEADER_LINES
from mlrun.data.io.non_data import is_total_label
from mlrun.data.io.opendocument import CellRange, merged_ranges
from mlrun.data.io.source import FILE_DIALECT, FileDialect, Line
from mlrun.data.io.text_file import open_bytes
from mlrun.data.io.text_table import TextTable
from mlrun.data.names import name_key

# A sheet this many times larger than the next is the data, and the others are notes.
_DOMINANT_RATIO = 3
# Sheets are held as rectangles. A filled cell takes a byte or more of the file, so one far larger is nearly empty.
_MAX_CELLS_PER_BYTE = 20
_SMALL_SHEET_CELLS = 5_000_000
_FAR_CELLS_HINT = "Delete the cells that lie far from the table, or save the table as CSV."
_DAMAGE_HINT = "Check that it is complete and has no password, or save it again."
# A sheet holds a table if this many of its first rows have several filled cells.
_MIN_TABLE_ROWS = 3
_SAMPLE_ROWS = 100

_Cells = list[list[Any]]


class _Sheet(NamedTuple):
    cells: _Cells
    merged: list[CellRange]


class ExcelSource(TextTable):
    """One sheet of a workbook, held in memory, with its cells as the text that a CSV file would hold."""

    def __init__(self, path: Path, settings: Data, dialect: FileDialect) -> None:
        try:
            with open_bytes(path) as stream, CalamineWorkbook.from_filelike(stream) as book:
                name, sheet = _choose_sheet(book, settings.sheet, dialect, path)
                has_other_sheets = len(book.sheet_names) > 1
        except BaseException as error:
            # Some damage makes the Rust library panic, with an exception that cannot be imported.
            if not isinstance(error, CalamineError | ParseError) and type(error).__name__ != "PanicException":
                raise
            hint = _FAR_CELLS_HINT if "Cell limit" in str(error) else _DAMAGE_HINT
            raise DataError(f"The workbook cannot be read ({error}).", hint=hint, where=path.name) from error
        self._cells = sheet.cells
        super().__init__(path.name, settings, dialect)
        if dialect.as_declared:
            # Above the data, a merged cell is a title or a heading.
            _fill_merged_cells(sheet, self.layout.first_data_line - 1, self.label)
        if has_other_sheets and settings.sheet is None:
            self.report(FILE_DIALECT(f"{self.label}: read the sheet '{name}'."))

    def lines(self) -> Iterator[Line]:
        for number, row in enumerate(self._cells, 1):
            yield Line(number, [_as_text(cell) for cell in row])


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # As text, 1.125 could be a number with a thousands separator, and 1.1250 cannot.
        has_three_decimals = text[-4:-3] == "."
        return f"{text}0" if has_three_decimals else text
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)


def _fill_merged_cells(sheet: _Sheet, first_row: int, label: str) -> None:
    """Give a merged range's value to all its cells, in the rows that hold something else too.

    A row that holds nothing else is a note, or the lower half of a tall row.
    """
    cells = sheet.cells
    filled = list(map(_count_filled, cells)) if sheet.merged else []
    room = sum(map(len, cells))
    for (top, left), (bottom, right) in sorted(sheet.merged):
        if not (first_row <= top < len(cells) and left < len(cells[top])):
            continue
        value = cells[top][left]
        rows = range(top, min(bottom + 1, len(cells)))
        # A row of totals is recognised by its one label.
        width = 1 if is_total_label(str(value)) else len(cells[top][left : right + 1])
        room -= len(rows) * max(width, 1)
        if room < 0:
            raise DataError("The merged cells overlap.", hint=_DAMAGE_HINT, where=label)
        for row in rows:
            if outside := filled[row] - _count_filled(cells[row][left : left + width]):
                cells[row][left : left + width] = [value] * width
                filled[row] = outside + _count_filled([value] * width)


def _read_sheet(book: Any, name: str, path: Path) -> _Sheet:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        merged = merged_ranges(path, name)
    rows, columns = (last + 1 for last in sheet.end or (0, 0))
    if rows * columns > max(_SMALL_SHEET_CELLS, _MAX_CELLS_PER_BYTE * path.stat().st_size):
        problem = f"The sheet '{name}' is nearly empty, but reaches to row {rows:,} and column {columns:,}."
        raise DataError(problem, hint=_FAR_CELLS_HINT, where=path.name)
    return _Sheet(sheet.to_python(skip_empty_area=False), merged)


def _choose_sheet(book: Any, given: str | int | None, dialect: FileDialect, path: Path) -> tuple[str, _Sheet]:
    """The name and cells of the sheet in `data.sheet`, else of the one like the training file, else of the largest."""
    if given is not None:
        name = _find_sheet(book.sheet_names, given)
        if name is None:
            hint = suggest(str(given), book.sheet_names)
            raise ConfigError(f"{path.name} has no sheet '{given}'.", hint=hint, key="data.sheet")
        return name, _read_sheet(book, name, path)

    sheets = {
        sheet.name: _read_sheet(book, sheet.name, path)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    sizes = {name: sum(map(_count_filled, sheet.cells)) for name, sheet in sheets.items()}
    if not any(sizes.values()):
        raise DataError("Every sheet is empty.", hint="It needs a header and rows of data.", where=path.name)
    like_training = [name for name, sheet in sheets.items() if _has_header(sheet.cells, dialect.names)]
    if dialect.sheet is not None:
        name = _find_sheet(book.sheet_names, dialect.sheet)
        if name is not None and name in like_training:
            return name, sheets[name]

    largest, *others = sorted(like_training or sheets, key=lambda name: -sizes[name])
    large = [name for name in others if sizes[name] * _DOMINANT_RATIO > sizes[largest]]
    rivals = [name for name in large if _is_table(sheets[name].cells)]
    if rivals:
        problem = f"Several sheets hold a table: {listed([largest, *rivals])}."
        raise ReadingError(problem, hint="Name one in data.sheet.", where=path.name)
    return largest, sheets[largest]


def _count_filled(row: list[Any]) -> int:
    return sum(cell != "" for cell in row)


def _has_header(rows: _Cells, names: tuple[str, ...]) -> bool:
    """Whether one of the first rows holds most of `names`."""
    keys = set(map(name_key, names))
    hits = (keys.intersection(name_key(str(cell)) for cell in row) for row in rows[:KNOWN_HEADER_LINES])
    return any(len(found) > len(keys) / 2 for found in hits)


def _is_table(rows: _Cells) -> bool:
    return sum(_count_filled(row) > 1 for row in rows[:_SAMPLE_ROWS]) >= _MIN_TABLE_ROWS


def _find_sheet(names: list[str], given: str | int) -> str | None:
    """Find a sheet by name, else by position counted from 1. 0 is the first too, as it is in pandas."""
    by_name = {name_key(name): name for name in names}.get(name_key(str(given)))
    if by_name is None and str(given).isdecimal() and int(given) <= len(names):
        return names[max(int(given) - 1, 0)]
    return by_name
