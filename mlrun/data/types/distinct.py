"""A column of text as its distinct values, so that each spelling is examined once however often it occurs."""

import unicodedata
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import from_strings, look_up, nulled, select, string_bytes, to_codes, to_mask

_PADDING = " \t\r\n\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"


def as_strings(cells: pa.Array) -> pa.Array:
    """Cells of any type as the text that a CSV file would hold."""
    if pa.types.is_floating(cells.type):
        cells = nulled(cells, to_mask(pc.is_nan(cells)))
    return cells.cast(pa.string())


class Distinct:
    def __init__(self, values: pa.Array, codes: Array) -> None:
        self.values = values
        # For each row the position of its value, or -1 where it is missing.
        self.codes = codes
        self.rows = len(codes)

    @classmethod
    def of(cls, chunks: list[pa.Array]) -> "Distinct":
        """Without the spaces around values, and with accents composed."""
        encoded = pa.chunked_array([as_strings(chunk) for chunk in chunks], pa.string()).dictionary_encode()
        if not encoded.num_chunks:
            return cls(pa.nulls(0, pa.string()), np.empty(0, np.int32))
        written = cls(encoded.chunk(0).dictionary, np.concatenate([to_codes(part.indices) for part in encoded.chunks]))
        tidy = pc.utf8_trim(written.values, _PADDING)
        contents = string_bytes(tidy)[0].tobytes()
        if b'="' in contents:
            # Exports write ="007" so that a spreadsheet keeps the zeros.
            tidy = pc.replace_substring_regex(tidy, r'^="([^"]*)"$', r"\1")
        if not contents.isascii():
            tidy = from_strings(unicodedata.normalize("NFC", value) for value in tidy.to_pylist())
        return written.respelled(tidy)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self) + 1)[1:]

    def respelled(self, spellings: pa.Array) -> "Distinct":
        """With a new spelling for each value. Values that are now spelled alike become one."""
        if spellings.equals(self.values):
            return self
        merged = spellings.dictionary_encode()
        return Distinct(merged.dictionary, look_up(to_codes(merged.indices), self.codes, -1))

    def without(self, unwanted: Array) -> "Distinct":
        """With the values flagged in `unwanted` made missing."""
        if not unwanted.any():
            return self
        positions = np.where(unwanted, -1, np.cumsum(~unwanted) - 1).astype(np.int32)
        return Distinct(select(self.values, ~unwanted), look_up(positions, self.codes, -1))

    def per_row(self, numbers: Array) -> Array:
        """Spread one number for each value over the rows."""
        return look_up(numbers.astype(float, copy=False), self.codes, np.nan)

    def first(self, flagged: Array) -> tuple[int, str]:
        """The first row that holds a flagged value, and that value."""
        row = int(look_up(flagged, self.codes, False).argmax())
        return row, self.values[int(self.codes[row])].as_py()


class NearlyUnique(Distinct):
    """Cells that a sample showed to be identifiers. Most commands never read them, so they are examined on demand."""

    def __init__(self, examine: Callable[[], Distinct], rows: int) -> None:
        self._examine = cache(examine)
        self.rows = rows

    @cached_property
    def values(self) -> pa.Array:
        return self._examine().values

    @cached_property
    def codes(self) -> Array:  # type: ignore[override]
        return self._examine().codes
