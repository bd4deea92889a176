"""Moves data between NumPy and Arrow. `pa.array` and `pa.scalar` would do it too, but they import pandas."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array


def from_numpy(array: Array, missing: Array | None = None) -> pa.Array:
    """An Arrow array of numbers or booleans, null where `missing` is true."""
    contents = np.packbits(array, bitorder="little") if array.dtype == bool else np.ascontiguousarray(array)
    valid = pa.py_buffer(np.packbits(~missing, bitorder="little")) if missing is not None and missing.any() else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [valid, pa.py_buffer(contents)])


def from_strings(strings: Iterable[str]) -> pa.Array:
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def string_scalar(string: str) -> pa.Scalar:
    return from_strings([string])[0]


def _contents(array: pa.Array, dtype: type) -> Array:
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(flags: pa.Array) -> Array:
    """Booleans, false where they are null."""
    if flags.null_count:
        flags = pc.and_kleene(flags, flags.is_valid())
    return _contents(flags.cast(pa.uint8()), np.bool_)


def to_floats(array: pa.Array) -> Array:
    """Float64 with NaN for null. It may share the Arrow array's memory, so it is not to be written to."""
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    numbers = _contents(array, np.float64)
    return np.where(to_mask(array.is_null()), np.nan, numbers) if array.null_count else numbers


def to_codes(indices: pa.Array) -> Array:
    """Int32 positions with -1 for null. Like `to_floats`, it is not to be written to."""
    codes = _contents(indices.cast(pa.int32()), np.int32)
    return np.where(to_mask(indices.is_null()), np.int32(-1), codes) if indices.null_count else codes


def string_bytes(strings: pa.Array) -> tuple[Array, Array]:
    """The UTF-8 bytes of all the strings end to end, and the offsets at which they start and the last one ends."""
    _, offsets, contents = strings.buffers()
    if not len(strings) or contents is None:
        return np.empty(0, np.uint8), np.zeros(len(strings) + 1, np.int32)
    bounds = np.frombuffer(offsets, np.int32, strings.offset + len(strings) + 1)[strings.offset :]
    return np.frombuffer(contents, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def matches(strings: pa.Array, pattern: str) -> Array:
    return to_mask(pc.match_substring_regex(strings, pattern))


def is_among(strings: pa.Array, options: Iterable[str]) -> Array:
    return to_mask(pc.is_in(strings, value_set=from_strings(options)))


def nulled(array: pa.Array, mask: Array) -> pa.Array:
    """The array with null wherever `mask` is true."""
    return pc.if_else(from_numpy(mask), pa.nulls(1, array.type)[0], array) if mask.any() else array


def select(array: pa.Array, mask: Array) -> pa.Array:
    return array if mask.all() else array.filter(from_numpy(mask))


def look_up(table: Array, codes: Array, missing: float) -> Array:
    """`table[codes]`, with `missing` for the code -1."""
    return np.append(table, np.array(missing, table.dtype))[codes]


def spread(count: int, most: int) -> Array:
    """Ascending positions of a fixed sample of at most `most` of `count` rows."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
