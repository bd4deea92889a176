"""Finds the header of a text file or sheet, and the line on which its data begins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_high

from mlrun.config.data_settings import Data
from mlrun.core.errors import ConfigError, DataError, ReadingError
from mlrun.core.wording import listed
from mlrun.data.io.comments import is_bare_mark, is_marked, is_phrase, is_prose, without_mark
from mlrun.data.io.source import FileDialect, Line
from mlrun.data.names import UNNAMED_FIRST_COLUMN, name_key
from mlrun.data.types.missing import NUMERIC_NA_VALUES

SAMPLE_LINES = 200
# Columns past these add nothing to what the first ones say about the layout.
SAMPLE_COLUMNS = 60
# The training file's names are looked for in this many lines of a later file.
KNOWN_HEADER_LINES = 50
# A better header is looked for this far below the first line that could be one.
_LOOKAHEAD_LINES = 30
# A column is numeric if this share of its first cells are number-like.
_MIN_NUMERIC_SHARE = 0.8
_CELLS_PER_COLUMN = 30
_YEAR_DIGITS = 4

_NUMBERLIKE = re.compile(r"'?[-+−(]*[$€£¥₹]? ?[-(]?[.,]?\d[\d.,'’ \xa0\u202f:/TZ+-]*(?:[eE][-+]?\d+)? ?[%$€£)]*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|\S{0,8}[/°%^²³$€£]\S{0,8}|[kmcµunh]?(m[23]?|g|l|s|w|wh|v|a|pa|hz|j|n|t|b|bar|mol|cal)"
    r"|(unit|year|yr|month|week|day|hour|hr|min|sec|count|point|lb|deg|degree|gram)s?"
    r"|ft|in|oz|h|d|c|f|k|pcs|ppm|ppb|rpm|mph|mpg|bpm|hp|mmhg|percent|usd|eur|gbp|chf"
    # The widths and types under the header of a USGS table.
    r"|\d{1,3}[sdn]",
    re.IGNORECASE,
)
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    """A table's column names, and where its data begins."""

    names: list[str]
    has_header: bool
    first_data_line: int
    # Comments, titles and units, which are neither header nor data.
    skipped: list[Line]
    # Whether the header is one name short, and the first cell of each row is taken for its name.
    has_row_names: bool = False
    # The line of the comment that was taken as the header, if one was.
    header_comment: int | None = None


def is_numberlike(cell: str) -> bool:
    """Whether a cell is roughly a number, date or time. Good enough to tell a row of data from a row of names."""
    return _NUMBERLIKE.fullmatch(cell.strip()) is not None


def find_layout(first_lines: Sequence[Line], settings: Data, label: str, dialect: FileDialect) -> Layout:
    """Find the layout from a file's first lines, `data.header` and the training file's dialect."""
    lines = [line for line in first_lines if any(map(str.strip, line.cells))]
    _check_is_text(lines, label)
    comments = _opening_comments(lines, settings.missing)
    sample = _Sample(lines[len(comments) :], settings.missing)
    header = settings.header
    if not dialect.has_header and not _lists_positions(sample.lines[0].filled, dialect.names):
        header = False
    if header is False or header == 0:
        return _headerless_layout(sample, comments, first_lines, len(dialect.names))

    known_names = dialect.names or [name for name in (settings.target, *(settings.features or ())) if name]
    unmarked = [without_mark(line, sample.field_count, known_names) for line in comments]
    if header is None or header is True:
        header_line = sample.find_commented_header(unmarked, known_names, label) or sample.find_header(dialect.names)
    elif given := next((line for line in unmarked + sample.lines if line.number == header), None):
        header_line = given
    else:
        raise ConfigError(f"Line {header} of {label} holds no names.", hint="Count from 1.", key="data.header")
    rows = [line for line in sample.lines if line.number > header_line.number]
    skipped = [line for line in lines[: len(lines) - len(rows)] if line.number != header_line.number]

    if header is None and rows and not _count_known(header_line, dialect.names) and sample.looks_like_data(header_line):
        raise ReadingError(
            f"This line reads like data, not like column names: {listed(header_line.filled, 4)}.",
            hint=f"If there is no header, set data.header: false and the columns are called 0, 1, 2 and so on. "
            f"If these are the names, set data.header: {header_line.number}.",
            where=f"{label}, line {header_line.number}",
        )
    if len(rows) > 2 and _is_units_row(rows[0], header_line, sample, label):
        skipped.append(rows.pop(0))
    names = _column_names(header_line, rows, sample.field_count, dialect.names)
    has_row_names = len(names) > len(header_line.cells)
    header_comment = None if header_line in lines else header_line.number
    return Layout(
        names, True, _line_after([header_line, *skipped], first_lines), skipped, has_row_names, header_comment
    )


