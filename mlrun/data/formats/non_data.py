"""Recognises the rows below a header that are not data: empty rows, the header again, totals and footers."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import from_numpy, is_among, to_mask
from mlrun.data.formats.layout import is_figure
from mlrun.data.formats.source import Batch

_CLOSING_ROWS = 20
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt|average|mean)( \(?\w+\)?)?:?", re.IGNORECASE
)
_NOTE = re.compile(
    r"[#*©(]|-{3}|={3}|(sources?|notes?|end|generated|exported|printed|created|copyright|page|totals?)\b"
    r"|.*: |\d+ (rows?|records?)\b",
    re.IGNORECASE,
)


def _rows_holding(batch: Batch, texts: Sequence[str]) -> Array:
    """Rows whose cells are these texts. The first column nearly always rules every row out."""
    found = np.ones(len(batch[0]), bool)
    for column, text in zip(batch, texts, strict=True):
        cells = pc.ascii_trim_whitespace(column if found.all() else column.filter(from_numpy(found)))
        wanted = {text.strip(), f"\ufeff{text.strip()}"}
        found[found] = is_among(cells, wanted) if text.strip() else ~_has_content(cells)
        if not found.any():
            break
    return found


def _has_content(cells: pa.Array) -> Array:
    return to_mask(pc.binary_length(cells).cast(pa.bool_()))


def empty_rows(batch: Batch) -> Array:
    # In a single column, an empty cell that was written out is a missing value.
    return _rows_holding(batch, [""] * len(batch)) if len(batch) > 1 else np.zeros(len(batch[0]), bool)


def header_copies(batch: Batch, names: Sequence[str]) -> Array:
    return _rows_holding(batch, names) if len(names) > 1 else np.zeros(len(batch[0]), bool)


def is_note(cells: Sequence[str]) -> bool:
    """Whether a row with too few cells is a remark, rather than data that was cut short."""
    first = cells[0].strip()
    return _NOTE.match(first) is not None or (len(first.split()) >= 3 and not any(map(is_figure, cells)))


def closing_rows(batch: Batch, empty: Array) -> Iterator[tuple[int, str]]:
    """The position and text of each totals row or footer at the end of the last batch."""
    positions = (~empty).nonzero()[0][1:][-_CLOSING_ROWS:].tolist()
    for position in reversed(positions if len(batch) > 1 else []):
        leading = (column[position].as_py() or "" for column in batch[:3])
        if all(is_figure(cell) or not cell.strip() for cell in leading):
            return
        cells = [(column[position].as_py() or "").strip() for column in batch]
        at, *others = [at for at, cell in enumerate(cells) if cell] or [0]
        above = [(cell or "").strip() for cell in batch[at].slice(0, position)[-1000:].to_pylist()]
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
