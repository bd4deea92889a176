"""Weka's ARFF files, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice

from mlrun.core.errors import DataError
from mlrun.data.io.head import Line
from mlrun.data.io.source import Batch, Source
from mlrun.data.io.text_file import TextFile

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s]+")
_NUMERIC = ("numeric", "real", "integer")


class Arff(Source):
    delimiter = ","

    def __init__(self, file: TextFile) -> None:
        self._file = file
        attributes: list[tuple[str, str]] = []
        for number, line in self._lines():
            if line.lower().startswith("@data") and attributes:
                self._data_line = number
                break
            if attribute := _ATTRIBUTE.fullmatch(line):
                attributes.append((_unquoted(attribute[1]), attribute[2]))
        else:
            hint = "An ARFF file has @attribute lines, then @data."
            raise DataError("There is no @data section.", hint=hint, where=file.path.name)
        super().__init__(file.path.name, [name for name, _ in attributes])
        # What a sparse row leaves out is 0, or the first level.
        self._defaults = ["0"] * len(attributes)
        for position, (name, (_, kind)) in enumerate(zip(self.names, attributes, strict=True)):
            if kind.startswith("{"):
                self.declared[name] = "categorical"
                self._defaults[position] = next(iter(_values(kind.strip("{}"))), "")
            elif kind.lower().startswith(_NUMERIC):
                self.declared[name] = "numeric"

    def batches(self) -> Iterator[Batch]:
        return self.batches_of(line.cells for line in self._rows())

    def locate(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._rows(), row, None)).number}"

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._file.open() as text:
            for number, line in enumerate(map(str.strip, text), 1):
                if line and not line.startswith("%"):
                    yield number, line

    def _rows(self) -> Iterator[Line]:
        for number, line in self._lines():
            if number > self._data_line:
                cells = self._sparse(_values(line.strip("{}"))) if line.startswith("{") else _values(line)
                if len(cells) != len(self.names):
                    raise DataError(
                        f"This row does not have one value for each of the {len(self.names)} attributes.",
                        hint="Correct or remove it. A value with a space or a comma needs quotes.",
                        where=f"{self.label}, line {number}",
                    )
                yield Line(number, cells)

    def _sparse(self, pairs: list[str]) -> list[str]:
        """No cells at all where the pairs of position and value are malformed."""
        cells = self._defaults.copy()
        if len(pairs) % 2 or not all(at.isdecimal() and int(at) < len(cells) for at in pairs[::2]):
            return []
        for at, value in zip(pairs[::2], pairs[1::2], strict=True):
            cells[int(at)] = value
        return cells


def _values(line: str) -> list[str]:
    return [_unquoted(value) for value in _VALUE.findall(line)]


def _unquoted(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value
