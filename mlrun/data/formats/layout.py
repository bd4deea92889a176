"""Finds the header among the first rows of a text file or sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from mlrun.core.errors import ConfigError, DataError
from mlrun.data.cells.missing import AMONG_NUMBERS
from mlrun.data.formats.source import Habits
from mlrun.data.names import listed, name_key

HEAD_ROWS = 200
# Columns past these add nothing to what the first ones say about the layout.
_COLUMNS_JUDGED = 60
_FIGURE = re.compile(r"[-+−(]*[$€£¥₹]? ?[-(]?[.,]?\d[\d.,'’ \xa0\u202f:/TZ+-]*(?:[eE][-+]?\d+)? ?[%$€£)]*")
_UNIT = re.compile(r"[(\[].*[)\]]|\S{0,6}|\S*[/°%^²³]\S*")


class Line(NamedTuple):
    """A row of cells, and the line of the file on which it starts."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def text(self) -> str:
        return " ".join(self.filled)

    @property
    def extent(self) -> int:
        """The number of cells up to the last that holds something."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1].strip()), 0)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    has_header: bool
    first_data_line: int
    # Titles and units, which are neither header nor data.
    passed_over: list[Line]


def is_figure(cell: str) -> bool:
    """Roughly, a number, date or time. Good enough to tell a row of data from a row of names."""
    return _FIGURE.fullmatch(cell.strip()) is not None


def _is_gap(cell: str) -> bool:
    return cell.strip().lower() in AMONG_NUMBERS


class _Head:
    """The first rows that hold anything, judged against the later ones among them, which are surely data."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        body = lines[len(lines) // 2 :]
        self.field_count = Counter(len(line.cells) for line in body).most_common(1)[0][0]
        self.body = [line for line in body if len(line.cells) == self.field_count]
        columns = list(zip(*(line.cells for line in self.body), strict=True))
        self.used = sum(any(map(str.strip, column)) for column in columns)
        self.figures = [
            position
            for position, column in enumerate(columns[:_COLUMNS_JUDGED])
            if (known := [cell for cell in column[:30] if not _is_gap(cell)])
            and sum(map(is_figure, known)) >= 0.8 * len(known)
        ]

    def figure_cells(self, line: Line) -> list[str]:
        """What a line holds in the columns where the data has figures."""
        cells = [line.cells[position].strip() for position in self.figures if position < len(line.cells)]
        return [cell for cell in cells if not _is_gap(cell)]

    def is_wordy(self, line: Line) -> bool:
        cells = self.figure_cells(line)
        return sum(map(is_figure, cells)) < len(cells) / 2

    def could_be_header(self, line: Line) -> bool:
        filled = line.filled
        is_detail = len(filled) <= 2 and (filled[0].endswith(":") or ": " in filled[0] or filled[0].startswith("# "))
        enough = len(filled) > self.used / 2 or (len(filled) == self.used - 1 and not line.cells[0].strip())
        return enough and not is_detail

    def header_position(self, known: Collection[str]) -> int:
        keys = set(map(name_key, known))
        hits = [len(keys.intersection(map(name_key, line.cells))) for line in self.lines[:50]] if keys else [0]
        if max(hits) > len(keys) / 2:
            return hits.index(max(hits))
        position = next((at for at, line in enumerate(self.lines) if self.could_be_header(line)), 0)
        for at in range(position + 1, min(position + 30, len(self.lines) - 1)):
            chosen, line = self.lines[position], self.lines[at]
            if (
                len(chosen.filled) < self.used
                or line.number > self.lines[at - 1].number + 1
                or not self.is_wordy(chosen)
            ):
                is_fuller = len(line.filled) >= max(len(chosen.filled), self.used)
                if is_fuller and self.is_wordy(line) and not any(map(is_figure, line.cells)):
                    position = at
            if len(line.filled) >= self.used and not self.is_wordy(line):
                break
        return position

    def reads_as_data(self, line: Line) -> bool:
        if not self.figures:
            later = [other.cells for other in self.lines if other.number > line.number]
            later = [cells for cells in later if len(cells) == len(line.cells) and cells[1:] != line.cells[1:]]
            recurring = sum(any(cells[at] == cell for cells in later) for at, cell in enumerate(line.cells))
            return recurring > len(line.cells) / 2
        cells = self.figure_cells(line)
        if not cells or not all(map(is_figure, cells)):
            return False
        # Columns named 0, 1, 2 or 2019, 2020, 2021.
        steps = {int(b) - int(a) for a, b in pairwise(cells)} if all(map(str.isdecimal, cells)) else set()
        return not (steps == {1} and (len(cells) > 2 or cells[0] == "0" or len(cells[0]) == 4))


