"""Marks a file as mlrun's own where its content cannot, as in a table of ids and renamed predictions.

The stamp is the last digits of the file's time of modification. So it needs no other file, it survives a move, and
any edit removes it.
"""

import os
from contextlib import suppress
from pathlib import Path

# The time goes back by less than this.
_SPAN_NS = 10_000_000
# The finest time that Windows keeps.
_STEP_NS = 100


def stamp(path: Path) -> None:
    """Mark a file that has just been written."""
    # Some mounted file systems refuse. The output is complete, and at worst its next replacement asks for --force.
    with suppress(OSError):
        status = path.stat()
        os.utime(path, ns=(status.st_atime_ns, _stamped_time(status)))


def has_stamp(path: Path) -> bool:
    """Whether the file is unchanged since `stamp`. At most one other file in 100,000 has such a time by chance."""
    status = path.stat()
    return status.st_mtime_ns == _stamped_time(status)


def _stamped_time(status: os.stat_result) -> int:
    """The latest time up to the file's own whose last digits stand for its size. They are never all zero."""
    digits = _STEP_NS * (1 + status.st_size % (_SPAN_NS // _STEP_NS - 1))
    return status.st_mtime_ns - (status.st_mtime_ns - digits) % _SPAN_NS
