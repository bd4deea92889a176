"""Reads a file that comes after the training file: columns are matched by name and keep their training types."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from mlrun.config.settings import Data
from mlrun.core.errors import DataError, did_you_mean
from mlrun.core.wording import listed
from mlrun.data.dataset.rows import Part
from mlrun.data.dataset.schema import Schema
from mlrun.data.io.grid import Grid
from mlrun.data.io.opening import opened
from mlrun.data.io.source import Batch, Source
from mlrun.data.names import Names
from mlrun.data.types.inference import TypeInferrer
from mlrun.data.types.totals import refuse_last_sums

_SCALES = {"percent": "percentages, such as 12%", "fraction": "fractions, such as 0.12"}
_READING_HINT = (
    "This file is read with the settings of the training file, so correct it in the file: "
    "write numbers as 1234.5, dates as 2020-12-31 and missing values as empty cells, "
    "one row a line under one header, and no totals."
)


class LaterFile:
    def __init__(self, source: Source, schema: Schema, required: Sequence[str], optional: Iterable[str | None]) -> None:
        self.source = source
        self._schema = schema
        self._names = Names(source.names)
        self._position = {name: position for position, name in enumerate(source.names)}
        self._renumber_without_target()
        self.require(required)
        wanted = [*required, *(name for name in optional if name and self._names.get(name))]
        # The training file's decimal mark says nothing about a file in another dialect.
        is_alike = source.delimiter == schema.habits.delimiter
        forms = {name: form if is_alike else replace(form, decimal=None) for name, form in schema.forms.items()}
        positions = {name: self.position(name) for name in wanted}
        self._typist = TypeInferrer(source, positions, forms, schema.missing, is_later=True)

    def position(self, name: str) -> int:
        return self._position[self._names.get(name) or name]

    def require(self, names: Sequence[str]) -> None:
        if absent := [name for name in names if self._names.get(name) is None]:
            unused = [name for name in self.source.names if name not in self._schema.habits.names]
            raise DataError(
                f"There is no column {listed(absent)}.",
                hint=did_you_mean(absent[0], unused) or f"Its columns are {listed(self.source.names, 15)}.",
                where=self.source.label,
            )

    def read(self, batch: Batch | None = None, start: int = 0) -> Part:
        """The whole file, or one batch of it that begins at row `start`."""
        columns, size = self._typist.read(batch, start)
        if not size:
            raise self.source.has_no_rows()
        for name, column in columns.items():
            scale, trained = column.form.scale, self._schema.forms[name].scale
            if scale and trained and scale != trained:
                raise DataError(
                    f"'{name}' holds {_SCALES[scale]}, but in training it held {_SCALES[trained]}.",
                    hint="12% is read as 12, so the two differ a hundredfold. Write the column as it was in training.",
                    where=self.source.label,
                )
        if batch is None and isinstance(self.source, Grid) and self._schema.target in columns:
            # One such row would swamp a score. Among predictions it does no harm.
            refuse_last_sums(list(columns.values()), size, self.source.locate)
        return Part(self.source.label, columns, size, self.source.locate, self._typist.findings)

    def keep(self, written: Sequence[str]) -> dict[str, int]:
        """The positions of columns to pass through as they are written."""
        names = self._names.split(written)
        self.require(names)
        positions = {name: self.position(name) for name in names}
        self.source.kept_as_text.update(positions.values())
        return positions

    def _renumber_without_target(self) -> None:
        """Without a header, a file that lacks just the target has its later columns one place further left."""
        habits = self._schema.habits
        if self.source.has_header or len(self.source.names) == len(habits.names):
            return
        names = [name for name in habits.names if name != self._schema.target]
        if len(names) != len(self.source.names):
            problem = (
                f"There is no header, and {len(self.source.names)} columns where training had {len(habits.names)}."
            )
            raise DataError(problem, hint="Give the same columns, with or without the target.", where=self.source.label)
        self._names = Names(names)
        self._position = {name: position for position, name in enumerate(names)}


@contextmanager
def opened_later(
    data: Any,
    schema: Schema,
    required: Sequence[str],
    optional: Iterable[str | None] = (),
    *,
    labelled: bool,
    key: str = "",
) -> Iterator[LaterFile]:
    """`labelled` rows are there to be scored. Others are predicted, and the empty ones keep their place."""
    try:
        with opened(data, Data(missing=list(schema.missing)), schema.habits, key) as source:
            source.keeps_empty_rows = not labelled
            yield LaterFile(source, schema, required, optional)
    except DataError as error:
        if re.search(r" data\.\w", error.hint):
            error.hint = _READING_HINT
        raise
