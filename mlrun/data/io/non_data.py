"""Finds the rows of a batch that are not data: empty rows, repeated headers, and totals and footnotes at the end."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.io.comments import is_bare_mark, is_marked, is_prose
from mlrun.data.io.header import is_numberlike
from mlrun.data.io.source import Batch
from mlrun.data.types.cells import as_strings, is_among, select, string_bytes, string_offsets, to_mask
from mlrun.data.types.numbers import parse_numbers

MAX_FOOTER_ROWS = 20
# A footer's label is in one of the first columns.
_LABEL_COLUMNS = 3
_MIN_SENTENCE_WORDS = 3
# A total is checked against this much of the table above it.
_ROWS_COMPARED = 2000
_COLUMNS_COMPARED = 12
_MIN_TERMS = 3
_ROUNDING_TOLERANCE = 0.02
# In a long file only the last rows are at hand. A number this many times their largest is taken for the sum.
_LONG_SUM_FACTOR = 20

_SUM_LABEL = re.compile(r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt)( \(\w+\))?:?", re.IGNORECASE)
_MEAN_LABEL = re.compile(r"(average|avg|mean):?", re.IGNORECASE)
_FOOTNOTE_START = re.compile(
    r"[#*©(\x1a]|-{3}|={3}|`{3}|(sources?|notes?|end|generated|exported|printed|created|copyright|page|totals?)\b"
    r"|.*: |\d+ (rows?|records?)\b",
    re.IGNORECASE,
)


class Footer(NamedTuple):
    """A row at the end of a batch that is not data."""

    position: int
    text: str
    # False for a row called Total that nothing else shows to be one.
    is_certain: bool = True


def find_empty_rows(batch: Batch) -> Array:
    """A mask of the rows in which every cell is blank."""
    return _rows_where_all(batch, lambda _, cells: np.diff(string_offsets(cells)) == 0)


def find_repeated_headers(batch: Batch, names: Sequence[str]) -> Array:
    """A mask of the rows that repeat `names`, as in files that were concatenated."""

    def is_name(position: int, cells: pa.Array) -> Array:
        name = names[position].strip()
        if not name:
            return is_among(cells, ["", "\ufeff", '\ufeff""']) | to_mask(cells.is_null())
        if name.encode() not in string_bytes(cells).tobytes():
            return np.zeros(len(cells), bool)
        # Each of the files may have begun with a byte-order mark.
        return is_among(cells, [name, f"\ufeff{name}", f'\ufeff"{name}"'])

    return _rows_where_all(batch, is_name) if names else np.zeros(len(batch[0]), bool)


def _rows_where_all(batch: Batch, test: Callable[[int, pa.Array], Array]) -> Array:
    """A mask of the rows whose every cell passes the test, which gets a column's position and its trimmed text."""
    parsed = [cells for cells in batch if cells.type != pa.string()]
    # In a single column, an empty cell that was written out is a missing value.
    if len(batch) == 1 or any(not cells.null_count for cells in parsed):
        return np.zeros(len(batch[0]), bool)
    # A number rules its row out. One column nearly always rules out all rows, so the rest are not looked at.
    candidates = np.ones(len(batch[0]), bool)
    for cells in parsed:
        if candidates.any():
            candidates &= to_mask(cells.is_null())
    for position, cells in enumerate(batch):
        if not candidates.any():
            break
        passed = test(position, _trim(as_strings(select(cells, candidates))))
        if candidates.all():
            candidates[:] = passed
        else:
            candidates[candidates] = passed
    return candidates


def _trim(cells: pa.Array) -> pa.Array:
    has_spaces = string_bytes(cells).min(initial=255) <= ord(" ")
    return pc.ascii_trim_whitespace(cells) if has_spaces else cells


def is_comment(cells: Sequence[str], width: int) -> bool:
    """Whether a row that is not `width` cells wide is a comment, rather than faulty data that begins with `#`."""
    if len(cells) > width:
        return is_bare_mark(cells[0])
    return is_prose(cells[0]) or (is_marked(cells[0]) and not any(map(is_numberlike, cells)))


def is_spaced_comment(cells: Sequence[str], first_row: Sequence[str]) -> bool:
    """Whether a space-separated line is a comment, which its width cannot show: `#` where numbers should be."""
    if not is_marked(cells[0]) or is_numberlike(cells[0][1:]):
        return False
    if len(cells) == len(first_row) and not is_bare_mark(cells[0]):
        return False  # A value such as #N/A.
    compared = first_row if is_bare_mark(cells[0]) else first_row[:1]
    return any(is_numberlike(above) and not is_numberlike(cell) for above, cell in zip(compared, cells, strict=False))


