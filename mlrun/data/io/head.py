"""The first rows of a text file or sheet, and which of them read like names or like data."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from mlrun.data.names import name_key
from mlrun.data.types.missing import AMONG_NUMBERS

HEAD_ROWS = 200
# Columns past these add nothing to what the first ones say about the layout.
COLUMNS_JUDGED = 60
_FIGURE = re.compile(r"'?[-+−(]*[$€£¥₹]? ?[-(]?[.,]?\d[\d.,'’ \xa0\u202f:/TZ+-]*(?:[eE][-+]?\d+)? ?[%$€£)]*")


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


def is_figure(cell: str) -> bool:
    """Roughly, a number, date or time. Good enough to tell a row of data from a row of names."""
    return _FIGURE.fullmatch(cell.strip()) is not None


class Head:
    """The first rows that hold anything, judged against the later ones among them, which are surely data."""

    def __init__(self, lines: list[Line], missing: Collection[str]) -> None:
        self.lines = lines
        self._gaps = AMONG_NUMBERS.union(map(str.lower, missing))
        body = lines[len(lines) // 2 :]
        self.field_count = Counter(len(line.cells) for line in body).most_common(1)[0][0]
        body = [line for line in body if len(line.cells) == self.field_count]
        columns = list(zip(*(line.cells for line in body), strict=True))
        self.used = sum(any(map(str.strip, column)) for column in columns)
        self.figures = [
            position
            for position, column in enumerate(columns[:COLUMNS_JUDGED])
            if (known := [cell for cell in column[:30] if cell.strip().lower() not in self._gaps])
            and sum(map(is_figure, known)) >= 0.8 * len(known)
        ]

    def figure_cells(self, line: Line) -> list[str]:
        """What a line holds in the columns where the data has figures."""
        cells = [line.cells[position].strip() for position in self.figures if position < len(line.cells)]
        return [cell for cell in cells if cell.strip().lower() not in self._gaps]

    def is_wordy(self, line: Line) -> bool:
        cells = self.figure_cells(line)
        return sum(map(is_figure, cells)) < len(cells) / 2

    def could_be_header(self, line: Line) -> bool:
        filled = line.filled
        is_detail = len(filled) <= 2 and (filled[0].endswith(":") or (len(filled) < self.used and ": " in filled[0]))
        enough = len(filled) > self.used / 2 or (len(filled) == self.used - 1 and not line.cells[0].strip())
        return enough and not is_detail

    def header_position(self, known: Collection[str]) -> int:
        keys = set(map(name_key, known))
        hits = [len(keys.intersection(map(name_key, line.cells))) for line in self.lines[:50]] if keys else [0]
        if max(hits) > len(keys) / 2:
            return hits.index(max(hits))
        position = next((at for at, line in enumerate(self.lines) if self.could_be_header(line)), 0)
        for at in range(position + 1, min(position + 30, len(self.lines) - 1)):
            if self._displaces(at, self.lines[position]):
                position = at
            if len(self.lines[at].filled) >= self.used and not self.is_wordy(self.lines[at]):
                break
        return position

    def _displaces(self, position: int, chosen: Line) -> bool:
        """Whether a later line is the header, and the chosen one only export details or headings over the names."""
        line = self.lines[position]
        follows_gap = line.number > self.lines[position - 1].number + 1
        is_doubtful = follows_gap or len(chosen.filled) < self.used or not self.is_wordy(chosen)
        is_full = len(line.filled) >= max(len(chosen.filled), self.used)
        # In a table of words alone, only an empty line sets the header apart from what is above it.
        has_names = self.is_wordy(line) if self.figures else follows_gap and len(chosen.filled) < self.used
        return is_doubtful and is_full and has_names and not any(map(is_figure, line.cells))

    def reads_as_data(self, line: Line) -> bool:
        if not self.figures:
            later = [other.cells for other in self.lines if other.number > line.number]
            later = [cells for cells in later if len(cells) == len(line.cells) and cells[1:] != line.cells[1:]]
            recurring = sum(any(cells[at] == cell for cells in later) for at, cell in enumerate(line.cells))
            return recurring > len(line.cells) / 2
        cells = self.figure_cells(line)
        return bool(cells) and all(map(is_figure, cells)) and not _are_numbered_names(cells)


def _are_numbered_names(cells: list[str]) -> bool:
    """Columns named 0, 1, 2 or 2019, 2020. A short run of other numbers may well be data."""
    if not all(cell.isdecimal() and len(cell) <= 4 for cell in cells):
        return False
    is_run = {int(after) - int(before) for before, after in pairwise(cells)} == {1}
    return is_run and (len(cells[0]) == 4 or len(cells) > (2 if cells[0] == "0" else 4))
