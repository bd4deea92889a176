"""Finds empty rows, and copies of the header, anywhere in a batch."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import is_among, select, string_bytes, to_mask
from mlrun.data.io.source import Batch
from mlrun.data.types.distinct import as_strings


def _narrowed(batch: Batch, test: Callable[[int, pa.Array], Array]) -> Array:
    """Rows whose every cell passes the test. One column nearly always rules them all out, numbers at once."""
    # In a single column, an empty cell that was written out is a missing value.
    is_ruled_out = len(batch) == 1 or any(cells.type != pa.string() and not cells.null_count for cells in batch)
    found = np.full(len(batch[0]), not is_ruled_out)
    for cells in batch:
        if cells.type != pa.string() and found.any():
            found &= to_mask(cells.is_null())
    for position, cells in enumerate(batch):
        if not found.any():
            break
        found[slice(None) if found.all() else found] = test(position, _trimmed(as_strings(select(cells, found))))
    return found


def _trimmed(cells: pa.Array) -> pa.Array:
    has_spaces = string_bytes(cells)[0].min(initial=255) <= ord(" ")
    return pc.ascii_trim_whitespace(cells) if has_spaces else cells


def empty_rows(batch: Batch) -> Array:
    return _narrowed(batch, lambda _, cells: np.diff(string_bytes(cells)[1]) == 0)


def header_copies(batch: Batch, names: Sequence[str]) -> Array:
    def is_name(position: int, cells: pa.Array) -> Array:
        name = names[position].strip()
        if name.encode(errors="replace") not in string_bytes(cells)[0].tobytes():
            return np.zeros(len(cells), bool)
        # Joined files may each have begun with a byte-order mark.
        return is_among(cells, [name, f"\ufeff{name}", f'\ufeff"{name}"']) | (to_mask(cells.is_null()) & (not name))

    return _narrowed(batch, is_name) if names else np.zeros(len(batch[0]), bool)
