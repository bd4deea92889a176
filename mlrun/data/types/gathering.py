"""Collects the batches of a source into whole columns, holding text only where the numbers alone will not do."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

import pyarrow as pa

from mlrun.core.rows import Array
from mlrun.data.arrays import matches, string_bytes
from mlrun.data.io.source import Batch, Source
from mlrun.data.types.dates import TIME, exact_seconds
from mlrun.data.types.plain import PlainNumbers

_ZONE = r"Z$|:.*[-+]"


@dataclass
class Gathered:
    # None unless every cell so far was a plain number or missing.
    plain: PlainNumbers | None
    keeps_cells: bool
    # The seconds of each batch. None unless every cell so far was an ISO date or empty.
    times: list[Array] | None
    chunks: list[pa.Array] = field(default_factory=list)

    @property
    def is_lost(self) -> bool:
        return not (self.plain or self.times or self.keeps_cells)

    def add(self, cells: pa.Array, doubts_points: Callable[[], bool], *, is_first: bool) -> None:
        if self.plain is not None and not self.plain.add(cells, doubts_points):
            self.plain = None
        if self.times is not None:
            seconds = None if self.plain else exact_seconds([cells])
            self.times = None if seconds is None else [*self.times, seconds]
        self.keeps_cells |= is_first and not (self.plain or self.times)
        if self.keeps_cells:
            self.chunks.append(cells)


@dataclass(frozen=True)
class Gatherer:
    source: Source
    batches: Callable[[], Iterable[Batch]]
    missing: Collection[str]
    # Whether anything beyond the cells suggests decimal commas, and so that 1.234 may be thousands.
    expects_commas: bool

    def gather(
        self,
        positions: Mapping[str, int],
        as_text: Collection[str],
        as_written: Collection[str] = (),
        as_times: Collection[str] = (),
    ) -> tuple[dict[str, Gathered], int]:
        """The columns at `positions`, and the number of rows.

        `as_text` are known not to be plain numbers, and `as_written` keep their cells even if they are.
        `as_times` may be taken for ISO dates.
        """
        columns = {
            name: Gathered(
                None if name in as_text else PlainNumbers(self.missing, self.source.expected_rows),
                keeps_cells=name in as_written,
                times=[] if name in as_times else None,
            )
            for name in positions
        }
        rows = 0
        for batch in self.batches():
            doubts_points = cache(partial(self._doubts_points, batch))
            for name, column in columns.items():
                cells = batch[positions[name]]
                column.add(cells, doubts_points, is_first=not rows)
                self._advise_source(positions[name], cells, column)
            rows += len(batch[0])

        # Columns that began as plain numbers or times and then stopped being so have lost their text.
        lost = {name: positions[name] for name, column in columns.items() if rows and column.is_lost}
        if lost:
            columns |= self.gather(lost, as_text=lost)[0]
        return columns, rows

    def _doubts_points(self, batch: Batch) -> bool:
        texts = (cells for cells in batch if cells.type == pa.string())
        with_commas = (cells for cells in texts if b"," in string_bytes(cells)[0].tobytes())
        return self.expects_commas or any(matches(cells, r"^\PL*\d,\d").any() for cells in with_commas)

    def _advise_source(self, position: int, cells: pa.Array, column: Gathered) -> None:
        source, plain = self.source, column.plain
        needs_text = column.keeps_cells or position in source.kept_as_text
        if column.times and not needs_text:
            if cells.type == pa.string() and not matches(cells[:1000], _ZONE).any():
                source.parsed_types[position] = TIME
        elif plain is None or needs_text or plain.mark == ",":
            source.parsed_types.pop(position, None)
        elif cells.type == pa.string():
            # Integers are asked for as such, so that a later 1.234 comes as text and is examined.
            source.parsed_types[position] = pa.float64() if plain.mark else pa.int64()
            source.number_gaps |= plain.gaps
