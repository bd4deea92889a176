"""Finds the files that a list, a pattern or a folder of Parquet parts stands for, in a fixed order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mlrun.core.data_argument import DataPath, path_of, paths_in
from mlrun.core.errors import DataError, did_you_mean
from mlrun.core.whole_files import file_digest, real_path
from mlrun.core.wording import listed

_WILDCARD = re.compile(r"[*?\[]")
# Hidden files, the lock files of spreadsheets, markers such as _SUCCESS, and what Windows leaves in a folder.
_NOT_DATA = re.compile(r"\..*|~\$.*|.*\.lock|_[^=.]*|_metadata.*|Thumbs\.db|desktop\.ini")
# Hive and Impala give their parts no extension.
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq", "")
# These tables keep the parts of their earlier versions, and only their log tells which are current.
_TABLE_LOGS = ("_delta_log", ".hoodie")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_RELATIVE_HINT = "A path in a config is relative to the config file."


def find_files(*sources: Any) -> list[Path]:
    """The files that these paths, patterns, folders and lists stand for. A DataFrame or None stands for none.

    A list keeps its order, and matches are in natural order. What gives no files stays as it is: see `check_files`.
    """
    entries = [entry for source in sources for entry in paths_in(path_of(source))]
    return [file for entry in entries for file in _expand(entry) or [entry]]


def is_one_file(named: DataPath) -> bool:
    """Whether this is the plain name of one file, as opposed to a list, a pattern or a folder."""
    return isinstance(named, Path) and named.is_file()


def partitions(file: Path) -> dict[str, str | None]:
    """The values that folders such as `year=2026/month=3/` give to every row of a file."""
    folders = list(takewhile(lambda name: name.find("=") > 0, reversed(file.absolute().parent.parts)))
    pairs = (map(unquote, name.split("=", 1)) for name in reversed(folders))
    return {key: None if value == _NULL_PARTITION else value for key, value in pairs}


def check_files(files: Sequence[Path], key: str) -> None:
    """Raise unless each of the paths from `find_files` is a file. `key` is the config key that named them."""
    for path in files:
        if path.is_file():
            continue
        if path.is_dir():
            raise DataError(f"{path} is not a folder of Parquet parts.", hint=_folder_hint(path), key=key)
        if path.exists():
            raise DataError(f"{path} is not a regular file.", hint="Name the file that holds the table.", key=key)
        siblings = [other.name for other in path.parent.glob("*") if other.is_file()]
        if _WILDCARD.search(path.name) or (_WILDCARD.search(str(path)) and not path.parent.is_dir()):
            hint = f"The folder holds {listed(sorted(siblings), 5)}." if siblings else _RELATIVE_HINT
            raise DataError(f"No file matches {path}.", hint=hint, key=key)
        raise DataError(f"There is no file {path}.", hint=did_you_mean(path.name, siblings) or _RELATIVE_HINT, key=key)


def check_no_copies(files: Sequence[Path], key: str) -> None:
    """Raise if a file comes twice, under one name or as a copy such as `jan (1).csv`."""
    alike: dict[Any, list[Path]] = defaultdict(list)
    for file in files:
        alike[file.stat().st_size, *partitions(file).items()].append(file)
    for group in (group for group in alike.values() if len(group) > 1):
        by_content: dict[bytes, Path] = {}
        for file in group:
            digest = file_digest(file)
            if earlier := by_content.get(digest):
                problem = f"{file} is named twice" if earlier == file else f"{file} is a copy of {earlier}"
                raise DataError(f"{problem}, so its rows would count twice.", hint="Leave one out.", key=key)
            by_content[digest] = file


def check_test_files_apart(training: Any, test: DataPath | None) -> None:
    """Raise if a test file is among several training files, as when one pattern matches both."""
    training_files = set(map(real_path, find_files(training)))
    for file in find_files(test):
        if len(training_files) > 1 and real_path(file) in training_files:
            hint = "The model would learn from its test rows. Narrow the pattern, or list the files."
            raise DataError(f"{file} is one of the files of data.path too.", hint=hint, key="data.test_path")


def _expand(entry: Path) -> list[Path]:
    if entry.is_dir():
        files = _matches(entry, "**/*")
        has_log = any((entry / log).exists() for log in _TABLE_LOGS)
        return [] if has_log or _other_than_parquet(files) else files
    if entry.exists() or not _WILDCARD.search(str(entry)):
        return [entry]
    # Brackets in the names of folders that exist are no wildcards.
    root = next((folder for folder in entry.parents if folder.is_dir()), Path())
    # Before Python 3.13, ** must be a whole part of the path, and matches only folders.
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in entry.relative_to(root).parts]
    return _matches(root, "/".join([*parts, "*"] if parts[-1] == "**" else parts))


def _matches(root: Path, pattern: str) -> list[Path]:
    """The data files that match. A matching folder stands for its Parquet parts, as in `sales/year=202*`."""
    written = set(pattern.split("/"))
    found = set()
    for path in root.glob(pattern):
        if any(_NOT_DATA.fullmatch(part) for part in set(path.relative_to(root).parts) - written):
            continue
        if not path.is_dir():
            found.add(path)
        elif "**" not in written:
            found.update(_expand(path))
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[list[str | int]], str]:
    """A key by which part-2 comes before part-10, the same on every system."""
    pieces = (re.split(r"([0-9]+)", part.casefold()) for part in path.parts)
    return [[int(text) if index % 2 else text for index, text in enumerate(each)] for each in pieces], path.as_posix()


def _other_than_parquet(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() not in _PARQUET_SUFFIXES]


def _folder_hint(folder: Path) -> str:
    if any((folder / log).exists() for log in _TABLE_LOGS):
        return "It is a Delta or Hudi table, whose parts include deleted rows. Export it as plain Parquet."
    files = _matches(folder, "**/*")
    if not files:
        return "It holds no files."
    example = next((file for file in files if file.suffix == ".parquet"), files[0])
    pattern = folder / ("" if example.parent == folder else "**") / f"*{example.suffix}"
    others = listed((file.name for file in _other_than_parquet(files)), 3)
    return f"It holds {others}. Name one file, or give a pattern such as '{pattern}'."
