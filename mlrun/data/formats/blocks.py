"""The quick way through regular delimited text: blocks of whole lines, parsed by Arrow on a few threads."""

from collections import deque
from collections.abc import Iterator, Mapping, Set
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from mlrun.data.arrays import string_bytes
from mlrun.data.formats.non_data import empty_rows
from mlrun.data.formats.source import THREADS, Batch
from mlrun.data.formats.text_file import TextFile, open_bytes

_BLOCK_BYTES = 1 << 21
_BLOCK_BYTES_PER_COLUMN = 1 << 12


@dataclass(frozen=True)
class Blocks:
    file: TextFile
    delimiter: str
    # Each line has `fields` cells. Those past the first `width` are padding.
    fields: int
    width: int
    lines_before: int

    def batches(self, number_types: Mapping[int, pa.DataType], gaps: Set[str]) -> Iterator[Batch | None]:
        """None for a block whose rows need a closer look. The arguments may change between batches."""
        waiting: deque[Future[Batch | None]] = deque()
        with ThreadPoolExecutor(THREADS) as pool:
            for number, block in enumerate(self._blocks()):
                waiting.append(pool.submit(self._parsed, block, dict(number_types), list(gaps)))
                # The first batch is not kept waiting: it shows which columns the later ones can give as numbers.
                if not number or len(waiting) > THREADS:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def _blocks(self) -> Iterator[bytes]:
        size = max(_BLOCK_BYTES, self.width * _BLOCK_BYTES_PER_COLUMN)
        with self.file.open() as text:
            before = "".join(islice(text, self.lines_before))
            # Bytes that are already UTF-8 need no decoding, but then only \n is known as the end of a line.
            if not (self.file.is_utf8 and before.endswith("\n")):
                while block := text.read(size):
                    yield (block + text.readline()).encode()
                return
        with open_bytes(self.file.path) as stream:
            for _ in range(before.count("\n")):
                stream.readline()
            while contents := stream.read(size):
                yield contents + stream.readline()

    def _parsed(self, block: bytes, number_types: Mapping[int, pa.DataType], gaps: list[str]) -> Batch | None:
        columns = self._columns(block, number_types, gaps) if number_types else None
        # Only as text can a row of NA be told from an empty row.
        if columns is None or (gaps and empty_rows(columns).any()):
            columns = self._columns(block, {}, [])
        if columns is None or any(len(string_bytes(column)[0]) for column in columns[self.width :]):
            return None
        return None if b'"' in block and any(map(_spans_lines, columns)) else columns[: self.width]

    def _columns(self, block: bytes, number_types: Mapping[int, pa.DataType], gaps: list[str]) -> Batch | None:
        types = {str(position): number_types.get(position, pa.string()) for position in range(self.fields)}
        reading = pyarrow.csv.ReadOptions(column_names=list(types), block_size=len(block) + 1, use_threads=False)
        converting = pyarrow.csv.ConvertOptions(
            column_types=types, null_values=["", *gaps], strings_can_be_null=not gaps, check_utf8=not block.isascii()
        )
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block), reading, pyarrow.csv.ParseOptions(delimiter=self.delimiter), converting
            )
        except pa.ArrowInvalid:
            return None
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _spans_lines(cells: pa.Array) -> bool:
    """Such a value may be right, or two stray quotes may have merged rows; Arrow cannot tell."""
    contents = string_bytes(cells)[0].tobytes() if cells.type == pa.string() else b""
    return b"\n" in contents or b"\r" in contents
