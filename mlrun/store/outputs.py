"""Decides what a command's output may replace.

Without `force`, only an empty file, or one whose content shows it to be an earlier output of the same kind.
Even with `force`, never a file that the command reads, a run's own file, or a folder that is not an earlier output.
"""

import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlrun.core.errors import UsageError
from mlrun.core.whole_files import check_place, is_stream, real_path
from mlrun.store import layout


@dataclass(frozen=True)
class OutputFile:
    """A file that a command is asked to write. Call `check` before the work, and give it to `whole_file` too."""

    path: Path
    force: bool
    # What the command writes, as in "a report".
    kind: str
    # Whether a file with content is an earlier output of this kind. None: any may hold a user's edits.
    is_earlier_output: Callable[[Path], bool] | None = None
    # The data that the command reads.
    inputs: Sequence[Path] = ()
    # The data that the run was trained on. Unlike `inputs`, `force` may replace it.
    training_files: Sequence[Path] = ()
    flag: str = "--output"

    def check(self) -> None:
        """Raise a `UsageError` unless the file can be written without destroying anything."""
        check_place(self.path, flag=self.flag)
        if is_stream(self.path):
            return
        choose = f"Choose another {self.flag}"
        if _belongs_to_run(real_path(self.path)):
            raise UsageError(f"{self.path} is one of a run's own files, which are never replaced.", hint=f"{choose}.")
        if not self.path.exists():
            return
        if self._is_one_of(self.inputs):
            raise UsageError(f"The output would replace the data, {self.path}.", hint=f"{choose}.")
        if not self.force and (objection := self._objection()):
            raise UsageError(f"{self.path} {objection}.", hint=f"{choose}, or replace it with --force.")

    def _objection(self) -> str:
        status = self.path.stat()
        if self._is_one_of(self.training_files):
            return "is the data that the run was trained on"
        # The mode is looked at too, because root may write to anything.
        if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) or not os.access(self.path, os.W_OK):
            return "is read-only"
        if status.st_size == 0:
            return ""
        if self.is_earlier_output is None:
            return "already exists"
        if os.access(self.path, os.R_OK) and self.is_earlier_output(self.path):
            return ""
        return f"already exists, and does not look like {self.kind} that mlrun wrote"

    def _is_one_of(self, files: Sequence[Path]) -> bool:
        return any(file.exists() and file.samefile(self.path) for file in files)


def _belongs_to_run(place: Path) -> bool:
    """Whether the name is one that a run uses, in a run's folder. Users may keep other files there."""
    # SQLite keeps files such as journal.sqlite-wal beside a database.
    name = place.name.lower().partition("-")[0]
    return name in (*layout.CONTENT_FILES, layout.LOCK) and _is_run_folder(place.parent)


def _is_run_folder(folder: Path) -> bool:
    """A `run.json` alone may be any program's. An unfinished run has its lock too, and a finished one its model."""
    has_manifest = (folder / layout.MANIFEST).exists()
    return has_manifest and any((folder / name).exists() for name in (layout.LOCK, layout.MODEL))


def check_output_folder(folder: Path, *, force: bool, is_earlier_output: Callable[[Path], bool]) -> None:
    """Raise a `UsageError` unless `folder` is new or empty, or with `force` an earlier output that holds no run."""
    check_place(folder, folder=True)
    if not folder.exists() or not any(folder.iterdir()):
        return
    problem = f"{folder} already exists and is not an empty folder."
    if not is_earlier_output(folder):
        raise UsageError(problem, hint="Choose another --output. Even --force replaces only a folder that mlrun wrote.")
    holds_run = any((found.parent / layout.MANIFEST).exists() for found in folder.rglob(layout.CONFIG))
    if holds_run or Path.cwd().is_relative_to(real_path(folder)):
        raise UsageError(f"{folder} holds a run or the working folder.", hint="Choose another --output.")
    if not force:
        raise UsageError(problem, hint="Choose another --output, or replace it with --force.")
