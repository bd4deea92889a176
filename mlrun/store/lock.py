"""Lets one command at a time write to a run folder."""

import sqlite3
from pathlib import Path

from mlrun.store import layout


class FolderLock:
    """An empty SQLite file in a transaction: a lock that works on every system and ends with its process."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / layout.LOCK
        self._connection: sqlite3.Connection | None = None

    def acquire(self) -> bool:
        """False when another command has it."""
        self._path.touch()
        connection = sqlite3.connect(self._path, timeout=0, isolation_level=None)
        try:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            connection.close()
            if error.sqlite_errorname == "SQLITE_BUSY":
                return False
            raise OSError(None, str(error), str(self._path)) from error
        self._connection = connection
        return True

    def release(self) -> None:
        if self._connection:
            self._connection.close()
