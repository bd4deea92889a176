"""Refuses a table that would not fit in memory, before it is made."""

from mlrun.core.errors import ConfigError
from mlrun.core.memory import memory_limit

# A fit holds the table about this many times: its blocks, the whole, the model's own copy, another fold's.
_COPIES = 4
# Each column also costs a name and a model's weight, however few the rows.
_MAX_COLUMNS = 1_000_000
# Beyond this many columns, a message gives no exact count or size.
_ABSURD_COLUMNS = 10**15
_BYTES_PER_CELL = 8


def check_size(what: str, rows: int, columns: int, hint: str) -> None:
    """Raise `ConfigError` unless a dense table of this shape fits in memory."""
    if columns > _ABSURD_COLUMNS:
        raise ConfigError(f"{what} would make more than 10^15 columns.", hint=hint)
    size = _BYTES_PER_CELL * rows * columns
    room = memory_limit() // _COPIES
    made = f"{what} would make {rows:,} rows of {columns:,} columns, which take {size / 1e9:,.1f} GB"
    if size > room:
        raise ConfigError(f"{made}; the limit is {room / 1e9:,.1f} GB, a quarter of the memory here.", hint=hint)
    if columns > _MAX_COLUMNS:
        raise ConfigError(f"{made}; the limit is {_MAX_COLUMNS:,} columns.", hint=hint)