def table_start_hint(lines: list[Line], missing: Collection[str]) -> str:
    """Advice for a table below other text: the keys that make reading begin with it."""
    return _Sample(lines, missing).start_hint()


class _Sample:
    """The first lines that are not blank. Their second half is surely data, and the first is compared with it."""

    def __init__(self, lines: list[Line], missing: Collection[str]) -> None:
        self.lines = lines
        self._na_values = NUMERIC_NA_VALUES.union(map(str.lower, missing))
        second_half = lines[len(lines) // 2 :]
        self.field_count = Counter(len(line.cells) for line in second_half).most_common(1)[0][0]
        rows = [line.cells for line in second_half if len(line.cells) == self.field_count]
        columns = list(zip(*rows, strict=True))
        self._used_columns = sum(any(map(str.strip, column)) for column in columns)
        self._numeric_positions = [
            position for position, column in enumerate(columns[:SAMPLE_COLUMNS]) if self._is_numeric(column)
        ]

    def find_header(self, known_names: Collection[str]) -> Line:
        """The line with most of `known_names`, or else the likeliest header."""
        if keys := set(map(name_key, known_names)):
            hits = [len(keys.intersection(map(name_key, line.cells))) for line in self.lines[:KNOWN_HEADER_LINES]]
            if max(hits) > len(keys) / 2:
                return self.lines[hits.index(max(hits))]
        best = next((position for position, line in enumerate(self.lines) if self._could_be_header(line)), 0)
        end = min(best + _LOOKAHEAD_LINES, len(self.lines) - 1)
        for position in range(best + 1, end):
            if self._is_better_header(position, self.lines[best]):
                best = position
            line = self.lines[position]
            if self._is_full(line) and not self._has_text_over_numbers(line):
                break  # The data has begun.
        return self.lines[best]

    def find_commented_header(self, comments: list[Line], known_names: Collection[str], label: str) -> Line | None:
        """The comment that names the columns, if the lines below do not. `comments` are without their marks."""
        worded = [line for line in comments if any(map(str.isalnum, line.text))]
        fitting = [line for line in worded if self._fits(line) and self._could_be_header(line)]
        if not fitting:
            return None
        words = [name for name in known_names if not is_numberlike(name)]
        hits = max(_count_known(line, words) for line in fitting)
        best = [line for line in fitting if _count_known(line, words) == hits]
        hits_below = max(_count_known(line, words) for line in self.lines[:KNOWN_HEADER_LINES])
        if hits > hits_below:
            return _only_header(best, label)
        # With no name to go by, the header must be the last comment, or the one before a line of units.
        last = worded[-1]
        if last is not fitting[-1] or _count_known(last, words) < hits_below or self.looks_like_data(last):
            return None
        # Without numbers, data looks like names. Then a comment is the header unless it opens with a phrase.
        opens_with_name = is_marked(last.filled[0]) or len(last.filled[0].split()) == 1
        first = self.lines[0]
        if not (self.looks_like_data(first) or (opens_with_name and not self.cells_in_numeric_columns(first))):
            return None
        # Words such as year and month are names as often as they are units.
        units = [cell for cell in last.filled if _UNIT.fullmatch(cell)]
        is_units = len(units) >= len(last.filled) / 2 and not all(map(str.isalnum, units))
        if is_units and len(worded) > 1 and worded[-2:] == fitting[-2:]:
            fitting.pop()
        return _only_header(fitting, label)

    def start_hint(self) -> str:
        """The keys that make reading begin at the first two rows of data."""
        is_row = [len(line.cells) == self.field_count and self.looks_like_data(line) for line in self.lines]
        start = next((position for position, pair in enumerate(pairwise(is_row)) if all(pair)), 0)
        if start == 0:
            return "If there is text above the table, set data.header to the line of its names."
        as_wide = [line.number for line in self.lines[:start] if len(line.cells) == self.field_count]
        begins = f"The rows seem to begin at line {self.lines[start].number}."
        if self.lines[start - 1].number in as_wide:
            return f"{begins} If the line above holds the names, set data.header: {as_wide[-1]}."
        skip = f" and data.skip_lines: {as_wide}" if as_wide else ""
        return f"{begins} The line above does not name each column, so set data.header: false{skip}."

    def is_marked_row(self, line: Line) -> bool:
        """Whether a line that begins with `#` is a row of the table, whose first value begins so."""
        if len(line.cells) != self.field_count or is_bare_mark(line.cells[0]):
            return False
        if not self.cells_in_numeric_columns(line):
            return not is_prose(line.cells[0]) and (len(line.filled) > 1 or self.field_count == 1)
        return self.looks_like_data(line) and not self._has_text_over_numbers(self.lines[0])

    def looks_like_data(self, line: Line) -> bool:
        """Whether a line has numbers where the data does or, in a table without numbers, values that recur."""
        if self._numeric_positions:
            cells = self.cells_in_numeric_columns(line)
            return bool(cells) and all(map(is_numberlike, cells)) and not _are_numbered_names(cells)
        below = [other.cells for other in self.lines if other.number > line.number]
        # A repeated header does not make its names values.
        below = [cells for cells in below if len(cells) == len(line.cells) and cells[1:] != line.cells[1:]]
        recurring = sum(any(cells[position] == cell for cells in below) for position, cell in enumerate(line.cells))
        return recurring > len(line.cells) / 2

    def cells_in_numeric_columns(self, line: Line) -> list[str]:
        """What a line holds in the columns where the data has numbers, without missing values."""
        cells = [line.cells[position] for position in self._numeric_positions if position < len(line.cells)]
        return self._drop_missing(cells)

    def _drop_missing(self, cells: Sequence[str]) -> list[str]:
        return [cell for cell in map(str.strip, cells) if cell.lower() not in self._na_values]

    def _is_numeric(self, column: Sequence[str]) -> bool:
        cells = self._drop_missing(column[:_CELLS_PER_COLUMN])
        return bool(cells) and sum(map(is_numberlike, cells)) >= _MIN_NUMERIC_SHARE * len(cells)

    def _fits(self, line: Line) -> bool:
        return len(line.cells) >= self._used_columns and line.width <= self.field_count

    def _is_full(self, line: Line) -> bool:
        return len(line.filled) >= self._used_columns

    def _has_text_over_numbers(self, line: Line) -> bool:
        cells = self.cells_in_numeric_columns(line)
        return sum(map(is_numberlike, cells)) < len(cells) / 2

    def _could_be_header(self, line: Line) -> bool:
        filled = line.filled
        # Export details, such as `Created:,2024-01-05` or `Author: Ann`.
        has_label = filled[0].endswith(":") or (": " in filled[0] and not self._is_full(line))
        if has_label and len(filled) <= 2:
            return False
        lacks_only_index_name = len(filled) == self._used_columns - 1 and not line.cells[0].strip()
        return len(filled) > self._used_columns / 2 or lacks_only_index_name

    def _is_better_header(self, position: int, best: Line) -> bool:
        """Whether a later line is the header, and `best` only export details or headings over the names."""
        line = self.lines[position]
        # A title with commas in it may have more cells than the table.
        has_fewer_names = len(line.filled) < min(len(best.filled), self.field_count)
        if not self._is_full(line) or has_fewer_names or any(map(is_numberlike, line.cells)):
            return False
        follows_blank_line = line.number > self.lines[position - 1].number + 1
        if not self._numeric_positions:
            # In a table without numbers, only a blank line sets the header apart from what is above it.
            return follows_blank_line and not self._is_full(best)
        best_is_weak = follows_blank_line or not self._is_full(best) or not self._has_text_over_numbers(best)
        return best_is_weak and self._has_text_over_numbers(line)


def _check_is_text(lines: list[Line], label: str) -> None:
    if not lines:
        raise DataError("The file is empty.", hint="It needs a header and rows of data.", where=label)
    first = lines[0].text
    # Read in a one-byte encoding, every other character of UTF-16 is a zero.
    if first.count("\0") > len(first) / 3:
        hint = "If it is UTF-16 text without a byte-order mark, set data.encoding: utf-16-le."
        raise ReadingError("The first line is not readable text.", hint=hint, where=label)


def _opening_comments(lines: list[Line], missing: Collection[str]) -> list[Line]:
    """The first lines that begin with `#`, up to any that is a row of data. At least one line is left."""
    marked = list(takewhile(lambda line: is_marked(line.filled[0]), lines))
    if not marked:
        return []
    table = _Sample(lines[len(marked) :] or lines[len(lines) // 2 :][-SAMPLE_LINES:], missing)
    return list(takewhile(lambda line: line is not lines[-1] and not table.is_marked_row(line), marked))


def _only_header(comments: list[Line], label: str) -> Line:
    """The last of the comments that could be the header. Raises unless it alone reads like names."""
    texts = {line.text for line in comments}
    if len(texts) > 1 and {text for text in texts if not is_phrase(text)} != {comments[-1].text}:
        numbers = ", ".join(str(line.number) for line in comments[-5:])
        raise ReadingError(
            f"Several comments could be the header: {listed([line.text for line in comments[-5:]], 5)}.",
            hint="Set data.header to the line that holds the names, or to false if none does.",
            where=f"{label}, lines {numbers}",
        )
    return comments[-1]


def _count_known(line: Line, known_names: Collection[str]) -> int:
    return len(set(map(name_key, known_names)).intersection(map(name_key, line.filled)))


def _headerless_layout(sample: _Sample, comments: list[Line], first_lines: Sequence[Line], known_width: int) -> Layout:
    rows = [line for line in sample.lines if len(line.cells) == sample.field_count]
    skipped = comments + [line for line in sample.lines if line.number < rows[0].number]
    width = max(line.width for line in rows)
    # In a later file, an empty last column is a missing value and not padding.
    width = max(width, min(sample.field_count, known_width))
    names = [str(position) for position in range(width)]
    return Layout(names, False, _line_after(skipped, first_lines), skipped)


def _line_after(above: list[Line], first_lines: Sequence[Line]) -> int:
    """The number of the next line that has cells, even if all are empty."""
    last = max((line.number for line in above), default=0)
    return next((line.number for line in first_lines if line.number > last), last + 1)


def _lists_positions(cells: list[str], known_names: Sequence[str]) -> bool:
    """Whether a line reads 0, 1, 2 and so on, as a header does that was added to a file which had none."""
    is_long_enough = len(cells) >= max(3, len(known_names) - 1)
    return is_long_enough and cells == [name for name in known_names if name in cells]


def _are_numbered_names(cells: list[str]) -> bool:
    """Whether these are names such as 0, 1, 2 or 2019, 2020. A short run of other numbers may well be data."""
    if not all(cell.isdecimal() and len(cell) <= _YEAR_DIGITS for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    min_length = 3 if cells[0] == "0" else 5
    if len(cells[0]) == _YEAR_DIGITS:
        return steps == {1} or (steps == {-1} and len(cells) > 2)
    return steps == {1} and len(cells) >= min_length


def _is_units_row(line: Line, header: Line, sample: _Sample, label: str) -> bool:
    """Whether the line under the header holds units or underlines it. Raises if it may be a second header."""
    spans_columns = len(line.filled) > 1 or len(line.cells) == 1 < len(header.cells)
    if spans_columns and not "".join(line.filled).strip("-=:_"):
        return True
    cells = sample.cells_in_numeric_columns(line)
    if line.cells == header.cells or not cells or any(map(is_numberlike, cells)):
        return False
    has_other_text = sum(cell != "-" for cell in line.filled) > 1
    is_lone = len(cells) == 1 and has_other_text and not cells[0].startswith(("(", "["))
    below = (other for other in sample.lines if other.number > line.number)
    if is_lone or any(cells[0] in sample.cells_in_numeric_columns(other) for other in below):
        return False  # More likely invalid values in a row of data, which are reported with their column.
    if all(map(_UNIT.fullmatch, cells)):
        return True
    hint = (
        f"If it holds units or a second header row, set data.skip_lines: [{line.number}]. "
        f"If it holds the names, set data.header: {line.number} and skip line {header.number}."
    )
    following = next(other for other in sample.lines if other.number > line.number)
    is_above_data = len(following.cells) == sample.field_count and sample.looks_like_data(following)
    raise ReadingError(
        f"The line under the header has words where the data has numbers: {listed(cells, 4)}.",
        hint=hint if is_above_data and header.width <= sample.field_count else sample.start_hint(),
        where=f"{label}, line {line.number}",
    )


def _column_names(header: Line, below: list[Line], field_count: int, known_names: Sequence[str]) -> list[str]:
    rows = [line for line in below if len(line.cells) == field_count]
    widths = [line.width for line in rows]
    # R writes no name over its row names. One or two long rows are more likely faulty, unless training had such.
    has_evidence = len(rows) > 2 or UNNAMED_FIRST_COLUMN in known_names
    is_one_short = len(header.cells) == field_count - 1 and field_count in widths
    if has_evidence and is_one_short and _begin_with_row_names(rows):
        return ["", *header.cells]
    # Unnamed columns at the end are padding, unless most rows use them.
    usual_width = median_high(widths) if widths else 0
    return header.cells[: max(header.width, usual_width)]


def _begin_with_row_names(rows: list[Line]) -> bool:
    """Whether the first cells all differ, and are neither measurements nor dates that a space parts from times."""
    names = {line.cells[0].strip() for line in rows}
    if len(names) < len(rows) or "" in names or any(map(_FRACTION.fullmatch, names)):
        return False
    first, second, *_ = rows[0].cells
    return not (is_numberlike(first) and not first.isdecimal() and ":" in second)
