"""Splits delimited text into cells, and detects its delimiter and its way of quoting."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from mlrun.core.errors import ConfigError, DataError
from mlrun.data.io.comments import is_bare_mark
from mlrun.data.io.header import SAMPLE_COLUMNS, is_numberlike
from mlrun.data.io.source import Line

# As a delimiter, a space stands for any run of whitespace.
WHITESPACE = " "
# The delimiter of a file with a single column: a character that no text holds.
NO_DELIMITER = "\x1f"
DELIMITER_NAMES = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", WHITESPACE: "space"}

# Rewrites one line with standard CSV quoting.
QuoteRewriter = Callable[[str], str]

_WHITESPACE_CELL = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_DATE_AND_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d[\d:.Z+-]*( [AP]M)?")
# Numbers with spaces between them that cannot be thousands separators.
_SEVERAL_NUMBERS = re.compile(r"[-\d.,]+(?:\s{2,}[-\d]|(?:\s+[-\d.,]+)*\s+-?(?:\d{1,2}|\d{4,})(?:[.,\s]|$))")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,\d+(?:[eE][-+]?\d+)?%?")
# In prose, a space follows the mark.
_TIGHT_DELIMITER = re.compile(r"[,;|](?=\S)")
_QUOTED_LINE = re.compile(r'^"((?:[^"]|"")*)"([\r\n]*)$')
# In a quoted value, \" before more text. A value that merely ends in a backslash has a delimiter or a quote next.
_ESCAPED_QUOTE = re.compile(r'(?:^|[,;\t|])"[^"]*\\"[^",;\t|\r\n]')
# This share of a table's rows are of one width. The rest may be titles and footers.
_MIN_REGULAR_SHARE = 0.7
_MAX_NUMBERS_IN_HEADER = 0.25
_SAMPLE_ROWS = 10
_MAX_FIELD_SIZE = 2**31 - 1
_FIELD_SIZE_LOCK = threading.Lock()


def split_lines(text: Iterable[str], delimiter: str, label: str | None = None) -> Iterator[Line]:
    """Split lines into rows of cells. If `label` names the file, a quote that is never closed is an error."""
    if delimiter == WHITESPACE:
        for number, line in enumerate(text, 1):
            yield Line(number, _split_at_spaces(line))
        return

    row_lines: list[str] = []

    def record_lines() -> Iterator[str]:
        for line in text:
            row_lines.append(line)
            yield line

    reader = csv.reader(record_lines(), delimiter=delimiter, skipinitialspace=True)
    number = 1
    while (cells := _next_row(reader)) is not None:
        spans_lines = len(row_lines) > 1 or (cells and cells[-1].endswith(("\n", "\r")))
        if not spans_lines or label is None or _is_well_quoted(row_lines, delimiter):
            yield Line(number, cells)
        elif delimiter == "\t":
            # Tab-separated files are often written without any quoting, so this quote is part of the text.
            for offset, line in enumerate(row_lines):
                if line.strip():
                    yield Line(number + offset, line.rstrip("\r\n").split("\t"))
        else:
            raise DataError(
                "A quote opens here and is not closed, so the rows after it would be read as one value.",
                hint='Close or remove it. Inside a quoted value, write a quote twice: "".',
                where=f"{label}, line {number}",
            )
        number += len(row_lines)
        row_lines.clear()


def _split_at_spaces(line: str) -> list[str]:
    """The cells of a space-separated line, without a `# comment` that ends a row with numbers."""
    matches = _WHITESPACE_CELL.findall(line)
    cells = [quoted.replace('""', '"') or bare for quoted, bare in matches]
    if "#" in line and ("", "#") in matches[:-1]:
        values = cells[: matches.index(("", "#"))]
        if any(map(is_numberlike, values)):
            return values
    return cells


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """The next row of a `csv.reader`, however long its cells, or None at the end."""
    # The csv module refuses cells over 128 kB. The limit belongs to the whole process, so it is lifted for one row.
    with _FIELD_SIZE_LOCK:
        limit = csv.field_size_limit(_MAX_FIELD_SIZE)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(limit)


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        _next_row(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def check_delimiter(delimiter: str) -> str:
    """Return a delimiter that the user or the file named, or raise if it cannot be one."""
    if len(delimiter) != 1 or delimiter in '"\r\n':
        hint = "Give one character, or one of tab, semicolon, comma, pipe and space."
        raise ConfigError(f"'{delimiter}' cannot be a delimiter.", hint=hint, key="data.delimiter")
    return delimiter


class _Score(NamedTuple):
    """How much the lines look like a table under one delimiter. Scores compare field by field."""

    is_table: bool
    has_header: bool
    numberlike_cells: int
    is_not_whitespace: bool
    regular_rows: int
    # How many lines above the table it leaves unexplained, negated.
    earliness: int
    # How many cells look like several cells, negated.
    purity: int


def detect_delimiter(sample: list[str], expected: str = "", declared: str = "") -> str:
    """The delimiter under which the lines look most like a table: rows of one width, a header, and many numbers.

    `expected` is the training file's delimiter, which is tried besides the usual ones. `declared` is the one that
    the file's extension names, which is believed unless it makes no table.
    """
    text = "".join(sample)
    candidates = [delimiter for delimiter in (*DELIMITER_NAMES, *expected) if delimiter in text]
    scores = {delimiter: score for delimiter in candidates if (score := _score(sample, delimiter))}
    if not scores:
        return NO_DELIMITER
    if declared in scores and scores[declared].is_table:
        return declared
    first, *others = (line.strip() for line in sample if line.strip())
    has_one_name = not any(delimiter in first for delimiter in scores)
    if has_one_name and others and (declared or all(map(_is_one_value, others))):
        return NO_DELIMITER
    if WHITESPACE in scores:
        if all("\t# " in line and "#" not in _split_at_spaces(line) for line in (first, *others[:1])):
            # What follows the last tab is a comment, not a column.
            return WHITESPACE
        if any(_splits_cleanly(sample, delimiter) for delimiter in scores if delimiter != WHITESPACE):
            # Spaces inside values, as between a date and its time, would otherwise count as more numbers.
            del scores[WHITESPACE]
        elif all(_DECIMAL_COMMA.fullmatch(word) for word in text.split() if "," in word):
            # And so would the halves of `1,5 2,25`.
            scores.pop(",", None)
    return _best_delimiter(scores)


def ends_in_spaced_table(texts: list[str]) -> bool:
    """Whether the values of a single column are really rows: aligned with spaces, or of one width below prose."""
    last = texts[-_SAMPLE_ROWS:]
    if sum("  " in text for text in last) > max(1, _MIN_REGULAR_SHARE * len(last)):
        return True
    last_widths = {len(text.split()) for text in last}
    has_prose = any(len(text.split()) not in {1, *last_widths} for text in texts)
    return has_prose and len(last_widths) == 1 and detect_delimiter(last) == WHITESPACE


def _best_delimiter(scores: dict[str, _Score]) -> str:
    """Of the best score's table and those that reach as far up, the one whose cells are most like values."""
    best = max(scores, key=lambda delimiter: scores[delimiter])
    # Names may be years, or absent, so a likelier header counts only against a table that starts below it.
    rivals = [
        delimiter
        for delimiter, score in scores.items()
        if score.is_table and score.is_not_whitespace and score.earliness >= scores[best].earliness
    ]
    # Values often hold commas, and hardly ever tabs.
    if "\t" in rivals and (best != WHITESPACE or scores["\t"].numberlike_cells >= scores[best].numberlike_cells):
        return "\t"
    if best == WHITESPACE and not any(scores[rival].purity > scores[best].purity for rival in rivals):
        return best
    return max([best, *rivals], key=lambda delimiter: (scores[delimiter].purity, scores[delimiter].numberlike_cells))


