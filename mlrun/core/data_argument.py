"""Tells apart the two things that a verb's `data` argument can be: files or a DataFrame."""

import os
from pathlib import Path
from typing import Any, TypeAlias

from mlrun.core.wording import first_few

# What names a table: a file, a pattern or a folder of Parquet parts, or a list of those.
DataPath: TypeAlias = Path | list[Path]

_MOST_PATHS_SHOWN = 3


def path_of(data: Any) -> DataPath | None:
    """The path or paths that `data` names, or None if it is a DataFrame. A list of one path stays a list."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return [Path(item) for item in data]
    return None


def frame_of(data: Any) -> Any:
    """The DataFrame that `data` is, or None if it names files."""
    return None if path_of(data) else data


def paths_in(named: DataPath | None) -> list[Path]:
    """The paths as a list, with patterns and folders as they were written."""
    if named is None:
        return []
    return named if isinstance(named, list) else [named]


def shown_paths(named: DataPath | list[str]) -> str:
    """The paths as a message or a result gives them: the first few, and a count of the rest."""
    return first_few(map(str, named if isinstance(named, list) else [named]), _MOST_PATHS_SHOWN)