def without_end_mark(cells: pa.Array) -> pa.Array:
    """A file's last column without the Ctrl-Z with which DOS programs end a file."""
    last = cells[-1].as_py() if cells.type == pa.string() else None
    if not last or not last[1:].endswith("\x1a"):
        return cells
    return pa.concat_arrays([cells[:-1], pa.array([last.rstrip("\x1a")])])


def is_footnote(cells: Sequence[str], *, is_set_apart: bool) -> bool:
    """Whether a row with too few cells is a footnote, rather than data that was cut short."""
    first = cells[0].strip()
    if _FOOTNOTE_START.match(first):
        return True
    is_sentence = len(first.split()) >= _MIN_SENTENCE_WORDS
    return (is_set_apart or is_sentence) and not any(map(is_numberlike, cells))


def is_total_label(text: str) -> bool:
    """Whether a cell labels its row as a sum or a mean."""
    return any(label.fullmatch(text.strip()) for label in (_SUM_LABEL, _MEAN_LABEL))


def find_footers(batch: Batch, is_empty: Array) -> Iterator[Footer]:
    """Yield the footers of a file's last batch, from the bottom up. `is_empty` masks its empty rows."""
    if len(batch) == 1:
        return
    # The first row is data, whatever it holds.
    positions = np.flatnonzero(~is_empty)[1:][-MAX_FOOTER_ROWS:].tolist()
    for position in reversed(positions):
        follows_empty_row = bool(is_empty[positions[0] : position].any())
        footer = _as_footer(batch, position, follows_empty_row)
        if footer is None:
            return
        yield footer


def _as_footer(batch: Batch, position: int, follows_empty_row: bool) -> Footer | None:
    """The row at `position` as a footer, or None if it is data."""
    if all(is_numberlike(cell) or not cell for cell in _row(batch[:_LABEL_COLUMNS], position)):
        return None
    cells = _row(batch, position)
    label_column, *other_columns = (column for column, cell in enumerate(cells) if cell)
    label = cells[label_column]
    above = _cells_above(batch[label_column], position)
    if label in above or (is_marked(label) and any(map(is_marked, above))):
        return None
    text = " ".join(filter(None, cells))
    is_under_numbers = sum(map(is_numberlike, above)) > len(above) / 2
    is_set_apart = follows_empty_row or is_under_numbers

    has_only_numbers = all(is_numberlike(cells[column]) or cells[column] == "-" for column in other_columns)
    if is_total_label(label) and has_only_numbers:
        is_sum = _SUM_LABEL.fullmatch(label) is not None
        is_mostly_empty = 1 + len(other_columns) < len(cells) / 2
        if is_set_apart or is_mostly_empty or _adds_up(batch, position, above, other_columns, is_sum):
            return Footer(position, text)
        # Average is an ordinary grade, and Total is rare enough as a value to ask about.
        return Footer(position, text, is_certain=False) if is_sum else None

    reads_as_footnote = _FOOTNOTE_START.match(label) or (" " in label and is_set_apart)
    max_other_cells = 1 if len(cells) > 3 else 0
    # With two columns, a lone text may be a row whose other cell is missing.
    stands_alone = len(other_columns) <= max_other_cells and (len(cells) > 2 or is_set_apart)
    return Footer(position, text) if reads_as_footnote and stands_alone else None


def _adds_up(batch: Batch, position: int, labels_above: list[str], columns: list[int], is_sum: bool) -> bool:
    """Whether the row's numbers are the sums, or the means, of the rows above it."""
    is_data = np.array([not is_total_label(label) for label in labels_above])
    agreements = []
    for column in columns[:_COLUMNS_COMPARED]:
        cells = _cells_above(batch[column], position + 1, len(labels_above) + 1)
        parsed = parse_numbers(pa.array(cells, pa.string()))
        numbers = parsed.by_decimal[parsed.evident_decimal or "."]
        total = numbers[-1]
        terms = numbers[:-1][is_data & np.isfinite(numbers[:-1])]
        if len(terms) < _MIN_TERMS or not np.isfinite(total):
            continue
        expected = terms.sum() if is_sum else terms.mean()
        is_long_sum = is_sum and abs(total) > _LONG_SUM_FACTOR * np.abs(terms).max()
        agreements.append(is_long_sum or np.isclose(total, expected, rtol=_ROUNDING_TOLERANCE))
    if is_sum:
        return any(agreements)
    # A row of data can be near the mean of one column by chance.
    return len(agreements) > 1 and all(agreements)


def _row(batch: Batch, position: int) -> list[str]:
    return [_cells_above(column, position + 1, 1)[0] for column in batch]


def _cells_above(column: pa.Array, position: int, count: int = _ROWS_COMPARED) -> list[str]:
    cells = as_strings(column[max(position - count, 0) : position])
    return [(cell or "").strip() for cell in cells.to_pylist()]
