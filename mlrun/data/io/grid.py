"""Rows of text cells under a header, as delimited files and sheets hold them."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from mlrun.config.settings import Data
from mlrun.core.errors import DataError, ReadingError
from mlrun.core.findings import FindingKind
from mlrun.core.wording import counted, listed, quoted
from mlrun.data.arrays import select
from mlrun.data.io.footers import CLOSING_ROWS, Footer, find_footers, is_note
from mlrun.data.io.head import HEAD_ROWS, Line
from mlrun.data.io.layout import find_layout
from mlrun.data.io.non_data import empty_rows, header_copies
from mlrun.data.io.source import Batch, FileDialect, Source
from mlrun.data.types.distinct import as_strings

SKIPPED_LINES = FindingKind(
    "skipped-lines",
    "info",
    "Lines that are not data were passed over: titles, units, empty rows, a repeated header, totals or a footer.",
    "If that is wrong, set data.header to the header's line, or correct the lines in the file.",
)
EMPTY_ROWS = FindingKind(
    "empty-rows",
    "info",
    "Rows in which every cell is empty got a prediction too, so that the output lines up with the input.",
    "These predictions rest on no values. Delete the rows from the file if they are only spacing.",
)


class Grid(Source):
    """Every row is either read whole or named in a finding or an error; none is padded or shifted."""

    def __init__(self, label: str, settings: Data, habits: FileDialect) -> None:
        self._skip_lines = settings.skip_lines
        self._skip_texts = set(habits.skipped)
        header_line = 0 if isinstance(settings.header, bool) else settings.header or 0
        head: list[Line] = []
        cells = 0
        for line in self._kept_lines():
            head.append(line)
            cells += len(line.cells)
            if len(head) >= header_line + (HEAD_ROWS if cells < 20_000 else 20):
                break
        self.layout = find_layout(head, settings, label, habits)
        self.has_header = self.layout.has_header
        self.head = [line for line in head if line.number >= self.layout.first_data_line]
        # Positions, among the rows of `raw_batches`, of those that turned out not to be data.
        self._dropped: list[int] = []
        super().__init__(label, self.layout.names)
        self._note_lines(self.layout.passed_over, "before the data")

    @abstractmethod
    def lines(self) -> Iterator[Line]:
        """Every row of the file. An empty line has no cells."""

    def raw_batches(self) -> Iterator[Batch]:
        """The rows of `body`."""
        return self.batches_of(line.cells for line in self.body())

    def batches(self) -> Iterator[Batch]:
        self._dropped = []
        start, passed_over, kept_empty = 0, Counter[str](), 0
        for batch, is_last in self._batches_with_whole_end():
            empty, copies = empty_rows(batch), header_copies(batch, self.layout.names if self.has_header else [])
            dropped = empty | copies
            for footer in find_footers(batch, empty) if is_last else ():
                self._note_footer(footer, start)
                dropped[footer.position] = True
            if self.keeps_empty_rows:
                end = np.flatnonzero(~dropped).max(initial=0) if is_last else len(dropped)
                dropped[:end] &= ~empty[:end]
                kept_empty += int(empty[:end].sum())
            passed_over.update({"empty row": int((empty & dropped).sum()), "repeated header": int(copies.sum())})
            self._dropped += (start + dropped.nonzero()[0]).tolist()
            start += len(dropped)
            if not dropped.all():
                yield [select(column, ~dropped) for column in batch] if dropped.any() else batch
        if said := [counted(count, noun) for noun, count in passed_over.items() if count]:
            self.note(SKIPPED_LINES(f"{self.label}: passed over {' and '.join(said)}."))
        if kept_empty:
            self.note(EMPTY_ROWS(f"{self.label}: predicted {counted(kept_empty, 'row')} in which every cell is empty."))

    def _batches_with_whole_end(self) -> Iterator[tuple[Batch, bool]]:
        """Each batch, and whether it is the last. That one holds any footers and padding, and some rows above them."""
        raw = self.raw_batches()
        batch = next(raw, None)
        if batch is None:
            return
        for following in raw:
            may_be_padding = self.keeps_empty_rows and empty_rows([cells[-1:] for cells in batch])[0]
            if may_be_padding or len(following[0]) <= CLOSING_ROWS:
                batch = [pa.concat_arrays(list(map(as_strings, pair))) for pair in zip(batch, following, strict=True)]
            else:
                yield batch, False
                batch = following
        yield batch, True

    def locate(self, row: int) -> str:
        for position in self._dropped:
            row += position <= row
        return f"{self.label}, line {next(islice(self.body(), row, None)).number}"

    @cached_property
    def skipped(self) -> set[int]:
        """`data.skip_lines`, all counted from the start."""
        if min(self._skip_lines, default=0) >= 0:
            return set(self._skip_lines)
        last = max((line.number for line in self.lines() if line.filled), default=0)
        return {number if number >= 0 else last + 1 + number for number in self._skip_lines}

    def _kept_lines(self) -> Iterator[Line]:
        for line in self.lines():
            if line.number in self.skipped:
                self.skipped_text = tuple(dict.fromkeys((*self.skipped_text, line.text)))
            elif line.cells and not (self._skip_texts and line.filled and line.text in self._skip_texts):
                yield line

    def skips_data_lines(self) -> bool:
        return bool(self._skip_texts) or max(self.skipped, default=0) >= self.layout.first_data_line

    def body(self) -> Iterator[Line]:
        """The rows below the header, all as wide as it, without empty lines and remarks."""
        width = len(self.names)
        notes: list[Line] = []
        comments: list[Line] = []
        last_row = 0
        for line in self._kept_lines():
            if line.number < self.layout.first_data_line:
                continue
            count = len(line.cells)
            if count == width or (count > width and line.extent <= width):
                if notes and line.filled:
                    raise self._ragged(notes[0])
                last_row = line.number
                yield line if count == width else Line(line.number, line.cells[:width])
            elif not line.filled:
                # A line of nothing but spaces is as blank as one without them.
                if count > 1:
                    yield Line(line.number, [""] * width)
            elif line.cells[0].startswith("#") and count < width:
                comments.append(line)
            elif count < width and (notes or is_note(line.cells, is_set_apart=line.number > last_row + 1)):
                notes.append(line)
            else:
                raise self._ragged(line)
        self._note_lines(comments, "of comment")
        self._note_lines(notes, "after the data")

    def _ragged(self, line: Line) -> DataError:
        count = max(line.extent, min(len(line.cells), len(self.names)))
        return ReadingError(
            f"This row has {counted(count, 'field')}, but there are {counted(len(self.names), 'column')}: "
            f"{listed(line.cells, 4)}.",
            hint=f"Correct it (a value that holds the delimiter needs quotes), or leave it out with "
            f"data.skip_lines: [{line.number}]. If the columns are wrong, set data.delimiter or data.header.",
            where=f"{self.label}, line {line.number}",
        )

    def _note_footer(self, footer: Footer, start: int) -> None:
        if not footer.is_certain:
            number = next(islice(self.body(), start + footer.position, None)).number
            raise ReadingError(
                f"This row is labelled as a total, but does not add up the rows above it: {quoted(footer.text)}.",
                hint=f"If it is not data, set data.skip_lines: [{number}]. If it is, move it up.",
                where=f"{self.label}, line {number}",
            )
        self.note(SKIPPED_LINES(f"{self.label}: passed over a closing line: {quoted(footer.text)}."))

    def _note_lines(self, lines: list[Line], place: str) -> None:
        if lines:
            texts = listed([line.text for line in lines], 3)
            which = f"{counted(len(lines), 'line')} {place}, from line {lines[0].number}"
            self.note(SKIPPED_LINES(f"{self.label}: passed over {which}: {texts}."))
