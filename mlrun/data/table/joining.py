"""Finds each row's partner in a joined table. Keys match however the two files wrote them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import DataError
from mlrun.core.rows import Array, iso_date
from mlrun.core.wording import counted, quoted
from mlrun.data.table.plan import JoinStep
from mlrun.data.table.typed import TypedFile
from mlrun.data.types.cells import Distinct, look_up, string_bytes
from mlrun.data.types.column import Column
from mlrun.data.types.levels import MAX_TYPED_LEVELS

# From here on a float no longer holds every whole number, and only the written digits tell keys apart.
_LARGEST_EXACT = 2.0**53
_MOST_EXAMPLES = 3


class Lookup:
    """A joined table, indexed by its keys. Rows without a key match nothing, and a repeated key is an error."""

    def __init__(self, join: JoinStep, file: TypedFile) -> None:
        self.join = join
        self.file = file
        keys = [file.columns[name] for name in join.keys.values()]
        self._indexes = [_KeyIndex(key_cells(column)) for column in keys]
        # For each key after the first, the combinations with the earlier keys that occur.
        self._combinations: list[Array] = []
        codes = self._indexes[0].cells.codes
        for index in self._indexes[1:]:
            combined = _combine(codes, index.cells.codes, len(index.cells))
            self._combinations.append(np.unique(combined[combined >= 0]))
            codes = _position_in(combined, self._combinations[-1])
        has_key = np.flatnonzero(codes >= 0)
        self._check_unique(codes, has_key, keys)
        self._row_of_code = np.full(max(file.size, len(self._indexes[0].cells)), -1)
        self._row_of_code[codes[has_key]] = has_key

    def match(self, columns: Mapping[str, Column]) -> Array:
        """For each row of a table, the row of the joined table, or -1."""
        first, *others = (index.codes(columns[name]) for index, name in zip(self._indexes, self.join.keys, strict=True))
        codes = first
        for index, key_codes, combinations in zip(self._indexes[1:], others, self._combinations, strict=True):
            codes = _position_in(_combine(codes, key_codes, len(index.cells)), combinations)
        return look_up(self._row_of_code, codes, -1)

    def columns(self, rows: Array) -> dict[str, Column]:
        """The columns that the join adds, for the rows that `match` gave."""
        return {name: self.file.columns[own].take(rows, name) for name, own in self.join.columns.items()}

    def _check_unique(self, codes: Array, has_key: Array, keys: Sequence[Column]) -> None:
        repeated = np.flatnonzero(np.bincount(codes[has_key]) > 1)
        if not len(repeated):
            return
        examples = []
        for code in repeated[:_MOST_EXAMPLES]:
            first, second = np.flatnonzero(codes == code)[:2].tolist()
            examples.append(f"{describe_key(keys, first)} ({self.file.locate(first)}; {self.file.locate(second)})")
        raise DataError(
            f"{self.file.label} has {counted(len(repeated), 'key')} in more than one row, "
            f"so the join would multiply rows: {', '.join(examples)}.",
            hint="Keep one row for each key, or add the column that tells them apart to the join's key.",
            key=f"{self.join.key}.key",
        )


def describe_key(keys: Sequence[Column], row: int) -> str:
    """The key of one row, for a message."""
    words = []
    for column in keys:
        cell = column.take(np.array([row]))
        if cell.missing_count:
            words.append("a missing value")
        else:
            words.append(quoted(key_cells(cell).values[0].as_py()))
    return " with ".join(words)


class _KeyIndex:
    """The values of one key in the joined table."""

    def __init__(self, cells: Distinct) -> None:
        self.cells = cells

    def codes(self, column: Column) -> Array:
        """Each row's position among the values, or -1. Case and leading zeros count only where they tell two apart."""
        cells = key_cells(column)
        found = _index_in(cells.values, self.cells.values)
        unmatched = np.flatnonzero(found < 0)
        if len(unmatched):
            forms, positions = self._loose_index
            found[unmatched] = look_up(positions, _index_in(_loose(cells.values.take(unmatched)), forms), -1)
        return look_up(found, cells.codes, -1)

    @cached_property
    def _loose_index(self) -> tuple[pa.Array, Array]:
        """The loose forms of the values, and for each the position of its value, or -1 if it has several."""
        encoded = _loose(self.cells.values).dictionary_encode()
        form_of_value = encoded.indices.to_numpy()
        positions = np.full(len(encoded.dictionary), -1)
        positions[form_of_value] = np.arange(len(form_of_value))
        positions[np.bincount(form_of_value) > 1] = -1
        return encoded.dictionary, positions


def key_cells(column: Column) -> Distinct:
    """A key as text, with 7.0 as 7 and dates as 2026-01-31."""
    numbers = column.contents
    if isinstance(numbers, Distinct) or (np.abs(numbers) >= _LARGEST_EXACT).any():
        cells = _as_written(column)
        if b".0" not in string_bytes(cells.values).tobytes():
            return cells
        return cells.rename(pc.replace_substring_regex(cells.values, r"^(-?\d+)\.0+$", r"\1"))
    encoded = pa.array(numbers + 0.0, mask=np.isnan(numbers)).dictionary_encode()
    distinct = encoded.dictionary
    if column.type == "date":
        texts = [iso_date(seconds, with_time=bool(seconds % 86_400)) for seconds in distinct.to_pylist()]
        values = pa.array(texts, pa.string())
    else:
        values = distinct.cast(pa.int64(), safe=False).cast(pa.string())
        is_whole = pc.equal(distinct, pc.floor(distinct))
        if is_whole.false_count:
            values = pc.if_else(is_whole, values, distinct.cast(pa.string()))
    return Distinct(values, encoded.indices.fill_null(-1).to_numpy())


def _as_written(column: Column) -> Distinct:
    """A column's cells before `abc` and `ABC` were read as one level, since as keys they may differ."""
    cells = column.cells
    if column.type != "categorical" or column.written is None or len(cells) > MAX_TYPED_LEVELS:
        return cells
    written = Distinct.from_chunks(column.written.chunks).with_plain_width()
    return Distinct(written.values, np.where(column.is_missing, np.int32(-1), written.codes))


def _loose(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(values), r"^0+(\d+)$", r"\1")


def _index_in(values: pa.Array, known: pa.Array) -> Array:
    return pc.index_in(values, value_set=known).fill_null(-1).to_numpy().astype(np.intp)


def _combine(first: Array, second: Array, second_count: int) -> Array:
    """One number for each pair of codes, and -1 where either is."""
    return np.where((first < 0) | (second < 0), -1, first.astype(np.int64) * second_count + second)


def _position_in(numbers: Array, ordered: Array) -> Array:
    positions = np.searchsorted(ordered, numbers)
    return np.where(np.append(ordered, -2)[positions] == numbers, positions, -1)
