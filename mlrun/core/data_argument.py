"""A verb's `data` is a file or a DataFrame."""

import os
from pathlib import Path
from typing import Any


def path_of(data: Any) -> Path | None:
    return Path(data) if isinstance(data, str | os.PathLike) else None


def frame_of(data: Any) -> Any:
    """The DataFrame, or None for a file."""
    return None if path_of(data) else data
