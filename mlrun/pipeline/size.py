"""Refuses a table that would not fit in memory, before it is made."""

import os
import sys
from functools import cache

from mlrun.core.cgroups import memory_limits
from mlrun.core.errors import ConfigError

# A fit holds the table about this many times: its blocks, the whole, the model's own copy, another fold's.
_COPIES = 4
# Each column also costs a name and a model's weight, however few the rows.
_MAX_COLUMNS = 1_000_000
# Beyond this many columns, a message gives no exact count or size.
_ABSURD_COLUMNS = 10**15
_BYTES_PER_CELL = 8
# Windows has neither `sysconf` nor resource limits to ask.
_ASSUMED_MEMORY = 16 * 2**30


@cache
def memory_limit() -> int:
    """Bytes that this process may use: the least of the machine's, its control groups' and its own limit."""
    if sys.platform == "win32":
        return _ASSUMED_MEMORY
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += memory_limits()
    return min(limit for limit in limits if limit > 0)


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
