"""Reads files into typed columns. After the training file, columns are matched by name and keep their types."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mlrun.config.data_settings import Data
from mlrun.core.errors import DataError, ReadingError, did_you_mean
from mlrun.core.findings import Finding
from mlrun.core.wording import listed
from mlrun.data.dataset.schema import Schema
from mlrun.data.io.opening import open_source
from mlrun.data.io.source import Batch, Source
from mlrun.data.names import Names
from mlrun.data.types.cells import Distinct, look_up
from mlrun.data.types.column import Column, ColumnFormat
from mlrun.data.types.inference import TypeInferrer
from mlrun.data.types.levels import level_positions
from mlrun.data.types.missing import as_number
from mlrun.data.types.notations import DURATIONS, seconds_in
from mlrun.data.types.totals import check_last_row_is_data

_TEST_PATH = "data.test_path"
_SCALES = {"percent": "percentages, such as 12%", "fraction": "fractions, such as 0.12"}
_CORRECT_THE_FILE = (
    "This file is read with the settings of the training file, so correct it in the file: "
    "write numbers as 1234.5, dates as 2020-12-31 and missing values as empty cells, "
    "one row a line under one header, and no totals."
)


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


class SchemaReader:
    """Reads a file with the training schema: the `required` columns, and the `optional` ones that it has."""

    def __init__(self, source: Source, schema: Schema, required: Sequence[str], optional: Iterable[str | None]) -> None:
        self.source = source
        self._schema = schema
        column_names = _column_names(source, schema)
        self._names = Names(column_names)
        self._positions = {name: position for position, name in enumerate(column_names)}
        present = [name for name in optional if name and self._names.get(name)]
        positions = self._find_columns([*required, *present])
        # A row is predicted as it would be in its own file. Rows that are scored need a target, as in training.
        target = [name for name in required if name == schema.target]
        source.require_throughout(required if source.keeps_empty_rows else target)
        for name, position in positions.items():
            if source.names[position] in source.durations:
                self._check_takes_seconds(name)
        formats = schema.formats
        if source.delimiter != schema.dialect.delimiter:
            # The training file's decimal mark says nothing about a file in another dialect.
            formats = {name: replace(column_format, decimal=None) for name, column_format in formats.items()}
        self._inferrer = TypeInferrer(source, positions, formats, schema.missing, is_later=True)

    def read(self, batch: Batch | None = None, start: int = 0) -> TypedFile:
        """Read the whole file, or one batch of it that begins at row `start`."""
        columns, size = self._inferrer.read(batch, start)
        if not size:
            raise self.source.no_rows_error()
        self._check_scales(columns)
        for name, labels in self._schema.dialect.value_labels.items():
            if name in columns and columns[name].type == "categorical":
                columns[name] = self._with_labels(columns[name], labels)
        if batch is None and self._schema.target in columns:
            # One row of totals would swamp a score. Among predictions it does no harm.
            for span in self.source.text_spans(size):
                check_last_row_is_data(list(columns.values()), span, self.source.locate)
        return TypedFile(self.source.label, columns, size, self.source.locate, self._inferrer.findings)

    def keep_as_written(self, names: Sequence[str], *, with_id: bool = True) -> dict[str, int]:
        """Have any id and these columns passed through as text, and return their positions in a batch."""
        kept = self._names.split(names)
        if with_id and self._schema.id and (own_name := self._names.get(self._schema.id)):
            kept = [self._schema.id, *(name for name in kept if name != own_name)]
        positions = self._find_columns(kept)
        self.source.kept_as_text.update(positions.values())
        return positions

    def _find_columns(self, names: Sequence[str]) -> dict[str, int]:
        found = {name: match for name in names if (match := self._names.get(name)) is not None}
        if absent := [name for name in names if name not in found]:
            unknown_to_training = [name for name in self.source.names if name not in self._schema.dialect.names]
            hint = did_you_mean(absent[0], unknown_to_training) or f"Its columns are {listed(self.source.names, 15)}."
            raise DataError(f"There is no column {listed(absent)}.", hint=hint, where=self.source.label)
        return {name: self._positions[match] for name, match in found.items()}

    def _with_labels(self, column: Column, labels: Mapping[str, str]) -> Column:
        """The column with its codes replaced by the labels of training. A value that is a label already stays."""
        cells = column.cells
        texts = list(labels.values())
        as_code = level_positions(cells.values, list(labels))
        as_label = level_positions(cells.values, texts)
        is_code, is_label = as_code < len(texts), as_label < len(texts)
        is_ambiguous = is_code & is_label & (as_code != as_label)
        shows_labels = self._names.get(column.name) in self.source.value_labels or (is_label & ~is_code).any()
        if is_ambiguous.any() and not shows_labels:
            raise DataError(
                f"In training, '{cells.example(is_ambiguous)}' in '{column.name}' was both a code and another's label.",
                hint="Give a Stata, SPSS or SAS file with its value labels.",
                where=self.source.label,
            )
        values = cells.values.to_pylist()
        for index in np.flatnonzero(is_code & ~is_label):
            values[index] = texts[int(as_code[index])]
        relabelled = Distinct.from_chunks([pa.array(values, pa.string())])
        return replace(column, contents=Distinct(relabelled.values, look_up(relabelled.codes, cells.codes, -1)))

    def _check_takes_seconds(self, name: str) -> None:
        """Refuse typed durations for a column that training knew neither as durations nor as levels of seconds."""
        trained = self._schema.formats[name]
        if trained.type in ("numeric", "date"):
            takes_seconds = trained.notation in DURATIONS or seconds_in(trained.unit) is not None
        else:
            levels = (level for feature in self._schema.features if feature.name == name for level in feature.levels)
            takes_seconds = all(as_number(level) is not None for level in levels)
        if not takes_seconds:
            problem = f"'{name}' holds durations, but training did not read it as amounts of time."
            raise DataError(problem, hint="Write the column as it was in training.", where=self.source.label)

    def _check_scales(self, columns: Mapping[str, Column]) -> None:
        for name, column in columns.items():
            scale = column.format.scale
            training_scale = self._schema.formats[name].scale
            if scale and training_scale and scale != training_scale:
                raise DataError(
                    f"'{name}' holds {_SCALES[scale]}, but in training it held {_SCALES[training_scale]}.",
                    hint="12% is read as 12, so the two differ a hundredfold. Write the column as it was in training.",
                    where=self.source.label,
                )


def _column_names(source: Source, schema: Schema) -> list[str]:
    """The file's column names. Without a header, a file that lacks one column is taken to lack the target."""
    training_names = schema.dialect.names
    if source.has_header or len(source.names) == len(training_names):
        return source.names
    names = [name for name in training_names if name != schema.target]
    if len(names) != len(source.names):
        problem = f"There is no header, and {len(source.names)} columns where training had {len(training_names)}."
        raise DataError(problem, hint="Give the same columns, with or without the target.", where=source.label)
    return names


