"""CSV and its relatives. Arrow reads the regular rows, and the csv module takes over where they stop."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from mlrun.config.settings import Data
from mlrun.data.arrays import string_bytes
from mlrun.data.formats.dialect import DELIMITER_NAMES, NONE, SPACES, find_delimiter, given_delimiter, split_lines
from mlrun.data.formats.grid import Grid
from mlrun.data.formats.layout import HEAD_ROWS, Line
from mlrun.data.formats.source import FILE_DIALECT, Batch, Habits
from mlrun.data.formats.text_file import TextFile, open_bytes

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_HEAD_CHARACTERS = 200_000
_BLOCK_BYTES = 1 << 21
_BLOCK_BYTES_PER_COLUMN = 1 << 13


class Delimited(Grid):
    def __init__(self, file: TextFile, settings: Data, habits: Habits) -> None:
        self._file = file
        with file.open() as text:
            head = text.readlines(_HEAD_CHARACTERS)[:HEAD_ROWS]
            head += islice(text, max(0, 10 - len(head)))
        sep_line = _SEP_LINE.fullmatch(head[0]) if head else None
        self._has_sep_line = sep_line is not None
        if settings.delimiter or sep_line:
            self.delimiter = given_delimiter(settings.delimiter or (sep_line[1] if sep_line else ""))
        else:
            self.delimiter = find_delimiter(head, habits.delimiter)
        # Arrow would take the quotes of `a, "b"` as part of the value.
        self._has_padded_quotes = any(f'{self.delimiter} "' in line for line in head)
        super().__init__(file.path.name, settings, habits)

        said = [] if file.is_utf8 else [file.encoding.replace("_", "-")]
        if self.delimiter not in (",", NONE):
            said.append(f"{DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))}-separated")
        if said:
            self.note(FILE_DIALECT(f"{self.label}: read as {', '.join(said)} text."))

    def lines(self) -> Iterator[Line]:
        with self._file.open() as text:
            yield from islice(split_lines(text, self.delimiter, self._file.path.name), self._has_sep_line, None)

    def raw_batches(self, start: int = 0) -> Iterator[Batch]:
        if self._suits_arrow():
            for batch in self._arrow_batches():
                if batch is None:
                    break
                start += len(batch[0])
                yield batch
            else:
                return
        yield from super().raw_batches(start)

    def _suits_arrow(self) -> bool:
        is_simple = self.delimiter != SPACES and self.delimiter.isascii() and not self._has_padded_quotes
        is_wide_enough = bool(self.head) and len(self.head[0].cells) >= len(self.names)
        return is_simple and is_wide_enough and not self.skips_data_lines()

    def _arrow_batches(self) -> Iterator[Batch | None]:
        """Ends with None at the first block whose rows need a closer look."""
        width = len(self.names)
        fields = [str(position) for position in range(len(self.head[0].cells))]
        options = {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=fields,
                skip_rows=self.layout.first_data_line - 1,
                block_size=max(_BLOCK_BYTES, width * _BLOCK_BYTES_PER_COLUMN),
                encoding="utf8" if self._file.is_utf8 else self._file.encoding,
                use_threads=False,
            ),
            "parse_options": pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        }
        try:
            with open_bytes(self._file.path) as stream, pyarrow.csv.open_csv(stream, **options) as reader:
                for block in reader:
                    columns = block.columns
                    has_extra = any(column.null_count < len(column) for column in columns[width:])
                    if has_extra or any(map(_spans_lines, columns)):
                        yield None
                    elif block.num_rows:
                        yield columns[:width]
        except pa.ArrowInvalid:
            yield None


def _spans_lines(cells: pa.Array) -> bool:
    """Such a value may be right, or two stray quotes may have merged rows; Arrow cannot tell."""
    contents = string_bytes(cells)[0].tobytes()
    return b"\n" in contents or b"\r" in contents
