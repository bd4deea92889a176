"""Reads the columns that are no features. They still show which rows share a subject, a time or everything."""

from collections.abc import Mapping

from mlrun.core.errors import DataError
from mlrun.data.io.source import Source
from mlrun.data.types.column import Column, ColumnFormat
from mlrun.data.types.inference import TypeInferrer


def read_unused(source: Source, forms: Mapping[str, ColumnFormat], missing: list[str]) -> dict[str, Column]:
    """The columns that have `forms`. One that cannot be typed is read as words, since no model will see it."""
    if not forms:
        return {}
    try:
        return _read(source, forms, missing)
    except DataError:
        if len(forms) == 1:
            return _read(source, dict.fromkeys(forms, ColumnFormat("categorical")), missing)
    # Halving finds the column at fault in few passes over the file.
    names = list(forms)
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    columns = read_unused(source, {name: forms[name] for name in first}, missing)
    return columns | read_unused(source, {name: forms[name] for name in second}, missing)


def _read(source: Source, forms: Mapping[str, ColumnFormat], missing: list[str]) -> dict[str, Column]:
    positions = {name: position for position, name in enumerate(source.names) if name in forms}
    return TypeInferrer(source, positions, forms, missing).read()[0]