@contextmanager
def open_with_schema(
    data: Any,
    schema: Schema,
    required: Sequence[str],
    optional: Iterable[str | None] = (),
    *,
    labelled: bool,
    key: str = "",
) -> Iterator[SchemaReader]:
    """Open a path or DataFrame to be read as the training file was.

    `labelled` rows are there to be scored. Others are predicted, and the empty ones keep their place.
    """
    try:
        with open_source(data, Data(missing=list(schema.missing)), schema.dialect, key) as source:
            source.keeps_empty_rows = not labelled
            if key == _TEST_PATH and schema.target and not Names(_column_names(source, schema)).get(schema.target):
                raise _unlabelled_test_file_error(source, schema.target)
            yield SchemaReader(source, schema, required, optional)
    except ReadingError as error:
        # Its hint names a setting, and those were fixed in training.
        error.hint = _CORRECT_THE_FILE
        raise


def read_test_file(path: Any, schema: Schema, training_file: TypedFile) -> TypedFile:
    """Read `data.test_path`, which needs the target, weight, group and time as well as the features."""
    with_a_role = (schema.target, schema.weight, schema.group, schema.time, schema.time_within)
    required = schema.inputs + [name for name in with_a_role if name]
    with open_with_schema(path, schema, required, labelled=True, key=_TEST_PATH) as reader:
        file = reader.read()
        if schema.target and file.columns[schema.target].is_missing.all():
            raise _unlabelled_test_file_error(reader.source, schema.target)
        if reader.source.has_header:
            # Duplicates of a training row are known by every column that both files have.
            shared = {
                name: column.format
                for name, column in training_file.columns.items()
                if name not in file.columns and name in reader.source.names
            }
            file.columns |= read_unused_columns(reader.source, shared, list(schema.missing))
        return file


def _unlabelled_test_file_error(source: Source, target: str) -> DataError:
    return DataError(
        f"{source.label} has no values of '{target}', so it cannot score the model.",
        hint="To predict its rows, remove data.test_path, fit, and give the file to `mlrun predict --data`.",
        key=_TEST_PATH,
    )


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
