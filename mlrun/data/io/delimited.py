"""CSV and its relatives. Arrow reads the regular rows, and the csv module takes over where they stop."""

import re
from collections.abc import Iterator
from itertools import islice

from mlrun.config.settings import Data
from mlrun.data.io import quoting
from mlrun.data.io.blocks import Blocks
from mlrun.data.io.dialect import DELIMITER_NAMES, NONE, SPACES, checked_delimiter, find_delimiter, split_lines
from mlrun.data.io.grid import Grid
from mlrun.data.io.head import HEAD_ROWS, Line
from mlrun.data.io.source import FILE_DIALECT, Batch, FileDialect
from mlrun.data.io.text_file import TextFile

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_HEAD_CHARACTERS = 200_000


class Delimited(Grid):
    def __init__(self, file: TextFile, settings: Data, habits: FileDialect) -> None:
        self._file = file
        with file.open() as text:
            head = text.readlines(_HEAD_CHARACTERS)[:HEAD_ROWS]
            head += islice(text, max(0, 10 - len(head)))
        self._requote = quoting.for_double_quotes(head)
        head = [*map(self._requote, head)] if self._requote else head
        sep_line = _SEP_LINE.fullmatch(head[0]) if head else None
        self._has_sep_line = sep_line is not None
        if settings.delimiter or sep_line:
            self.delimiter = checked_delimiter(settings.delimiter or (sep_line[1] if sep_line else ""))
        else:
            self.delimiter = find_delimiter(head, habits.delimiter)
        self._requote = self._requote or quoting.for_single_quotes(head, self.delimiter)
        # Arrow would take the quotes of `a, "b"` as part of the value.
        self._needs_csv_module = self._requote is not None or any(f'{self.delimiter} "' in line for line in head)
        super().__init__(file.path.name, settings, habits)

        self.expected_rows = file.path.stat().st_size * len(head) // sum(map(len, head))

        said = [] if file.is_utf8 else [file.encoding.replace("_", "-")]
        if self.delimiter not in (",", NONE):
            said.append(f"{DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))}-separated")
        if self._requote:
            said.append("unusually quoted")
        if said:
            self.note(FILE_DIALECT(f"{self.label}: read as {', '.join(said)} text."))

    def lines(self) -> Iterator[Line]:
        with self._file.open() as text:
            lines = map(self._requote, text) if self._requote else text
            yield from islice(split_lines(lines, self.delimiter, self._file.path.name), self._has_sep_line, None)

    def raw_batches(self) -> Iterator[Batch]:
        done = 0
        if self._suits_arrow():
            lines_before = self.layout.first_data_line - 1
            blocks = Blocks(self._file, self.delimiter, len(self.head[0].cells), len(self.names), lines_before)
            for batch in blocks.batches(self.parsed_types, self.number_gaps):
                if batch is None:
                    break
                if len(batch[0]):
                    done += len(batch[0])
                    yield batch
            else:
                return
        yield from self.batches_of(line.cells for line in islice(self.body(), done, None))

    def _suits_arrow(self) -> bool:
        is_simple = self.delimiter != SPACES and self.delimiter.isascii() and not self._needs_csv_module
        is_wide_enough = bool(self.head) and len(self.head[0].cells) >= len(self.names)
        return is_simple and is_wide_enough and not self.skips_data_lines()
