"""Reads a file or DataFrame as a table of typed columns."""

import math
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Data
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.findings import Finding
from mlrun.core.rows import Array
from mlrun.data.cells.dates import strptime_format
from mlrun.data.column import Column, ColumnType, Form
from mlrun.data.formats.grid import Grid
from mlrun.data.formats.opening import opened
from mlrun.data.formats.source import Source
from mlrun.data.names import Names, listed
from mlrun.data.reading.typist import Typist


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
    typist = Typist(source, positions, forms, missing, as_written=as_written)
    columns, rows = typist.read()
    if not rows:
        raise source.has_no_rows()
    if isinstance(source, Grid):
        _refuse_totals(list(columns.values()), rows, source)
    return columns, rows, typist.findings


def _refuse_totals(columns: list[Column], rows: int, source: Source) -> None:
    """A last row of sums that nothing labels as such."""
    sums = [column.name for column in columns if column.type == "numeric" and _ends_in_sum(column.values)]
    if len(sums) > 1 or (sums and any(column.type != "numeric" and column.is_missing[-1] for column in columns)):
        raise DataError(
            f"The last row holds the sums of the rows above it in {listed(sums)}.",
            hint="If it is a totals row, add its line to data.skip_lines. If it is data, move it up.",
            where=source.locate(rows - 1),
        )


def _ends_in_sum(numbers: Array) -> bool:
    last, above = numbers[-1], numbers[:-1]
    first = np.abs(above[:1000])
    # A sum stands out, and the first rows show whether the last one does.
    if not abs(last) > np.fmax.reduce(first, initial=0) or np.count_nonzero(first > 0) < 4:
        return False
    return math.isclose(last, above[np.isfinite(above)].sum(), rel_tol=1e-4)
