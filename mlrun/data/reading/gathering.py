"""Collects the batches of a source into whole columns, holding text only where the numbers alone will not do."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from mlrun.data.cells.plain import PlainNumbers
from mlrun.data.formats.source import Batch, Source


@dataclass
class Gathered:
    # None unless every cell so far was a plain number or missing.
    plain: PlainNumbers | None
    keeps_cells: bool
    chunks: list[pa.Array] = field(default_factory=list)

    def add(self, cells: pa.Array, is_first: bool) -> None:
        if self.plain is not None and not self.plain.add(cells):
            self.plain = None
            self.keeps_cells |= is_first
        if self.keeps_cells:
            self.chunks.append(cells)


def gather(
    source: Source,
    batches: Callable[[], Iterable[Batch]],
    positions: Mapping[str, int],
    missing: Collection[str],
    as_text: Collection[str],
    as_written: Collection[str] = (),
) -> tuple[dict[str, Gathered], int]:
    """The columns at `positions`, and the number of rows.

    `as_text` are known not to be plain numbers, and `as_written` keep their cells even if they are.
    """
    columns = {
        name: Gathered(
            None if name in as_text else PlainNumbers(missing, source.expected_rows),
            keeps_cells=name in as_text or name in as_written,
        )
        for name in positions
    }
    rows = 0
    for batch in batches():
        for name, column in columns.items():
            position = positions[name]
            column.add(batch[position], is_first=not rows)
            if column.plain and not column.keeps_cells and not column.plain.gaps:
                source.suggest_numbers(position, batch[position], column.plain.has_decimal_point)
            else:
                source.number_types.pop(position, None)
        rows += len(batch[0])

    # Columns that began as plain numbers and then stopped being so have lost their text.
    lost = {name: positions[name] for name, column in columns.items() if not (column.plain or column.keeps_cells)}
    if lost:
        columns |= gather(source, batches, lost, missing, as_text=lost)[0]
    return columns, rows