def _score(sample: list[str], delimiter: str) -> _Score | None:
    """None if the delimiter makes no table of the lines."""
    rows = _filled_rows(sample, delimiter)
    if not rows:
        return None
    width = _usual_width(rows)
    if width == 1:
        # Titles and footers can outnumber a few rows of data.
        width = max(map(len, rows))
        is_short_file = len(rows) <= 2 * _SAMPLE_ROWS
        if width == 1 or not is_short_file or sum(len(row) == width for row in rows) < 2:
            return None
    regular = [row for row in rows if len(row) == width]
    # A title may be as wide by chance, so the table starts with two such rows together.
    starts = (position for position, pair in enumerate(pairwise(rows)) if len(pair[0]) == len(pair[1]) == width)
    start = next(starts, rows.index(regular[0]))
    has_short_header = start > 0 and len(rows[start - 1]) == width - 1 > 1
    is_regular = len(regular) + has_short_header >= _MIN_REGULAR_SHARE * len(rows)
    numberlike = sum(map(is_numberlike, _last_cells(regular)))
    if delimiter == WHITESPACE and not (is_regular and numberlike):
        return None
    has_header = any(_could_be_header(row, width) for row in rows[: start + 1])
    is_table = is_regular or numberlike > 0
    mixed = sum(map(_is_mixed, _last_cells(regular)))
    return _Score(is_table, has_header, numberlike, delimiter != WHITESPACE, len(regular), -start, -mixed)


