"""Reads a file or DataFrame as a table of typed columns."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mlrun.config.data_settings import ColumnType, Data
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding
from mlrun.data.io.opening import open_source
from mlrun.data.io.source import Source
from mlrun.data.names import Names
from mlrun.data.types.column import Column, ColumnFormat
from mlrun.data.types.dates import strptime_format
from mlrun.data.types.inference import TypeInferrer
from mlrun.data.types.notations import CLOCK_FORMATS
from mlrun.data.types.totals import check_last_row_is_data, check_no_subtotals


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns of one length, and the findings on how they were read."""

    columns: list[Column]
    rows: int
    findings: list[Finding]

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.index(name)]

    @property
    def names(self) -> list[str]:
        """The columns' names, in the file's order."""
        return [column.name for column in self.columns]


def read_table(source: Any, settings: Data) -> Table:
    """Read and type every column of a path or DataFrame. Only the settings on how to read are used."""
    with open_source(source, settings) as file:
        columns, rows, findings = read_columns(file, configured_formats(file, settings), settings.missing)
    padding = [name for name in file.unnamed if columns[name].missing_count == rows]
    return Table([column for name, column in columns.items() if name not in padding], rows, findings)


def configured_formats(source: Source, settings: Data) -> dict[str, ColumnFormat]:
    """What is declared about each column: by the config, and failing that by the file. The rest is left to detect."""
    names = Names(source.names)
    types: dict[str, ColumnType | list[str]] = dict(source.declared_types)
    types |= {names.find(name, f"data.types.{name}"): declared for name, declared in settings.types.items()}
    date_format = strptime_format(settings.date_format) if isinstance(settings.date_format, str) else None
    formats = dict.fromkeys(source.names, ColumnFormat(decimal=settings.decimal, date_format=date_format))
    if isinstance(settings.date_format, dict):
        for key, written in settings.date_format.items():
            name = names.find(key, f"data.date_format.{key}")
            formats[name] = ColumnFormat("date", date_format=strptime_format(written))
            if written in CLOCK_FORMATS:
                formats[name] = ColumnFormat("numeric", notation=CLOCK_FORMATS[written])
    for name, declared in types.items():
        if isinstance(declared, str):
            formats[name] = replace(formats[name], type=declared)
            continue
        levels = tuple(unicodedata.normalize("NFC", level).strip() for level in declared)
        if not levels or len(set(levels)) < len(levels):
            raise ConfigError("List each level once.", hint="Put the lowest first.", key=f"data.types.{name}")
        formats[name] = ColumnFormat("categorical", levels)
    return formats


def read_columns(
    source: Source, formats: Mapping[str, ColumnFormat], missing: list[str], as_written: Collection[str] = ()
) -> tuple[dict[str, Column], int, list[Finding]]:
    """Read the columns named in `formats`. Returns them, the number of rows and the findings."""
    positions = {name: position for position, name in enumerate(source.names) if name in formats}
    inferrer = TypeInferrer(source, positions, formats, missing, as_written=as_written)
    columns, rows = inferrer.read()
    if not rows:
        raise source.no_rows_error()
    if spans := source.text_spans(rows):
        for span in spans:
            check_last_row_is_data(list(columns.values()), span, source.locate)
        declared = [name for name in formats if formats[name].type]
        check_no_subtotals(list(columns.values()), declared, source.locate)
    return columns, rows, inferrer.findings
