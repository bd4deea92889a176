"""Hashes values by their content, so that equal values have the same digest in any process."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from types import MethodType
from typing import Any

import numpy as np
from pydantic import BaseModel

from mlrun.core.user_code import is_mlruns_own

_ROWS_AT_ONCE = 20_000


class UnknownContent(TypeError):
    """A value holds an object whose behaviour does not follow from any data that can be read from it."""


def digest(*values: Any) -> str:
    """Return the SHA-256 of plain data, arrays, sparse matrices and mlrun's own dataclasses and their methods.

    Raises `UnknownContent` for anything else, such as an estimator or an object of a user's class.
    """
    sha256 = hashlib.sha256()
    for part in _parts(values):
        sha256.update(part)
    return sha256.hexdigest()


def _parts(value: Any) -> Iterator[Any]:
    """Yield the value as bytes. Each type and length is spelled out, so that no two values give the same bytes."""
    if value is None or isinstance(value, int | float | str | np.generic):
        yield f"{value!a};".encode()
    elif isinstance(value, bytes | bytearray):
        yield f"bytes {len(value)};".encode()
        yield value
    elif isinstance(value, np.ndarray):
        yield f"array {value.dtype} {value.shape};".encode()
        yield from _array_parts(value)
    elif isinstance(value, list | tuple):
        yield f"sequence {len(value)};".encode()
        for item in value:
            yield from _parts(item)
    else:
        yield f"object {type(value).__module__}.{type(value).__qualname__};".encode()
        yield from _parts(_contents(value))


def _array_parts(array: np.ndarray) -> Iterator[Any]:
    """Yield the items row by row. Blocks bound the copy that text or another memory order needs."""
    array = np.atleast_1d(array)
    for start in range(0, len(array), _ROWS_AT_ONCE):
        block = array[start : start + _ROWS_AT_ONCE]
        if array.dtype == object:
            yield json.dumps(block.tolist(), default=_contents).encode()
        else:
            yield np.ascontiguousarray(block)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, MethodType) and is_mlruns_own(value):
        return [value.__qualname__, value.__self__]
    if hasattr(value, "indptr"):
        return [value.shape, value.data, value.indices, value.indptr]
    if is_mlruns_own(type(value)):
        if dataclasses.is_dataclass(value):
            return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
        if isinstance(value, BaseModel):
            return list(value)
    raise UnknownContent(type(value).__qualname__)