def _is_mixed(cell: str) -> bool:
    """Whether delimiters join unlike things in a cell, as in `red,1` or `1;2|3`. In `1;2;3` they make a list."""
    kinds = set(map(is_numberlike, _TIGHT_DELIMITER.split(cell, SAMPLE_COLUMNS)))
    return len(kinds) > 1 or len(set(_TIGHT_DELIMITER.findall(cell))) > 1


def _splits_cleanly(sample: list[str], delimiter: str) -> bool:
    """Whether the rows are as wide as a row of names, or hold dates with times, and no cell is a row itself."""
    rows = _filled_rows(sample, delimiter)
    width = _usual_width(rows)
    regular = [row for row in rows if len(row) == width]
    cells = _last_cells(regular)
    if width == 1 or len(regular) < _MIN_REGULAR_SHARE * len(rows) or any(map(_SEVERAL_NUMBERS.match, cells)):
        return False
    first_words = " ".join(regular[0][:SAMPLE_COLUMNS]).split()
    has_names = not any(is_numberlike(word.strip('"')) for word in first_words)
    return has_names or any(map(_DATE_AND_TIME.fullmatch, cells))


def _is_one_value(line: str) -> bool:
    return (is_numberlike(line) and " " not in line) or _DATE_AND_TIME.fullmatch(line) is not None


def _filled_rows(sample: list[str], delimiter: str) -> list[list[str]]:
    rows = [line.cells for line in split_lines(sample, delimiter) if any(map(str.strip, line.cells))]
    return [row for row in rows if not is_bare_mark(row[0])] if delimiter == WHITESPACE else rows


def _usual_width(rows: list[list[str]]) -> int:
    # Of equally common widths, the last row's is taken, since titles come first.
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _last_cells(rows: list[list[str]]) -> list[str]:
    return [cell.strip() for row in rows[-_SAMPLE_ROWS:] for cell in row[:SAMPLE_COLUMNS]]


def _could_be_header(row: list[str], width: int) -> bool:
    # Rows that end in a delimiter, or begin with R's row names, are one cell wider than their header.
    if len(row) == 1 or len(row) not in (width, width - 1):
        return False
    cells = row[:SAMPLE_COLUMNS]
    return sum(map(is_numberlike, cells)) <= _MAX_NUMBERS_IN_HEADER * len(cells)


def double_quote_rewriter(sample: list[str]) -> QuoteRewriter | None:
    """A rewriter if the lines are each quoted whole, or escape quotes with a backslash. Otherwise None."""
    lines = [line for line in sample if line.strip()]
    if len(lines) > 1 and all(map(_QUOTED_LINE.fullmatch, lines)) and any(mark in lines[0] for mark in ",;\t|"):
        # A spreadsheet that opened the file as one column has saved each line as one value.
        return partial(_QUOTED_LINE.sub, lambda match: match[1].replace('""', '"') + match[2])
    if any(map(_ESCAPED_QUOTE.search, lines)):
        return partial(re.sub, r'\\(["\\])', lambda match: '""' if match[1] == '"' else "\\")
    return None


def single_quote_rewriter(sample: list[str], delimiter: str) -> QuoteRewriter | None:
    """A rewriter if most cells that open with a single quote close with one, as '90s and '007 do not."""
    if not any("'" in line for line in sample):
        return None
    separator = r"\s" if delimiter == WHITESPACE else re.escape(delimiter)
    cell_start = rf"(?<![^{separator}]) *"
    cell_end = rf"(?= *(?:[{separator}\r\n]|$))"
    # A cell in double quotes is matched only so that the single quotes inside it are left alone.
    in_double = r'"(?:[^"]|"")*+"|(?P<spans_lines>")'
    in_single = rf"'(?P<text>(?:\\'|''|[^'])*)'{cell_end}|(?P<unclosed>')"
    quoted_cell = re.compile(f"{cell_start}(?:{in_double}|{in_single})")
    counts = Counter(match.lastgroup for line in sample for match in quoted_cell.finditer(line))
    if counts["text"] > counts["unclosed"] and not counts["spans_lines"]:
        return partial(quoted_cell.sub, _to_double_quotes)
    return None


def _to_double_quotes(match: re.Match[str]) -> str:
    if match["text"] is None:
        return match[0]
    text = re.sub(r"[\\']'", "'", match["text"]).replace('"', '""')
    return f'"{text}"'