def find_layout(head: Sequence[Line], header: bool | int | None, label: str, habits: Habits) -> Layout:
    lines = [line for line in head if any(map(str.strip, line.cells))]
    if not lines:
        raise DataError("The file is empty.", hint="It needs a header and rows of data.", where=label)
    if sum(cell.count("\0") for cell in lines[0].cells) > len(lines[0].text) / 3:
        hint = "If it is UTF-16 text without a byte-order mark, set data.encoding: utf-16-le."
        raise DataError("The first line is not readable text.", hint=hint, where=label)
    judged, known = _Head(lines), habits.names
    if not habits.has_header and not _lists_positions(lines[0].filled, known):
        header = False
    if header is False or header == 0:
        start = next((at for at, line in enumerate(lines) if len(line.cells) == judged.field_count), 0)
        width = max(line.extent for line in lines if len(line.cells) == judged.field_count)
        return Layout([str(position) for position in range(width)], False, lines[start].number, lines[:start])

    if header is None or header is True:
        position = judged.header_position(known)
    else:
        position = next((at for at, line in enumerate(lines) if line.number == header), -1)
        if position < 0:
            raise ConfigError(f"Line {header} of {label} holds no names.", hint="Count from 1.", key="data.header")
    chosen, passed_over, rest = lines[position], lines[:position], lines[position + 1 :]
    is_known = not set(map(name_key, known)).isdisjoint(map(name_key, chosen.filled))
    if header is None and rest and not is_known and judged.reads_as_data(chosen):
        raise DataError(
            f"This line reads like data, not like column names: {listed(chosen.filled, 4)}.",
            hint=f"If there is no header, set data.header: false and the columns are called 0, 1, 2 and so on. "
            f"If these are the names, set data.header: {chosen.number}.",
            where=f"{label}, line {chosen.number}",
        )
    if len(rest) > 2 and _is_units_row(rest[0], chosen, judged, label):
        passed_over.append(rest.pop(0))
    first_data_line = rest[0].number if rest else head[-1].number + 1
    return Layout(_names(chosen, rest, judged.field_count), True, first_data_line, passed_over)


def _lists_positions(cells: list[str], known: Sequence[str]) -> bool:
    """Whether a line reads 0, 1, 2 and so on, as a header does that was added to a file which had none."""
    return len(cells) >= max(3, len(known) - 1) and cells == [name for name in known if name in cells]


def _is_units_row(line: Line, header: Line, judged: _Head, label: str) -> bool:
    if len(line.filled) == len(header.filled) > 1 and not "".join(line.filled).strip("-=:"):
        return True
    cells = judged.figure_cells(line)
    if line.cells == header.cells or not cells or any(map(is_figure, cells)):
        return False
    if len(cells) == 1 and len(line.filled) > 1 and not cells[0].startswith(("(", "[")):
        return False  # More likely one stray word in a row of data, which is reported with its column.
    if all(_UNIT.fullmatch(cell) for cell in cells):
        return True
    raise DataError(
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
        if all(map(str.isdecimal, firsts)) and all(int(a) < int(b) for a, b in pairwise(firsts)):
            return ["", *header.cells]
    # Nameless columns at the end are padding, unless most rows use them.
    usual = sorted(extents)[len(extents) // 2] if extents else 0
    return header.cells[: max(header.extent, usual)]
