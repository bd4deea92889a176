"""Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mlrun.config.settings import Data
from mlrun.core.errors import ConfigError, DataError, ReadingError, suggest
from mlrun.core.wording import listed
from mlrun.data.io.grid import Grid
from mlrun.data.io.head import Line
from mlrun.data.io.source import FILE_DIALECT, FileDialect
from mlrun.data.io.text_file import open_bytes
from mlrun.data.names import name_key

# A sheet this many times larger than the next is the data, and the others are notes.
_DOMINANT = 3
# Sheets are held as rectangles. A filled cell takes a byte or more of the file, so one far larger is nearly empty.
_MOST_CELLS_PER_BYTE = 20
_SMALL_SHEET = 5_000_000
_FAR_CELLS_HINT = "Delete the cells that lie far from the table, or save the table as CSV."
_Cells = list[list[Any]]


class Workbook(Grid):
    def __init__(self, path: Path, settings: Data, habits: FileDialect) -> None:
        try:
            with open_bytes(path) as stream, CalamineWorkbook.from_filelike(stream) as book:
                sheet, self._cells = _choose_sheet(book, settings.sheet, habits, path)
                has_others = len(book.sheet_names) > 1
        except BaseException as error:
            # Some damage makes the Rust library panic, with an exception that cannot be imported.
            if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
                raise
            is_vast = "Cell limit" in str(error)
            hint = _FAR_CELLS_HINT if is_vast else "Check that it is complete and has no password, or save it again."
            raise DataError(f"The workbook cannot be read ({error}).", hint=hint, where=path.name) from error
        super().__init__(path.name, settings, habits)
        if has_others and settings.sheet is None:
            self.note(FILE_DIALECT(f"{self.label}: read the sheet '{sheet}'."))

    def lines(self) -> Iterator[Line]:
        for number, row in enumerate(self._cells, 1):
            yield Line(number, [_as_text(cell) for cell in row])


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A number cell is never in doubt, but 1.125 as text could be thousands.
        return f"{text}0" if text[-4:-3] == "." else text
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)


def _read_sheet(book: Any, name: str, path: Path) -> _Cells:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows, columns = (last + 1 for last in sheet.end or (0, 0))
    if rows * columns > max(_SMALL_SHEET, _MOST_CELLS_PER_BYTE * path.stat().st_size):
        problem = f"The sheet '{name}' is nearly empty, but reaches to row {rows:,} and column {columns:,}."
        raise DataError(problem, hint=_FAR_CELLS_HINT, where=path.name)
    return sheet.to_python(skip_empty_area=False)


def _choose_sheet(book: Any, given: str | int | None, habits: FileDialect, path: Path) -> tuple[str, _Cells]:
    label = path.name
    if given is not None:
        name = _named_sheet(book.sheet_names, given)
        if name is None:
            hint = suggest(str(given), book.sheet_names)
            raise ConfigError(f"{label} has no sheet '{given}'.", hint=hint, key="data.sheet")
        return name, _read_sheet(book, name, path)

    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = {name: _read_sheet(book, name, path) for name in shown}
    sizes = {name: sum(cell != "" for row in rows for cell in row) for name, rows in sheets.items()}
    if not any(sizes.values()):
        raise DataError("Every sheet is empty.", hint="It needs a header and rows of data.", where=label)
    expected = set(map(name_key, habits.names))
    fitting = [
        name
        for name, rows in sheets.items()
        if any(len(expected.intersection(name_key(str(cell)) for cell in row)) > len(expected) / 2 for row in rows[:50])
    ]
    usual = None if habits.sheet is None else _named_sheet(book.sheet_names, habits.sheet)
    if usual is not None and usual in fitting:
        return usual, sheets[usual]
    largest, *others = sorted(fitting or shown, key=lambda name: -sizes[name])
    if rivals := [name for name in others if sizes[name] * _DOMINANT > sizes[largest] and _is_table(sheets[name])]:
        problem = f"Several sheets hold a table: {listed([largest, *rivals])}."
        raise ReadingError(problem, hint="Name one in data.sheet.", where=label)
    return largest, sheets[largest]


def _is_table(rows: _Cells) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in rows[:100]) > 2


def _named_sheet(names: list[str], given: str | int) -> str | None:
    """By name, else by position counted from 1. 0 is the first too, as it is in pandas."""
    by_name = {name_key(name): name for name in names}.get(name_key(str(given)))
    if by_name is None and str(given).isdecimal() and int(given) <= len(names):
        return names[max(int(given) - 1, 0)]
    return by_name
