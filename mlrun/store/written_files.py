"""Remembers files that mlrun wrote and that nothing in their content tells from a user's own.

Each is known by the hash of its bytes, so a file that has been edited since is the user's.
"""

import os
from contextlib import suppress
from pathlib import Path

from mlrun.core.whole_files import file_digest
from mlrun.store import layout

_FOLDER = "written"
_MOST_RECORDS = 2000


def remember(path: Path) -> None:
    """Record that mlrun wrote this file."""
    # The output is complete. Without its record, the next command that would replace it asks for --force.
    with suppress(OSError, RuntimeError):
        folder = _project_folder() if layout.RUNS.is_dir() and os.access(layout.RUNS, os.W_OK) else _user_folder()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _record_name(path)).touch()
        records = sorted(folder.glob("*.sha256"), key=lambda record: record.stat().st_mtime)
        for record in records[:-_MOST_RECORDS]:
            record.unlink()


def was_written(path: Path) -> bool:
    """Whether `remember` was called for a file with these bytes."""
    try:
        name = _record_name(path)
        return (_project_folder() / name).exists() or (_user_folder() / name).exists()
    except (OSError, RuntimeError):
        # The records cannot be read, or there is no home folder.
        return False


def _record_name(path: Path) -> str:
    return f"{file_digest(path).hex()}.sha256"


def _project_folder() -> Path:
    return layout.RUNS / layout.CACHE / _FOLDER


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "mlrun" / _FOLDER
