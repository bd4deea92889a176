"""What delimited files and spreadsheets share: rows of text under a header, among lines that are not data."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from mlrun.config.data_settings import Data
from mlrun.core.errors import DataError, ReadingError
from mlrun.core.findings import FindingKind
from mlrun.core.wording import counted, listed, quoted
from mlrun.data.io.comments import MAX_COMMENT_LINES, is_marked
from mlrun.data.io.dialect import WHITESPACE
from mlrun.data.io.header import SAMPLE_LINES, find_layout
from mlrun.data.io.non_data import (
    MAX_FOOTER_ROWS,
    Footer,
    find_empty_rows,
    find_footers,
    find_repeated_headers,
    is_comment,
    is_footnote,
    is_spaced_comment,
    without_end_mark,
)
from mlrun.data.io.source import Batch, FileDialect, Line, Source
from mlrun.data.types.cells import as_strings, select

SKIPPED_LINES = FindingKind(
    "skipped-lines",
    "info",
    "Lines that are not data were passed over: titles, units, empty rows, a repeated header, totals or a footer.",
    "If that is wrong, set data.header to the header's line, or correct the lines in the file.",
)
COMMENTED_HEADER = FindingKind(
    "commented-header",
    "info",
    "The names of the columns were taken from a line that begins with #.",
    "If it is only a comment, set data.header to the header's line, or to false if there is none.",
)
EMPTY_ROWS = FindingKind(
    "empty-rows",
    "info",
    "Rows in which every cell is empty got a prediction too, so that the output lines up with the input.",
    "These predictions rest on no values. Delete the rows from the file if they are only spacing.",
)

# In a table so wide that its first lines hold this many cells, fewer lines are searched for the header.
_MAX_SAMPLE_CELLS = 20_000
_WIDE_SAMPLE_LINES = 20


class TextTable(Source):
    """A source made of lines. Each is read whole, or named in a finding or an error; none is padded or shifted."""

    def __init__(self, label: str, settings: Data, dialect: FileDialect) -> None:
        self._skip_lines = settings.skip_lines
        self._skip_texts = set(dialect.skipped)
        first_lines = self._read_first_lines(settings.header)
        self.layout = find_layout(first_lines, settings, label, dialect)
        self.has_header = self.layout.has_header
        self.first_rows = [line for line in first_lines if line.number >= self.layout.first_data_line]
        # The positions, among the rows of `raw_batches`, of those that turned out not to be data.
        self._dropped: list[int] = []
        super().__init__(label, self.layout.names)
        self._report_skipped(self.layout.skipped, "before the data")
        if number := self.layout.header_comment:
            self.report(COMMENTED_HEADER(f"{label}: the comment on line {number} is the header: {listed(self.names)}."))

    @abstractmethod
    def lines(self) -> Iterator[Line]:
        """Yield every row of the file. An empty line has no cells."""

    def body(self) -> Iterator[Line]:
        """Yield the rows below the header, all as wide as it, without blank lines, comments and footnotes."""
        width = len(self.names)
        footnotes: list[Line] = []
        comments: list[Line] = []
        last_data_line = 0
        first_row = next((line.cells for line in self.first_rows if not is_marked(line.text)), [])
        for line in self._kept_lines():
            if line.number < self.layout.first_data_line:
                continue
            count = len(line.cells)
            if self.delimiter == WHITESPACE and is_spaced_comment(line.cells, first_row):
                comments.append(line)
            elif count == width or (count > width and line.width <= width):
                if footnotes and line.filled:
                    # More data follows, so that was no footnote.
                    raise self._ragged_row_error(footnotes[0])
                last_data_line = line.number
                yield line if count == width else Line(line.number, line.cells[:width])
            elif not line.filled:
                # Delimiters make an empty row. A line of nothing but spaces is blank.
                if count > 1:
                    yield Line(line.number, [""] * width)
            elif is_comment(line.cells, width):
                comments.append(line)
            elif count > width or is_marked(line.cells[0]):
                raise self._ragged_row_error(line)
            elif footnotes or is_footnote(line.cells, is_set_apart=line.number > last_data_line + 1):
                footnotes.append(line)
            else:
                raise self._ragged_row_error(line)
        self._report_skipped(comments, "of comment")
        self._report_skipped(footnotes, "after the data")

    def raw_batches(self) -> Iterator[Batch]:
        """Yield the rows of `body` as batches, which may still hold empty rows, repeated headers and totals."""
        return self.rows_to_batches(line.cells for line in self.body())

    def batches(self) -> Iterator[Batch]:
        self._dropped = []
        header = self.layout.names if self.has_header else []
        start = 0
        empty_rows_kept = 0
        skipped = Counter[str]()
        for batch, is_last in self._batches_with_whole_end():
            is_empty = find_empty_rows(batch)
            is_header = find_repeated_headers(batch, header)
            is_dropped = is_empty | is_header
            if is_last:
                for footer in find_footers(batch, is_empty):
                    self._report_footer(footer, start)
                    is_dropped[footer.position] = True
            if self.keeps_empty_rows:
                # Empty rows after the last row of data are padding all the same.
                end = np.flatnonzero(~is_dropped).max(initial=0) if is_last else len(is_dropped)
                is_dropped[:end] &= ~is_empty[:end]
                empty_rows_kept += int(is_empty[:end].sum())
            skipped["empty row"] += int((is_empty & is_dropped).sum())
            skipped["repeated header"] += int(is_header.sum())
            self._dropped += (start + np.flatnonzero(is_dropped)).tolist()
            start += len(is_dropped)
            if not is_dropped.all():
                yield [select(column, ~is_dropped) for column in batch] if is_dropped.any() else batch
        if counts := [counted(count, noun) for noun, count in skipped.items() if count]:
            self.report(SKIPPED_LINES(f"{self.label}: passed over {' and '.join(counts)}."))
        if empty_rows_kept:
            rows = counted(empty_rows_kept, "row")
            self.report(EMPTY_ROWS(f"{self.label}: predicted {rows} in which every cell is empty."))

    def locate(self, row: int) -> str:
        for position in self._dropped:
            if position <= row:
                row += 1
        return f"{self.label}, line {self._line_number(row)}"

    def cell_types(self) -> list[pa.DataType]:
        return [pa.string()] * len(self.names)

    def text_spans(self, rows: int) -> list[range]:
        return [range(rows)]

    def skips_data_lines(self) -> bool:
        """Whether `data.skip_lines` may leave out lines below the header."""
        return bool(self._skip_texts) or max(self._skip_numbers, default=0) >= self.layout.first_data_line

    def _read_first_lines(self, header: int | bool | None) -> list[Line]:
        header_line = 0 if header is None or isinstance(header, bool) else header
        comments: list[Line] = []
        lines: list[Line] = []
        cells = 0
        for line in self._kept_lines():
            # Opening comments do not count towards the sample.
            if not lines and len(comments) < MAX_COMMENT_LINES and (not line.filled or is_marked(line.filled[0])):
                comments.append(line)
                continue
            lines.append(line)
            cells += len(line.cells)
            wanted = SAMPLE_LINES if cells < _MAX_SAMPLE_CELLS else _WIDE_SAMPLE_LINES
            if len(lines) >= header_line + wanted:
                break
        return comments + lines

    @cached_property
    def _skip_numbers(self) -> set[int]:
        """`data.skip_lines`, all counted from the start."""
        if min(self._skip_lines, default=0) >= 0:
            return set(self._skip_lines)
        last = max((line.number for line in self.lines() if line.filled), default=0)
        return {number if number >= 0 else last + 1 + number for number in self._skip_lines}

    def _kept_lines(self) -> Iterator[Line]:
        for line in self.lines():
            if line.number in self._skip_numbers:
                if line.text not in self.skipped_text:
                    self.skipped_text += (line.text,)
            elif self._skip_texts and line.filled and line.text in self._skip_texts:
                continue
            elif line.cells:
                yield line

    def _batches_with_whole_end(self) -> Iterator[tuple[Batch, bool]]:
        """Yield each batch, and whether it is the last, which holds any footers and padding and some rows of data."""
        raw = self.raw_batches()
        batch = next(raw, None)
        if batch is None:
            return
        for following in raw:
            may_be_padding = self.keeps_empty_rows and find_empty_rows([cells[-1:] for cells in batch])[0]
            if may_be_padding or len(following[0]) <= MAX_FOOTER_ROWS:
                pairs = zip(batch, following, strict=True)
                batch = [pa.concat_arrays([as_strings(upper), as_strings(lower)]) for upper, lower in pairs]
            else:
                yield batch, False
                batch = following
        yield [*batch[:-1], without_end_mark(batch[-1])], True

    def _line_number(self, raw_row: int) -> int:
        return next(islice(self.body(), raw_row, None)).number

    def _ragged_row_error(self, line: Line) -> DataError:
        count = max(line.width, min(len(line.cells), len(self.names)))
        return ReadingError(
            f"This row has {counted(count, 'field')}, but the table has {counted(len(self.names), 'column')}: "
            f"{listed(line.cells, 4)}.",
            hint=f"Correct it (a value that holds the delimiter needs quotes), or leave it out with "
            f"data.skip_lines: [{line.number}]. If the columns are wrong, set data.delimiter or data.header.",
            where=f"{self.label}, line {line.number}",
        )

    def _report_footer(self, footer: Footer, batch_start: int) -> None:
        if not footer.is_certain:
            number = self._line_number(batch_start + footer.position)
            raise ReadingError(
                f"This row is labelled as a total, but does not add up the rows above it: {quoted(footer.text)}.",
                hint=f"If it is not data, set data.skip_lines: [{number}]. If it is, move it up.",
                where=f"{self.label}, line {number}",
            )
        self.report(SKIPPED_LINES(f"{self.label}: passed over a closing line: {quoted(footer.text)}."))

    def _report_skipped(self, lines: list[Line], place: str) -> None:
        if lines:
            texts = listed([line.text for line in lines], 3)
            which = f"{counted(len(lines), 'line')} {place}, from line {lines[0].number}"
            self.report(SKIPPED_LINES(f"{self.label}: passed over {which}: {texts}."))
