"""Decides where a table's names are, and where its data begins."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlrun.config.settings import Data
from mlrun.core.errors import ConfigError, DataError, ReadingError
from mlrun.core.wording import listed
from mlrun.data.io.head import Head, Line, is_figure
from mlrun.data.io.source import FileDialect
from mlrun.data.names import name_key

_UNIT = re.compile(
    r"[(\[].*[)\]]|\S{0,8}[/°%^²³$€£]\S{0,8}|[kmcµunh]?(m[23]?|g|l|s|w|wh|v|a|pa|hz|j|n|t|b|bar|mol|cal)"
    r"|(unit|year|yr|month|week|day|hour|hr|min|sec|count|point|lb|deg|degree|gram)s?"
    r"|ft|in|oz|h|d|c|f|k|pcs|ppm|ppb|rpm|mph|mpg|bpm|hp|mmhg|percent|usd|eur|gbp|chf",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    has_header: bool
    first_data_line: int
    # Titles and units, which are neither header nor data.
    passed_over: list[Line]


def find_layout(head: Sequence[Line], settings: Data, label: str, habits: FileDialect) -> Layout:
    lines = [line for line in head if any(map(str.strip, line.cells))]
    if not lines:
        raise DataError("The file is empty.", hint="It needs a header and rows of data.", where=label)
    if sum(cell.count("\0") for cell in lines[0].cells) > len(lines[0].text) / 3:
        hint = "If it is UTF-16 text without a byte-order mark, set data.encoding: utf-16-le."
        raise ReadingError("The first line is not readable text.", hint=hint, where=label)
    judged, known, header = Head(lines, settings.missing), habits.names, settings.header
    if not habits.has_header and not _lists_positions(lines[0].filled, known):
        header = False
    if header is False or header == 0:
        start = next((at for at, line in enumerate(lines) if len(line.cells) == judged.field_count), 0)
        width = max(line.extent for line in lines if len(line.cells) == judged.field_count)
        # In a later file, an empty last column is a missing value and not padding.
        width = max(width, min(judged.field_count, len(known)))
        return Layout(
            [str(position) for position in range(width)], False, _line_after(lines[:start], head), lines[:start]
        )

    if header is None or header is True:
        position = judged.header_position(known)
    else:
        position = next((at for at, line in enumerate(lines) if line.number == header), -1)
        if position < 0:
            raise ConfigError(f"Line {header} of {label} holds no names.", hint="Count from 1.", key="data.header")
    chosen, passed_over, rest = lines[position], lines[:position], lines[position + 1 :]
    is_known = not set(map(name_key, known)).isdisjoint(map(name_key, chosen.filled))
    if header is None and rest and not is_known and judged.reads_as_data(chosen):
        raise ReadingError(
            f"This line reads like data, not like column names: {listed(chosen.filled, 4)}.",
            hint=f"If there is no header, set data.header: false and the columns are called 0, 1, 2 and so on. "
            f"If these are the names, set data.header: {chosen.number}.",
            where=f"{label}, line {chosen.number}",
        )
    if len(rest) > 2 and _is_units_row(rest[0], chosen, judged, label):
        passed_over.append(rest.pop(0))
    first_data_line = _line_after([chosen, *passed_over], head)
    return Layout(_names(chosen, rest, judged.field_count), True, first_data_line, passed_over)


def _line_after(above: list[Line], head: Sequence[Line]) -> int:
    """The next line that has cells, even if all are empty."""
    last = max((line.number for line in above), default=0)
    return next((line.number for line in head if line.number > last), last + 1)


def _lists_positions(cells: list[str], known: Sequence[str]) -> bool:
    """Whether a line reads 0, 1, 2 and so on, as a header does that was added to a file which had none."""
    return len(cells) >= max(3, len(known) - 1) and cells == [name for name in known if name in cells]


def _is_units_row(line: Line, header: Line, judged: Head, label: str) -> bool:
    if len(line.filled) > 1 and not "".join(line.filled).strip("-=:"):
        return True
    cells = judged.figure_cells(line)
    if line.cells == header.cells or not cells or any(map(is_figure, cells)):
        return False
    words = [cell for cell in line.filled if cell != "-"]
    is_lone = len(cells) == 1 and len(words) > 1 and not cells[0].startswith(("(", "["))
    if is_lone or any(cells[0] in judged.figure_cells(other) for other in judged.lines if other.number > line.number):
        return False  # More likely stray words in a row of data, which are reported with their column.
    if all(_UNIT.fullmatch(cell) for cell in cells):
        return True
    raise ReadingError(
        f"The line under the header has words where the data has numbers: {listed(cells, 4)}.",
        hint=f"If it holds units or a second header row, set data.skip_lines: [{line.number}]. "
        f"If it holds the names, set data.header: {line.number} and skip line {header.number}.",
        where=f"{label}, line {line.number}",
    )


def _names(header: Line, rest: list[Line], field_count: int) -> list[str]:
    rows = [line for line in rest if len(line.cells) == field_count]
    extents = [line.extent for line in rows]
    if len(rows) > 2 and len(header.cells) == field_count - 1 and max(extents) == field_count:
        # R writes no name over its row numbers.
        firsts = [line.cells[0].strip() for line in rows]
        if firsts == [str(number) for number in range(1, len(rows) + 1)]:
            return ["", *header.cells]
    # Nameless columns at the end are padding, unless most rows use them.
    usual = sorted(extents)[len(extents) // 2] if extents else 0
    return header.cells[: max(header.extent, usual)]
