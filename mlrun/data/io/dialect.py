"""Splits lines into cells, and works out which delimiter does it."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mlrun.core.errors import ConfigError, DataError
from mlrun.data.io.head import COLUMNS_JUDGED, Line, is_figure

SPACES = " "
# Stands for "no delimiter" in a file with a single column.
NONE = "\x1f"
DELIMITER_NAMES = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", SPACES: "space"}
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_DATE_AND_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d[\d:.Z+-]*( [AP]M)?")
# Numbers with spaces between them that cannot be thousands marks.
_RUN_OF_NUMBERS = re.compile(r"[-\d.,]+(?:\s{2,}[-\d]|(?:\s+[-\d.,]+)*\s+-?(?:\d{1,2}|\d{4,})(?:[.,\s]|$))")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,\d+(?:[eE][-+]?\d+)?%?")
# The rest may be titles and footers.
_EVEN_SHARE = 0.7
_ROWS_JUDGED = 10

# The csv module refuses cells over 128 kB by default, and has no setting for one reader alone.
csv.field_size_limit(min(sys.maxsize, 2**31 - 1))


def checked_delimiter(delimiter: str) -> str:
    if len(delimiter) != 1 or delimiter in '"\r\n':
        hint = "Give one character, or one of tab, semicolon, comma, pipe and space."
        raise ConfigError(f"'{delimiter}' cannot be a delimiter.", hint=hint, key="data.delimiter")
    return delimiter


def split_lines(text: Iterable[str], delimiter: str, label: str | None = None) -> Iterator[Line]:
    """With a `label` to blame, a quote that swallows the lines after it is an error."""
    if delimiter == SPACES:
        for number, line in enumerate(text, 1):
            yield Line(number, [quoted.replace('""', '"') or bare for quoted, bare in _SPACED_CELL.findall(line)])
        return

    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in text:
            taken.append(line)
            yield line

    number = 1
    for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True):
        is_open = len(taken) > 1 or (cells and cells[-1].endswith(("\n", "\r")))
        if not is_open or label is None or _is_well_quoted(taken, delimiter):
            yield Line(number, cells)
        elif delimiter == "\t":
            # Tab-separated files are often written without any quoting, so this quote is part of the text.
            yield from (
                Line(at, line.rstrip("\r\n").split("\t")) for at, line in enumerate(taken, number) if line.strip()
            )
        else:
            raise DataError(
                "A quote opens here and is not closed, so the rows after it would be read as one value.",
                hint='Close or remove it. Inside a quoted value, write a quote twice: "".',
                where=f"{label}, line {number}",
            )
        number += len(taken)
        taken.clear()


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


class _Fit(NamedTuple):
    """How much the lines look like a table under one delimiter. The fields are in order of weight."""

    is_table: bool
    has_header: bool
    figures: int
    is_not_spaces: bool
    even_rows: int


def find_delimiter(head: list[str], expected: str = "") -> str:
    """The delimiter under which the lines look most like a table: even rows, a header as wide, and many figures."""
    sample = "".join(head)
    marks = [mark for mark in (*DELIMITER_NAMES, *expected) if mark in sample]
    fits = {mark: fit for mark in marks if (fit := _fit(head, mark))}
    lines = [line.strip() for line in head if line.strip()]
    is_one_column_of_figures = len(lines) > 1 and all(map(_is_one_figure, lines[1:]))
    if not fits or (is_one_column_of_figures and not any(mark in lines[0] for mark in fits)):
        return NONE
    if SPACES in fits and any(mark != SPACES and _splits_cleanly(head, mark) for mark in fits):
        # Spaces inside values, as between a date and its time, would otherwise count as more figures.
        del fits[SPACES]
    if SPACES in fits and all(_DECIMAL_COMMA.fullmatch(word) for word in sample.split() if "," in word):
        # And so would the halves of `1,5 2,25`.
        fits.pop(",", None)
    return max(fits, key=lambda mark: fits[mark])


def _is_one_figure(line: str) -> bool:
    return (is_figure(line) and " " not in line) or _DATE_AND_TIME.fullmatch(line) is not None


def _rows_and_usual_width(head: list[str], delimiter: str) -> tuple[list[list[str]], int]:
    rows = [line.cells for line in split_lines(head, delimiter) if any(map(str.strip, line.cells))]
    # Of equally common widths, the last row's is taken, since titles come first.
    return rows, Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _last_cells(rows: list[list[str]]) -> list[str]:
    return [cell.strip() for row in rows[-_ROWS_JUDGED:] for cell in row[:COLUMNS_JUDGED]]


def _splits_cleanly(head: list[str], delimiter: str) -> bool:
    """Whether the last rows are as wide as a row of names, or hold dates with times, and no cell is a row itself."""
    rows, width = _rows_and_usual_width(head, delimiter)
    even = [row for row in rows if len(row) == width]
    cells = _last_cells(even)
    if width == 1 or len(even) < _EVEN_SHARE * len(rows) or any(map(_RUN_OF_NUMBERS.match, cells)):
        return False
    first_words = " ".join(even[0][:COLUMNS_JUDGED]).split()
    has_names = not any(is_figure(word.strip('"')) for word in first_words)
    return has_names or any(map(_DATE_AND_TIME.fullmatch, cells))


def _fit(head: list[str], delimiter: str) -> _Fit | None:
    rows, width = _rows_and_usual_width(head, delimiter)
    if not rows:
        return None
    if width == 1:
        # Titles and footers can outnumber a few rows of data.
        width = max(map(len, rows))
        if width == 1 or len(rows) > 2 * _ROWS_JUDGED or sum(len(row) == width for row in rows) < 2:
            return None
    even = [row for row in rows if len(row) == width]
    is_even = len(even) >= _EVEN_SHARE * len(rows)
    figures = sum(map(is_figure, _last_cells(even)))
    if delimiter == SPACES and not (is_even and figures):
        return None
    # Rows that end in a delimiter, or begin with R's row numbers, are one cell wider than their header.
    opening = [row for row in rows[: rows.index(even[0]) + 1] if len(row) > 1 and len(row) in (width, width - 1)]
    has_header = any(_are_mostly_words(row[:COLUMNS_JUDGED]) for row in opening)
    return _Fit(is_even or figures > 0, has_header, figures, delimiter != SPACES, len(even))


def _are_mostly_words(cells: list[str]) -> bool:
    return sum(map(is_figure, cells)) <= len(cells) / 4
