"""Reads a file or DataFrame as a table of typed columns."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mlrun.config.data_settings import ColumnType, Data
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding
from mlrun.data.io.grid import Grid
from mlrun.data.io.opening import opened
from mlrun.data.io.source import Source
from mlrun.data.names import Names
from mlrun.data.types.column import Column, Form
from mlrun.data.types.dates import strptime_format
from mlrun.data.types.inference import TypeInferrer
from mlrun.data.types.totals import refuse_last_sums, refuse_subtotals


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
    padding = [name for name in file.nameless if columns[name].missing == rows]
    return Table([column for name, column in columns.items() if name not in padding], rows, findings)


def configured_forms(source: Source, settings: Data) -> dict[str, Form]:
    """What the config, and failing that the file's format, says about each column."""
    names = Names(source.names)
    types: dict[str, ColumnType | list[str]] = dict(source.declared)
    types |= {names.find(name, f"data.types.{name}"): kind for name, kind in settings.types.items()}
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
    positions = {name: position for position, name in enumerate(source.names) if name in forms}
    typist = TypeInferrer(source, positions, forms, missing, as_written=as_written)
    columns, rows = typist.read()
    if not rows:
        raise source.has_no_rows()
    if isinstance(source, Grid):
        refuse_last_sums(list(columns.values()), rows, source.locate)
        refuse_subtotals(list(columns.values()), [name for name in forms if forms[name].type], source.locate)
    return columns, rows, typist.findings
