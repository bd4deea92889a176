"""Recognises totals and remarks at the end of a table."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlrun.core.rows import Array
from mlrun.data.arrays import from_strings
from mlrun.data.io.head import is_figure
from mlrun.data.io.source import Batch
from mlrun.data.types.distinct import as_strings
from mlrun.data.types.numbers import read_numbers

CLOSING_ROWS = 20
_ROWS_COMPARED = 2000
_COLUMNS_COMPARED = 12
_SUM = re.compile(r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt)( \(\w+\))?:?", re.IGNORECASE)
_MEAN = re.compile(r"(average|avg|mean):?", re.IGNORECASE)
_NOTE = re.compile(
    r"[#*©(\x1a]|-{3}|={3}|`{3}|(sources?|notes?|end|generated|exported|printed|created|copyright|page|totals?)\b"
    r"|.*: |\d+ (rows?|records?)\b",
    re.IGNORECASE,
)


class Footer(NamedTuple):
    position: int
    text: str
    # False for a row called Total that nothing else shows to be one.
    is_certain: bool = True


def is_note(cells: Sequence[str], *, is_set_apart: bool) -> bool:
    """Whether a row with too few cells is a remark, rather than data that was cut short."""
    first = cells[0].strip()
    return _NOTE.match(first) is not None or (
        (is_set_apart or len(first.split()) >= 3) and not any(map(is_figure, cells))
    )


def find_footers(batch: Batch, empty: Array) -> Iterator[Footer]:
    """From the end of the last batch upwards. `empty` flags its empty rows."""
    positions = np.flatnonzero(~empty)[1:][-CLOSING_ROWS:].tolist() if len(batch) > 1 else []
    for position in reversed(positions):
        if all(is_figure(cell) or not cell for cell in _row(batch[:3], position)):
            return
        cells = _row(batch, position)
        at, *others = [at for at, cell in enumerate(cells) if cell] or [0]
        label, above = cells[at], _above(batch[at], position)
        if label in above:
            return
        footer = Footer(position, " ".join(filter(None, cells)))
        # After an empty row, or words in a column of numbers.
        is_set_apart = empty[positions[0] : position].any() or sum(map(is_figure, above)) > len(above) / 2
        is_sum = _SUM.fullmatch(label) is not None
        if (is_sum or _MEAN.fullmatch(label)) and all(
            is_figure(cells[other]) or cells[other] == "-" for other in others
        ):
            is_certain = (
                is_set_apart or len(others) < len(cells) / 2 - 1 or _adds_up(batch, position, above, others, is_sum)
            )
            # Average is an ordinary grade, and Total is rare enough as a value to ask about.
            if not (is_certain or is_sum):
                return
            yield footer._replace(is_certain=bool(is_certain))
            continue
        is_remark = _NOTE.match(label) or (" " in label and is_set_apart)
        # With two columns, a lone text may be a row whose other cell is missing.
        is_sparse = len(others) <= (1 if len(cells) > 3 else 0) and (len(cells) > 2 or is_set_apart)
        if not (is_remark and is_sparse):
            return
        yield footer


def _adds_up(batch: Batch, position: int, labels: list[str], columns: list[int], is_sum: bool) -> bool:
    """Whether the row's figures are the sums, or the means, of the rows above it."""
    is_data = np.array([not (_SUM.fullmatch(label) or _MEAN.fullmatch(label)) for label in labels])
    agreements = []
    for at in columns[:_COLUMNS_COMPARED]:
        readings = read_numbers(from_strings(_above(batch[at], position + 1, len(labels) + 1)))
        numbers = readings.by_mark[readings.proven or "."]
        known = numbers[:-1][is_data & np.isfinite(numbers[:-1])]
        if len(known) >= 3 and np.isfinite(numbers[-1]):
            # In a long file only the last rows are at hand, and a sum dwarfs them.
            dwarfs = is_sum and abs(numbers[-1]) > 20 * np.abs(known).max()
            agreements.append(dwarfs or np.isclose(numbers[-1], known.sum() if is_sum else known.mean(), rtol=0.02))
    return any(agreements) if is_sum else len(agreements) > 1 and all(agreements)


def _row(batch: Batch, position: int) -> list[str]:
    return [_above(column, position + 1, 1)[0] for column in batch]


def _above(column: pa.Array, position: int, most: int = _ROWS_COMPARED) -> list[str]:
    return [(cell or "").strip() for cell in as_strings(column[max(position - most, 0) : position]).to_pylist()]
