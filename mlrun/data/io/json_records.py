"""Reads JSON Lines, and JSON files that hold one array of records."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mlrun.core.errors import DataError
from mlrun.data.io.source import Batch, Source
from mlrun.data.io.text_file import TextFile

# Numbers keep the digits that they were written with.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
# Keys that hardly recur would make a table far larger than the file.
_MAX_CELLS_PER_VALUE = 100
_SMALL_TABLE_CELLS = 1_000_000
_PEEK_CHARACTERS = 1000
_HINT = 'Write one record a line, such as {"age": 41, "city": "Oslo"}, or one array of such records.'


class JsonSource(Source):
    """JSON records, with a column for each key that any of them has."""

    # JSON's numbers have a decimal point, like those of a comma-separated file.
    delimiter = ","

    def __init__(self, file: TextFile) -> None:
        self._file = file
        with file.open() as text:
            self._is_array = text.read(_PEEK_CHARACTERS).lstrip().startswith("[")
        keys: dict[str, Any] = {}
        values = 0
        for _, record in self._records():
            keys.update(record)
            values += len(record)
            self.expected_rows += 1
        if self.expected_rows * len(keys) > max(_MAX_CELLS_PER_VALUE * values, _SMALL_TABLE_CELLS):
            problem = f"The records have {len(keys):,} different keys, and few of them in common."
            raise DataError(problem, hint=_HINT, where=file.path.name)
        self._keys = list(keys)
        super().__init__(file.path.name, self._keys)

    def batches(self) -> Iterator[Batch]:
        rows = ([_as_text(record.get(key)) for key in self._keys] for _, record in self._records())
        return self.rows_to_batches(rows)

    def locate(self, row: int) -> str:
        number, _ = next(islice(self._records(), row, None))
        return self._place(number)

    def _place(self, number: int) -> str:
        unit = "record" if self._is_array else "line"
        return f"{self._file.path.name}, {unit} {number}"

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with self._file.open() as text:
            if self._is_array:
                numbered: Any = enumerate(self._decode(text.read(), None), 1)
            else:
                numbered = ((number, self._decode(line, number)) for number, line in enumerate(text, 1) if line.strip())
            for number, record in numbered:
                if not isinstance(record, dict):
                    raise DataError("This is not a record.", hint=_HINT, where=self._place(number))
                yield number, record

    def _decode(self, text: str, line: int | None) -> Any:
        try:
            return _DECODER.decode(text)
        except (json.JSONDecodeError, RecursionError) as error:
            where = f"{self._file.path.name}, line {line or getattr(error, 'lineno', 1)}"
            problem = getattr(error, "msg", "it is nested too deeply")
            raise DataError(f"This is not valid JSON: {problem}.", hint=_HINT, where=where) from error


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can hold half of a surrogate pair, as in text that was cut within an emoji. UTF-8 cannot.
    return text if text.isascii() else text.encode(errors="replace").decode()
