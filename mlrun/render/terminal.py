"""What a stream can show."""

import os
from typing import TextIO


def is_lively(stream: TextIO) -> bool:
    """Whether colour and animation are welcome."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width_of(stream: TextIO) -> int:
    asked = os.environ.get("COLUMNS", "")
    measured = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
    return max(int(asked) if asked.isdecimal() else measured or 80, 40)
