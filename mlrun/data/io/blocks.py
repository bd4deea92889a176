"""The quick way through regular delimited text: blocks of whole lines, parsed by Arrow on a few threads."""

from collections import deque
from collections.abc import Iterator, Mapping, Set
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mlrun.data.arrays import string_bytes
from mlrun.data.io.non_data import empty_rows
from mlrun.data.io.source import Batch, reading_threads
from mlrun.data.io.text_file import TextFile, open_bytes

_BLOCK_BYTES = 1 << 21
_BLOCK_BYTES_PER_COLUMN = 1 << 12
_CACHED_BYTES = 1 << 17


@dataclass(frozen=True)
class Blocks:
    file: TextFile
    delimiter: str
    # Each line has `fields` cells. Those past the first `width` are padding.
    fields: int
    width: int
    lines_before: int

    def batches(self, parsed_types: Mapping[int, pa.DataType], gaps: Set[str]) -> Iterator[Batch | None]:
        """None for a block whose rows need a closer look. The arguments may change between batches."""
        blocks = self._blocks()
        # The first batch shows which columns the later ones can give as numbers or times.
        for block in islice(blocks, 1):
            yield self._parsed(block, dict(parsed_types), list(gaps))
        if (second := next(blocks, None)) is None:
            return
        threads = reading_threads()
        waiting: deque[Future[Batch | None]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for block in chain([second], blocks):
                waiting.append(pool.submit(self._parsed, block, dict(parsed_types), list(gaps)))
                if len(waiting) > threads:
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
            # The first block is parsed alone and as text, which is slow, so a large file starts with a short one.
            is_large = self.file.path.stat().st_size > 8 * size
            sizes = chain([size // 8 if is_large else size], repeat(size))
            while contents := stream.read(next(sizes)):
                yield contents + stream.readline()

    def _parsed(self, block: bytes, parsed_types: Mapping[int, pa.DataType], gaps: list[str]) -> Batch | None:
        if pa.int64() in parsed_types.values() and _has_leading_zero(block, self.delimiter):
            # Arrow would read the code 007 as the number 7.
            parsed_types = {position: kind for position, kind in parsed_types.items() if kind != pa.int64()}
        columns = self._columns(block, parsed_types, gaps) if parsed_types else None
        # Only as text can a row of NA be told from an empty row.
        if columns is None or (gaps and empty_rows(columns).any()):
            columns = self._columns(block, {}, [])
        if columns is None or any(len(string_bytes(column)[0]) for column in columns[self.width :]):
            return None
        return None if b'"' in block and any(map(_spans_lines, columns)) else columns[: self.width]

    def _columns(self, block: bytes, parsed_types: Mapping[int, pa.DataType], gaps: list[str]) -> Batch | None:
        types = {str(position): parsed_types.get(position, pa.string()) for position in range(self.fields)}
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


def _has_leading_zero(block: bytes, delimiter: str) -> bool:
    """Whether any cell may begin with a zero and another digit."""
    if block[:1] == b"0" and block[1:2].isdigit():
        return True
    contents = np.frombuffer(block, np.uint8)
    for start in range(0, len(contents), _CACHED_BYTES):
        part = contents[start : start + _CACHED_BYTES + 2]
        # Line ends, tabs, spaces and quotes all sort before the comma.
        found = part[:-2] <= ord(",")
        if delimiter > ",":
            found |= part[:-2] == ord(delimiter)
        found &= part[1:-1] == ord("0")
        if found.any() and (found & (part[2:] - ord("0") < 10)).any():
            return True
    return False


def _spans_lines(cells: pa.Array) -> bool:
    """Such a value may be right, or two stray quotes may have merged rows; Arrow cannot tell."""
    contents = string_bytes(cells)[0].tobytes() if cells.type == pa.string() else b""
    return b"\n" in contents or b"\r" in contents
