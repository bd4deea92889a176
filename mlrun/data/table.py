"""Reads a file or DataFrame as a table of typed columns."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from mlrun.config.settings import Data
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.findings import Finding
from mlrun.data.cells.dates import strptime_format
from mlrun.data.column import Column, Form
from mlrun.data.formats.opening import opened
from mlrun.data.formats.source import Batch, Source
from mlrun.data.gathering import gather
from mlrun.data.names import Names
from mlrun.data.typist import Typist


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Column]
    rows: int
    findings: list[Finding]

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.index(name)]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def read_table(source: Any, settings: Data) -> Table:
    """Every column of a path or DataFrame, typed. Only the settings on how to read are used."""
    with opened(source, settings) as file:
        columns, rows, findings = read_columns(file, configured_forms(file, settings), settings.missing)
    return Table(list(columns.values()), rows, findings)


def configured_forms(source: Source, settings: Data) -> dict[str, Form]:
    """What the config, and failing that the file's format, says about each column."""
    names = Names(source.names)
    types = source.declared | {names.find(name, f"data.types.{name}"): kind for name, kind in settings.types.items()}
    shared = strptime_format(settings.date_format) if isinstance(settings.date_format, str) else None
    forms = dict.fromkeys(source.names, Form(decimal=settings.decimal, date_format=shared))
    if isinstance(settings.date_format, dict):
        for typed, written in settings.date_format.items():
            name = names.find(typed, f"data.date_format.{typed}")
            forms[name] = Form("date", date_format=strptime_format(written))
    for name, kind in types.items():
        if isinstance(kind, str):
            forms[name] = replace(forms[name], type=kind)
            continue
        levels = tuple(unicodedata.normalize("NFC", level).strip() for level in kind)
        if not levels or len(set(levels)) < len(levels):
            raise ConfigError("List each level once.", hint="Put the lowest first.", key=f"data.types.{name}")
        forms[name] = Form("categorical", levels)
    return forms


def read_columns(
    source: Source, forms: Mapping[str, Form], missing: list[str], as_written: Collection[str] = ()
) -> tuple[dict[str, Column], int, list[Finding]]:
    """The columns that have `forms`, the number of rows, and how they were read."""
    typist = Typist(forms, missing, source.delimiter)
    positions = {name: position for position, name in enumerate(source.names) if name in forms}
    columns, rows = type_batches(source.batches, positions, typist, source.locate, as_written)
    if not rows:
        raise DataError("There are no rows of data.", hint="The file holds at most a header.", where=source.label)
    return columns, rows, source.findings + typist.findings


def type_batches(
    read: Callable[[], Iterable[Batch]],
    positions: Mapping[str, int],
    typist: Typist,
    locate: Callable[[int], str],
    as_written: Collection[str] = (),
) -> tuple[dict[str, Column], int]:
    forms = {name: typist.forms[name] for name in positions}
    # A format such as %Y%m%d makes dates of what would otherwise be numbers.
    as_text = {
        name
        for name, form in forms.items()
        if form.type not in (None, "numeric")
        or (form.type is None and (form.date_format or "").replace("%", "").isalpha())
    }
    gathered, rows = gather(read, positions, typist.missing, as_text=as_text, as_written=as_written)
    columns = typist.columns(gathered, locate)
    for name in columns.keys() & set(as_written):
        if gathered[name].chunks:
            columns[name] = replace(columns[name], written=pa.chunked_array(gathered[name].chunks))
    return columns, rows
