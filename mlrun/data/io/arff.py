"""Reads Weka's ARFF files, dense or sparse."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import islice

from mlrun.core.errors import DataError
from mlrun.data.io.source import INSTANCE_WEIGHT, Batch, FileDialect, Line, Source
from mlrun.data.io.text_file import TextFile

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s]+")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|\\.|[^%])*+")
_WEIGHT = re.compile(r"(?<=[,\s}])\{\s*+([-+\d.eE]++)\s*+\}$")
_ESCAPE = re.compile(r"\\(u[0-9a-cA-C][0-9a-fA-F]{3}|[0-3][0-7]{2}|.)")
_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")

# A date's format is that of Java's SimpleDateFormat: quoted text, runs of one letter, and other characters.
_DATE_FIELD = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
# A run that is not listed goes by its letter.
_STRPTIME_CODES = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A", "E": "%a"},
    **{"H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f", "Z": "%z", "X": "%z", "z": "%z", "%": "%%"},
}
# Java reads these where strptime wants a bare offset: UTC, GMT+09:00.
_UTC = re.compile(r"(?:UTC|GMT)([-+])?")
# Java puts a two-digit year at most this many years ahead.
_MOST_YEARS_AHEAD = 20


class ArffSource(Source):
    """An ARFF file, whose attributes declare their types. Its instance weights, if any, are one more column."""

    delimiter = ","

    def __init__(self, file: TextFile, dialect: FileDialect) -> None:
        self._file = file
        self._as_declared = dialect.as_declared
        raw_names: list[str] = []
        kinds: list[str] = []
        lines = self._lines()
        for number, line in lines:
            if line.lower().startswith("@data") and kinds:
                self._data_line = number
                break
            if attribute := _ATTRIBUTE.fullmatch(line):
                raw_names.append(self._unquote(attribute[1]))
                kinds.append(attribute[2])
                if attribute[2].lower().startswith("relational"):
                    problem = f"'{raw_names[-1]}' is relational: each of its values is a table."
                    raise DataError(problem, hint="Flatten it to one row for each case.", where=file.path.name)
        else:
            hint = "An ARFF file has @attribute lines, then @data."
            raise DataError("There is no @data section.", hint=hint, where=file.path.name)
        self._has_weights = INSTANCE_WEIGHT in dialect.names or any(_split_weight(line)[1] for _, line in lines)
        super().__init__(file.path.name, raw_names + [INSTANCE_WEIGHT] * self._has_weights)
        # What a sparse row leaves out is 0, or the first level.
        self._defaults = ["0"] * len(kinds)
        self._date_formats: dict[int, str] = {}
        for position, kind in enumerate(kinds):
            name = self.names[position]
            if kind.startswith("{"):
                self.declared_types[name] = "categorical"
                self._defaults[position] = next(iter(self._split_values(kind.strip("{}"))), "")
            elif kind.lower().startswith(_NUMERIC):
                self.declared_types[name] = "numeric"
            elif kind.lower().startswith("date") and self._as_declared:
                self._defaults[position] = "1970-01-01T00:00:00"
                written = self._unquote(kind[len("date") :].strip())
                self.declared_types[name] = "numeric" if _is_time_of_day(_strptime_format(written)) else "date"
                if written:
                    self._date_formats[position] = written

    def batches(self) -> Iterator[Batch]:
        return self.rows_to_batches(line.cells for line in self._rows())

    def locate(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._rows(), row, None)).number}"

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._file.open() as text:
            for number, line in enumerate(map(str.strip, text), 1):
                if self._as_declared and "%" in line and (before_comment := _BEFORE_COMMENT.match(line)):
                    line = before_comment[0].rstrip()
                if line and not line.startswith("%"):
                    yield number, line

    def _rows(self) -> Iterator[Line]:
        for number, line in self._lines():
            if number <= self._data_line:
                continue
            values, weight = _split_weight(line)
            cells = self._expand_sparse(values) if values.startswith("{") else self._split_values(values)
            if len(cells) != len(self._defaults):
                raise DataError(
                    f"This row does not have one value for each of the {len(self._defaults)} attributes.",
                    hint="Correct or remove it. A value with a space, a comma or a % needs quotes.",
                    where=f"{self.label}, line {number}",
                )
            for position in self._date_formats:
                if cells[position] not in ("?", self._defaults[position]):
                    cells[position] = self._read_date(cells[position], position, number)
            yield Line(number, [*cells, weight or "1"] if self._has_weights else cells)

    def _read_date(self, value: str, position: int, line_number: int) -> str:
        written = self._date_formats[position]
        try:
            return _to_iso_date(value, _strptime_format(written))
        except (ValueError, re.error) as error:
            raise DataError(
                f"'{value}' in '{self.names[position]}' cannot be read with the declared date format {written}.",
                hint="Correct the value or the @attribute line. Without a format there, usual dates are recognised.",
                where=f"{self.label}, line {line_number}",
            ) from error

    def _expand_sparse(self, line: str) -> list[str]:
        """The cells of a row such as `{0 2.5, 3 yes}`, or none if it is malformed."""
        items = self._split_values(line.strip("{}"))
        if len(items) % 2:
            return []
        cells = self._defaults.copy()
        for position, value in zip(items[::2], items[1::2], strict=True):
            if not position.isdecimal() or int(position) >= len(cells):
                return []
            cells[int(position)] = value
        return cells

    def _split_values(self, line: str) -> list[str]:
        return [self._unquote(value) for value in _VALUE.findall(line)]

    def _unquote(self, value: str) -> str:
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        return _ESCAPE.sub(_unescape if self._as_declared else r"\1", value[1:-1]) if is_quoted else value


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _CONTROL_CHARACTERS.get(code, code)
    return chr(int(code[1:], 16) if code.startswith("u") else int(code, 8))


def _split_weight(line: str) -> tuple[str, str]:
    """A row's values, and its weight or "": `1,a,{3}` has the weight 3."""
    weight = _WEIGHT.search(line) if line.endswith("}") else None
    return (line[: weight.start()].rstrip(", \t"), weight[1]) if weight else (line, "")


@cache
def _strptime_format(java_format: str) -> str:
    """Translate a date format. A letter without a counterpart is left for strptime to refuse."""

    def translate(field: re.Match[str]) -> str:
        text = field[0]
        if text.startswith("'"):
            return text[1:-1].replace("%", "%%") or "'"
        return _STRPTIME_CODES.get(text) or _STRPTIME_CODES.get(text[0], "%!")

    return _DATE_FIELD.sub(translate, java_format)


def _is_time_of_day(date_format: str) -> bool:
    return bool(date_format) and not re.search("%[yYmbBdj]", date_format)


def _to_iso_date(value: str, date_format: str) -> str:
    """The date in ISO 8601, or the seconds of a time of day."""
    if "%z" in date_format:
        value = _UTC.sub(lambda zone: zone[1] or "Z", value)
    if "%y" in date_format.lower():
        moment = datetime.strptime(value, date_format)
    else:
        moment = datetime.strptime(f"1970 {value}", f"%Y {date_format}")
        if _is_time_of_day(date_format):
            return f"{(moment - moment.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds():.6f}"
    if "%y" in date_format and moment.year > datetime.now().year + _MOST_YEARS_AHEAD:
        moment = moment.replace(year=moment.year - 100)
    return moment.isoformat()
