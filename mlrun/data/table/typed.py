"""Reads a file or DataFrame as a table of typed columns."""

import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mlrun.config.data_settings import ColumnType, Data
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.findings import Finding
from mlrun.core.rows import Array
from mlrun.data.io.opening import open_source
from mlrun.data.io.source import FileDialect, Source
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


@dataclass(eq=False)
class TypedFile:
    """The typed columns of one file or DataFrame, be it the training file or a later one."""

    # What messages call the file.
    label: str
    columns: dict[str, Column]
    size: int
    # Says where a row, counted from 0, stands in the file.
    locate: Callable[[int], str]
    findings: list[Finding] = field(default_factory=list)
    # The numbers of the file's rows that `data.where` has kept. None without a filter.
    kept: Array | None = None

    def row_numbers(self, positions: Array) -> Array:
        """The numbers that these rows have in the file."""
        return positions if self.kept is None else self.kept[positions]

    def of_kept_rows(self, column: Column) -> Column:
        """A column of the whole file without the rows that were filtered out."""
        return column if self.kept is None else column.take(self.kept, is_subset=True)

    def of_kept_columns(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """`of_kept_rows` for each column."""
        return {name: self.of_kept_rows(column) for name, column in columns.items()}


def read_table(source: Any, settings: Data) -> Table:
    """Read and type every column of a path or DataFrame. Only the settings on how to read are used."""
    with open_source(source, settings) as file:
        columns, rows, findings = read_columns(file, configured_formats(file, settings), settings.missing)
    padding = [name for name in file.unnamed if columns[name].missing_count == rows]
    return Table([column for name, column in columns.items() if name not in padding], rows, findings)


def configured_formats(source: Source, settings: Data) -> dict[str, ColumnFormat]:
    """What is declared about each column: by the config, and failing that by the file. The rest is left to detect."""
    return with_column_settings(file_formats(source, settings), settings)


def file_formats(source: Source, settings: Data) -> dict[str, ColumnFormat]:
    """What the file declares about each column, with the settings that hold for all of them."""
    date_format = strptime_format(settings.date_format) if isinstance(settings.date_format, str) else None
    formats = dict.fromkeys(source.names, ColumnFormat(decimal=settings.decimal, date_format=date_format))
    for name, declared in source.declared_types.items():
        formats[name] = _with_type(formats[name], declared, f"data.types.{name}")
    return formats


def with_column_settings(
    formats: Mapping[str, ColumnFormat], settings: Data, section: str = "data"
) -> dict[str, ColumnFormat]:
    """The formats with what the config's `section` says of single columns."""
    names = Names(formats)
    changed = dict(formats)
    if isinstance(settings.date_format, dict):
        for key, written in settings.date_format.items():
            name = names.find(key, f"{section}.date_format.{key}")
            changed[name] = ColumnFormat("date", date_format=strptime_format(written))
            if written in CLOCK_FORMATS:
                changed[name] = ColumnFormat("numeric", notation=CLOCK_FORMATS[written])
    for key, declared in settings.types.items():
        name = names.find(key, f"{section}.types.{key}")
        changed[name] = _with_type(changed[name], declared, f"{section}.types.{key}")
    return changed


def _with_type(column_format: ColumnFormat, declared: ColumnType | list[str], key: str) -> ColumnFormat:
    if isinstance(declared, str):
        return replace(column_format, type=declared, ordered_levels=())
    levels = tuple(unicodedata.normalize("NFC", level).strip() for level in declared)
    if not levels or len(set(levels)) < len(levels):
        raise ConfigError("List each level once.", hint="Put the lowest first.", key=key)
    return ColumnFormat("categorical", levels)


def file_dialect(
    source: Source, settings: Data, formats: Mapping[str, ColumnFormat], columns: Mapping[str, Column]
) -> FileDialect:
    """How a file that gave these `columns` was laid out, for later files that are to be read in these `formats`."""
    coded = {source.names[position] for position in source.kept_as_codes}
    coded.update(name for name in formats if "numeric" in (formats[name].type, columns[name].type))
    return FileDialect(
        names=tuple(source.names),
        has_header=source.has_header,
        encoding=settings.encoding,
        delimiter=source.delimiter,
        sheet=settings.sheet,
        skipped=source.skipped_text,
        coded=tuple(name for name in formats if name in coded and formats[name].type != "numeric"),
        value_labels={name: labels for name, labels in source.value_labels.items() if name in formats.keys() - coded},
    )


def read_file(
    source: Source,
    formats: Mapping[str, ColumnFormat],
    needed: Mapping[str, ColumnFormat],
    missing: list[str],
    as_written: Collection[str],
) -> TypedFile:
    """Read the columns in `formats`. The `needed` ones have the formats given there, and only they can be an error."""
    strict = {name: column_format for name, column_format in needed.items() if name in formats}
    columns, size, findings = read_columns(source, strict, missing, as_written)
    unused = {name: column_format for name, column_format in formats.items() if name not in strict}
    columns |= read_unused_columns(source, unused, missing)
    return TypedFile(source.label, {name: columns[name] for name in formats}, size, source.locate, findings)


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


def read_unused_columns(source: Source, formats: Mapping[str, ColumnFormat], missing: list[str]) -> dict[str, Column]:
    """Read columns that are no features, since they still show which rows share a subject, a time or everything.

    No model will see them, so one that cannot be typed is read as categorical and is no error.
    """
    if not formats:
        return {}
    try:
        return _read_columns(source, formats, missing)
    except DataError:
        if len(formats) == 1:
            return _read_columns(source, dict.fromkeys(formats, ColumnFormat("categorical")), missing)
    # Halving finds the column at fault in few passes over the file.
    items = list(formats.items())
    middle = len(items) // 2
    first_half = read_unused_columns(source, dict(items[:middle]), missing)
    second_half = read_unused_columns(source, dict(items[middle:]), missing)
    return first_half | second_half


def _read_columns(source: Source, formats: Mapping[str, ColumnFormat], missing: list[str]) -> dict[str, Column]:
    positions = {name: position for position, name in enumerate(source.names) if name in formats}
    columns, _ = TypeInferrer(source, positions, formats, missing).read()
    return columns
