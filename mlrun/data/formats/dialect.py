"""Splits lines into cells, and works out which delimiter does it."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from mlrun.core.errors import ConfigError, DataError
from mlrun.data.formats.head import Line, is_figure

SPACES = " "
# Stands for "no delimiter" in a file with a single column.
NONE = "\x1f"
DELIMITER_NAMES = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", SPACES: "space"}
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_WHOLLY_QUOTED = re.compile(r'^"((?:[^"]|"")*)"([\r\n]*)$')
# In a quoted value, \" before more text. A value that merely ends in a backslash has a delimiter or a quote next.
_ESCAPED_QUOTE = re.compile(r'(?:^|[,;\t|])"[^"]*\\"[^",;\t|\r\n]')
_DATE_AND_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d[\d:.Z+-]*( [AP]M)?")
# Numbers with spaces between them that cannot be thousands marks.
_RUN_OF_NUMBERS = re.compile(r"[-\d.,]+(?:\s{2,}[-\d]|(?:\s+[-\d.,]+)*\s+-?(?:\d{1,2}|\d{4,})(?:[.,\s]|$))")

# The csv module refuses cells over 128 kB by default, and has no setting for one reader alone.
csv.field_size_limit(min(sys.maxsize, 2**31 - 1))


def checked_delimiter(delimiter: str) -> str:
    if len(delimiter) != 1 or delimiter in '"\r\n':
        hint = "Give one character, or one of tab, semicolon, comma, pipe and space."
        raise ConfigError(f"'{delimiter}' cannot be a delimiter.", hint=hint, key="data.delimiter")
    return delimiter


def requoting(head: list[str]) -> Callable[[str], str] | None:
    """For a file whose quotes are not CSV's, a function that rewrites each line with CSV's."""
    lines = [line for line in head if line.strip()]
    if len(lines) > 1 and all(map(_WHOLLY_QUOTED.fullmatch, lines)) and any(mark in lines[0] for mark in ",;\t|"):
        # A spreadsheet that opened the file as one column has saved each line as one value.
        return lambda line: _WHOLLY_QUOTED.sub(lambda found: found[1].replace('""', '"') + found[2], line)
    if any(map(_ESCAPED_QUOTE.search, lines)):
        return lambda line: re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", line)
    return None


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
    return max(fits, key=lambda mark: fits[mark])


def _is_one_figure(line: str) -> bool:
    return (is_figure(line) and " " not in line) or _DATE_AND_TIME.fullmatch(line) is not None


def _splits_cleanly(head: list[str], delimiter: str) -> bool:
    """Whether the last rows are as wide as a row of names, or hold dates with times, and no cell is a row itself."""
    rows = [line.cells for line in split_lines(head, delimiter) if any(map(str.strip, line.cells))]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    even = [row for row in rows if len(row) == width]
    cells = [cell.strip() for row in even[-10:] for cell in row[:60]]
    if width == 1 or len(even) < 0.7 * len(rows) or any(_RUN_OF_NUMBERS.match(cell) for cell in cells):
        return False
    has_names = not any(is_figure(word.strip('"')) for cell in even[0][:60] for word in cell.split())
    return has_names or any(map(_DATE_AND_TIME.fullmatch, cells))


def _fit(head: list[str], delimiter: str) -> tuple[bool, bool, int, bool, int] | None:
    rows = [line.cells for line in split_lines(head, delimiter) if any(map(str.strip, line.cells))]
    if not rows:
        return None
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    if width == 1:
        # Titles and footers can outnumber a few rows of data.
        width = max(map(len, rows))
        if width == 1 or len(rows) > 20 or sum(len(row) == width for row in rows) < 2:
            return None
    even = [row for row in rows if len(row) == width]
    is_even = len(even) >= 0.7 * len(rows)
    figures = sum(is_figure(cell) for row in even[-10:] for cell in row[:60])
    # Rows that end in a delimiter, or begin with R's row numbers, are one cell wider than their header.
    named = [row for row in rows[: rows.index(even[0]) + 1] if len(row) > 1 and len(row) in (width, width - 1)]
    has_header = any(sum(map(is_figure, row[:60])) <= len(row[:60]) / 4 for row in named)
    if delimiter == SPACES and not (is_even and figures):
        return None
    return is_even or figures > 0, has_header, figures, delimiter != SPACES, len(even)
