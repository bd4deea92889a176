"""Reads Weka's ARFF files, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice

from mlrun.core.errors import DataError
from mlrun.data.io.source import Batch, Line, Source
from mlrun.data.io.text_file import TextFile

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s]+")
_NUMERIC = ("numeric", "real", "integer")


class ArffSource(Source):
    """An ARFF file, whose numeric and nominal attributes declare their types."""

    delimiter = ","

    def __init__(self, file: TextFile) -> None:
        self._file = file
        raw_names: list[str] = []
        kinds: list[str] = []
        for number, line in self._lines():
            if line.lower().startswith("@data") and kinds:
                self._data_line = number
                break
            if attribute := _ATTRIBUTE.fullmatch(line):
                raw_names.append(_unquote(attribute[1]))
                kinds.append(attribute[2])
        else:
            hint = "An ARFF file has @attribute lines, then @data."
            raise DataError("There is no @data section.", hint=hint, where=file.path.name)
        super().__init__(file.path.name, raw_names)
        # What a sparse row leaves out is 0, or the first level.
        self._defaults = ["0"] * len(kinds)
        for position, (name, kind) in enumerate(zip(self.names, kinds, strict=True)):
            if kind.startswith("{"):
                self.declared_types[name] = "categorical"
                self._defaults[position] = next(iter(_split_values(kind.strip("{}"))), "")
            elif kind.lower().startswith(_NUMERIC):
                self.declared_types[name] = "numeric"

    def batches(self) -> Iterator[Batch]:
        return self.rows_to_batches(line.cells for line in self._rows())

    def locate(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._rows(), row, None)).number}"

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._file.open() as text:
            for number, line in enumerate(map(str.strip, text), 1):
                if line and not line.startswith("%"):
                    yield number, line

    def _rows(self) -> Iterator[Line]:
        for number, line in self._lines():
            if number <= self._data_line:
                continue
            cells = self._expand_sparse(line) if line.startswith("{") else _split_values(line)
            if len(cells) != len(self.names):
                raise DataError(
                    f"This row does not have one value for each of the {len(self.names)} attributes.",
                    hint="Correct or remove it. A value with a space or a comma needs quotes.",
                    where=f"{self.label}, line {number}",
                )
            yield Line(number, cells)

    def _expand_sparse(self, line: str) -> list[str]:
        """The cells of a row such as `{0 2.5, 3 yes}`, or none if it is malformed."""
        items = _split_values(line.strip("{}"))
        if len(items) % 2:
            return []
        cells = self._defaults.copy()
        for position, value in zip(items[::2], items[1::2], strict=True):
            if not position.isdecimal() or int(position) >= len(cells):
                return []
            cells[int(position)] = value
        return cells


def _split_values(line: str) -> list[str]:
    return [_unquote(value) for value in _VALUE.findall(line)]


def _unquote(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value
