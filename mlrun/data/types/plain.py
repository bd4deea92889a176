"""The short cut for the commonest column: plain numbers, converted batch by batch so that their text is never held."""

from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import is_among, matches, nulled, select, string_bytes, to_floats
from mlrun.data.types.missing import is_gap_among_numbers
from mlrun.data.types.numbers import Mark

# A point that cannot be a thousands mark.
_DECIMAL_POINT = r"\.(\d{0,2}|\d{4,})$|^[-+]?(0?|\d{4,})\.|[eE]"
_PROBE = 32
_ZERO, _NINE = ord("0"), ord("9")


class PlainNumbers:
    """Gathers one column. `add` is false once the column needs its text examined instead."""

    def __init__(self, missing: Collection[str], expected_rows: int) -> None:
        self._missing = missing
        self._expected_rows = expected_rows
        self._numbers, self._count = np.empty(0), 0
        # The decimal mark, once a value has shown it.
        self.mark: Mark | None = None
        # The spellings of a missing value that were met.
        self.gaps: set[str] = set()

    @property
    def numbers(self) -> Array:
        return self._numbers[: self._count]

    def add(self, cells: pa.Array, doubts_points: Callable[[], bool]) -> bool:
        """`doubts_points` tells whether the file gives reason to think that 1.234 is thousands."""
        numbers = self._from_text(cells, doubts_points) if cells.type == pa.string() else self._from_typed(cells)
        if numbers is not None:
            self._append(numbers)
        return numbers is not None

    def _append(self, numbers: Array) -> None:
        start, self._count = self._count, self._count + len(numbers)
        if not start:
            self._numbers = numbers
            return
        if self._count > len(self._numbers):
            # Room that is never written to takes no memory.
            grown = np.empty(max(self._expected_rows * 9 // 8, self._count * 3 // 2))
            grown[:start] = self._numbers[:start]
            self._numbers = grown
        self._numbers[start : self._count] = numbers

    def _from_typed(self, cells: pa.Array) -> Array | None:
        return None if pa.types.is_temporal(cells.type) else to_floats(cells)

    def _from_text(self, cells: pa.Array, doubts_points: Callable[[], bool]) -> Array | None:
        mark: Mark = "."
        # A failing cast is slow, so a few cells are tried before all of them.
        numbers = None if self.gaps or (len(cells) > 1000 and _cast(cells[:_PROBE]) is None) else _cast(cells)
        if numbers is None:
            cells = pc.ascii_trim_whitespace(cells)
            gaps = is_gap_among_numbers(cells) | is_among(cells, self._missing)
            self.gaps.update(filter(None, pc.unique(select(cells, gaps)).to_pylist()))
            cells = nulled(cells, gaps)
            contents = string_bytes(cells)[0].tobytes()
            if b"," in contents and b"." not in contents:
                mark, cells = ",", pc.replace_substring(cells, ",", ".")
            numbers = None if _cast(cells[:_PROBE]) is None else _cast(cells)
        return numbers if numbers is not None and self._is_unmistakable(cells, mark, doubts_points) else None

    def _is_unmistakable(self, cells: pa.Array, mark: Mark, doubts_points: Callable[[], bool]) -> bool:
        """False for codes such as 007, and for 1.234 as long as nothing shows that its mark is a decimal one."""
        if self.mark == mark:
            return True
        contents, offsets = string_bytes(cells)
        if b"." in contents.tobytes():
            is_trusted = mark == "." and not doubts_points()
            shown = (matches(part, _DECIMAL_POINT).any() for part in (cells[:_PROBE], cells))
            if self.mark is None and (is_trusted or any(shown)):
                self.mark = mark
            return self.mark == mark
        starts = offsets[:-1][np.diff(offsets) > 1]
        second = contents[starts[contents[starts] == _ZERO] + 1]
        return not ((second >= _ZERO) & (second <= _NINE)).any()


def _cast(cells: pa.Array) -> Array | None:
    try:
        return to_floats(cells)
    except pa.ArrowInvalid:
        return None
