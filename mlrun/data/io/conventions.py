"""Rewrites the numbers and dates of files that are read together, where the files write them in different ways.

Each file shows its own decimal mark and order of day and month. Together they would show neither.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import DataError
from mlrun.data.io.delimited import DelimitedSource
from mlrun.data.io.source import Source
from mlrun.data.io.text_table import TextTable
from mlrun.data.types.cells import as_strings, matches
from mlrun.data.types.missing import NUMERIC_NA_VALUES
from mlrun.data.types.numbers import DecimalMark, parse_numbers

# By a column's position in its file: what turns its text into the usual form.
Rewrites: TypeAlias = dict[int, Callable[[pa.Array], pa.Array]]

# A column with a greater share of words holds labels, in which 1,5 is to stay as it is.
_MOST_WORDS_AMONG_NUMBERS = 0.2
_MARK_IN_NUMBER = re.compile(r"\d[.,]\d")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_UNIT = r" ?\pL[\pL/²³]*$"
# A number with a decimal comma, perhaps with a sign, a currency or a unit. A code such as A1,2 is none.
_COMMA_NUMBER = r"^(?:[^\pL\d.,]*|[A-Z]{3} -?)(?:\d*|[1-9]\d{0,2}(?:[. '’\x{a0}\x{202f}]\d{3})+)(?:,\d+)?[^\d.,]*$"
_COMMA_EXPONENT = r"^[-+]?\d+,\d+[eE][-+]?\d+$"
_DATE = r"^\s*(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b"
# A spreadsheet saves a date that has lost its format as a count of days.
_DATE_KINDS = {"dates": re.compile(rf"{_DATE}|\d{{4}}-\d\d-\d\d"), "day numbers": re.compile(r"\d{5}([.,]\d+)?$")}
_DAY = r"(?:1[3-9]|2\d|3[01])"
# By how an ISO date is made from the groups of `_DATE`: the dates that show that order.
_SIGNS_OF_ORDER = {
    r"\3-\2-\1": rf"^\s*(?:{_DAY}[-/]\d\d?[-/]|\d\d?\.(?:0?\d|1[012])\.)\d{{4}}\b",
    r"\3-\1-\2": rf"^\s*\d\d?[-/.]{_DAY}[-/.]\d{{4}}\b",
}


def to_decimal_points(sources: Sequence[Source], missing: Collection[str]) -> list[Rewrites] | None:
    """For each source, the rewrites after which all have decimal points. None if their marks do not differ."""
    tables = [source for source in sources if isinstance(source, DelimitedSource)]
    are_alike = len(tables) == len(sources) and len({table.delimiter for table in tables}) == 1
    has_commas = any(_COMMA_IN_NUMBER.search(line.text) for table in tables for line in table.first_rows)
    if not tables or (are_alike and not has_commas):
        return None
    numeric = {table: _columns_that_may_be_numbers(table, missing) for table in tables}
    shown = {table: _decimal_marks(columns) for table, columns in numeric.items()}
    of_file = {table: _sole(set(marks.values())) for table, marks in shown.items()}
    if are_alike and len(set(of_file.values()) - {None}) <= 1:
        return None
    rewrites: dict[Source, Rewrites] = {source: {} for source in sources}
    for table, marks in shown.items():
        like_it = {mark for other, mark in of_file.items() if other.delimiter == table.delimiter}
        file_mark = of_file[table] or _sole(like_it) or _mark_by_delimiter(table, marks)
        for position in numeric[table]:
            if (marks.get(position) or file_mark) == ",":
                rewrites[table][position] = _with_decimal_point
    return list(rewrites.values())


def _columns_that_may_be_numbers(table: TextTable, missing: Collection[str]) -> dict[int, list[str]]:
    """The first cells of every column, except those of labels."""
    columns = {}
    for position, cells in _first_cells(table).items():
        words = [cell for cell in cells if cell[:1].isalpha() and not any(map(str.isdigit, cell))]
        labels = [word for word in words if word not in missing and word.lower() not in NUMERIC_NA_VALUES]
        if len(labels) <= _MOST_WORDS_AMONG_NUMBERS * len(cells):
            columns[position] = cells
    return columns


def _decimal_marks(columns: Mapping[int, list[str]]) -> dict[int, DecimalMark | None]:
    """The decimal mark that each column of numbers with marks shows in the first rows: None for 1,234."""
    marks = {}
    for position, cells in columns.items():
        if any(map(_MARK_IN_NUMBER.search, cells)):
            parsed = parse_numbers(pc.replace_substring_regex(pa.array(cells), _UNIT, ""))
            if parsed.evident_decimal or parsed.ambiguous.any():
                marks[position] = parsed.evident_decimal
    return marks


def _mark_by_delimiter(table: TextTable, marks: Mapping[int, DecimalMark | None]) -> DecimalMark:
    unsettled = [position for position, mark in marks.items() if mark is None]
    for position in unsettled:
        has_commas = any("," in cell for cell in _first_cells(table)[position])
        if table.delimiter == ";" or (has_commas and table.delimiter != ","):
            raise DataError(
                f"'{table.names[position]}' could have a decimal mark or a thousands mark. Nothing in this file "
                f"shows which, and the other files are written in other ways.",
                hint="Set data.decimal if all files have the same mark. Else write this file's numbers as 1234.5.",
                where=table.label,
            )
    return "."


def _with_decimal_point(cells: pa.Array) -> pa.Array:
    is_number = matches(cells, f"{_COMMA_NUMBER}|{_COMMA_EXPONENT}")
    rewritten = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    return pc.if_else(is_number, rewritten, cells)


def to_iso_dates(sources: Sequence[Source]) -> list[Rewrites]:
    """For each source, the rewrites to ISO dates, if some files put the day first and others the month."""
    dated = {source: _date_columns(source) for source in sources if isinstance(source, TextTable)}
    dated = {table: positions for table, positions in dated.items() if positions}
    orders = {table: _date_order(table, positions) for table, positions in dated.items()} if len(dated) > 1 else {}
    rewrites: dict[Source, Rewrites] = {source: {} for source in sources}
    if len(set(orders.values()) - {None}) > 1:
        for table, order in orders.items():
            if order is None:
                raise DataError(
                    f"'{table.names[dated[table][0]]}' could have the day or the month first. Nothing in this file "
                    f"shows which, and the other files differ in that.",
                    hint="Write this file's dates as 2020-12-31.",
                    where=table.label,
                )
            rewrite = partial(pc.replace_substring_regex, pattern=_DATE, replacement=order)
            rewrites[table] = dict.fromkeys(dated[table], rewrite)
    return list(rewrites.values())


def first_date_kinds(source: Source) -> dict[int, str]:
    """By position, the columns whose first value is one of `_DATE_KINDS`, or whose type is for dates."""
    if not isinstance(source, TextTable):
        types = source.cell_types()
        return {position: "dates" for position, dtype in enumerate(types) if pa.types.is_temporal(dtype)}
    first_values = {position: next(filter(None, cells), "") for position, cells in _first_cells(source).items()}
    return {at: kind for at, value in first_values.items() for kind, form in _DATE_KINDS.items() if form.match(value)}


def _date_columns(table: TextTable) -> list[int]:
    date = re.compile(_DATE)
    return [position for position, cells in _first_cells(table).items() if any(map(date.match, cells))]


def _date_order(table: TextTable, positions: Sequence[int]) -> str | None:
    """A key of `_SIGNS_OF_ORDER`. The file is read only as far as the first batch that shows it."""
    for batch in table.batches():
        dates = pa.concat_arrays([as_strings(batch[position]) for position in positions])
        counts = {order: matches(dates, sign).sum() for order, sign in _SIGNS_OF_ORDER.items()}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return None


def _first_cells(table: TextTable) -> dict[int, list[str]]:
    rows = [line.cells for line in table.first_rows if len(line.cells) >= len(table.names)]
    return {position: [row[position].strip() for row in rows] for position in range(len(table.names))}


def _sole(marks: set[DecimalMark | None]) -> DecimalMark | None:
    shown = marks - {None}
    return shown.pop() if len(shown) == 1 else None
