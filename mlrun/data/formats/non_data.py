"""Recognises the rows below a header that are not data: empty rows, the header again, totals and footers."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import is_among, select, string_bytes, to_mask
from mlrun.data.cells.distinct import as_strings
from mlrun.data.formats.layout import is_figure
from mlrun.data.formats.source import Batch

CLOSING_ROWS = 20
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt|average|mean)( \(?\w+\)?)?:?", re.IGNORECASE
)
_NOTE = re.compile(
    r"[#*©(\x1a]|-{3}|={3}|`{3}|(sources?|notes?|end|generated|exported|printed|created|copyright|page|totals?)\b"
    r"|.*: |\d+ (rows?|records?)\b",
    re.IGNORECASE,
)


def _narrowed(batch: Batch, test: Callable[[int, pa.Array], Array]) -> Array:
    """Rows whose every cell passes the test. One column nearly always rules them all out, numbers at once."""
    # In a single column, an empty cell that was written out is a missing value.
    is_ruled_out = len(batch) == 1 or any(cells.type != pa.string() and not cells.null_count for cells in batch)
    found = np.full(len(batch[0]), not is_ruled_out)
    for position, cells in enumerate(batch):
        if not found.any():
            break
        found[found] = test(position, pc.ascii_trim_whitespace(as_strings(select(cells, found))))
    return found


def empty_rows(batch: Batch) -> Array:
    return _narrowed(batch, lambda _, cells: np.diff(string_bytes(cells)[1]) == 0)


def header_copies(batch: Batch, names: Sequence[str]) -> Array:
    def is_name(position: int, cells: pa.Array) -> Array:
        name = names[position].strip()
        # Joined files may each have begun with a byte-order mark.
        return is_among(cells, [name, f"\ufeff{name}", f'\ufeff"{name}"']) | (to_mask(cells.is_null()) & (not name))

    return _narrowed(batch, is_name) if names else np.zeros(len(batch[0]), bool)


def _texts(cells: pa.Array) -> list[str]:
    return [(cell or "").strip() for cell in as_strings(cells).to_pylist()]


def is_note(cells: Sequence[str]) -> bool:
    """Whether a row with too few cells is a remark, rather than data that was cut short."""
    first = cells[0].strip()
    return _NOTE.match(first) is not None or (len(first.split()) >= 3 and not any(map(is_figure, cells)))


def closing_rows(batch: Batch, empty: Array) -> Iterator[tuple[int, str]]:
    """The position and text of each totals row or footer at the end of the last batch."""
    positions = (~empty).nonzero()[0][1:][-CLOSING_ROWS:].tolist()
    for position in reversed(positions if len(batch) > 1 else []):
        leading = (_texts(column.slice(position, 1))[0] for column in batch[:3])
        if all(is_figure(cell) or not cell.strip() for cell in leading):
            return
        cells = [_texts(column.slice(position, 1))[0] for column in batch]
        at, *others = [at for at, cell in enumerate(cells) if cell] or [0]
        above = _texts(batch[at].slice(0, position)[-1000:])
        if cells[at] in above:
            return
        is_total = _TOTAL.fullmatch(cells[at]) and all(
            is_figure(cells[other]) or cells[other] == "-" for other in others
        )
        is_set_apart = empty[positions[0] : position].any() or sum(map(is_figure, above)) > len(above) / 2
        is_remark = _NOTE.match(cells[at]) or (" " in cells[at] and is_set_apart)
        # With two columns, a lone text may be a row whose other cell is missing.
        is_sparse = len(others) <= (len(cells) > 3) and (len(cells) > 2 or is_set_apart)
        if not is_total and not (is_remark and is_sparse):
            return
        yield position, " ".join(filter(None, cells))
