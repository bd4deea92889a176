"""Tells apart the two things that a verb's `data` argument can be: a file or a DataFrame."""

import os
from pathlib import Path
from typing import Any


def path_of(data: Any) -> Path | None:
    """The file that `data` names, or None if it is a DataFrame."""
    return Path(data) if isinstance(data, str | os.PathLike) else None


def frame_of(data: Any) -> Any:
    """The DataFrame that `data` is, or None if it names a file."""
    return None if path_of(data) else data
