"""Finished work, written down as it completes. Replaying a search against it is what resumes that search.

It also holds the out-of-fold predictions, so that they take no memory however many candidates there are.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from mlrun.core.errors import RunError, StoredRunError
from mlrun.core.rows import Array
from mlrun.engine.exec.tasks import FitResult

# One output of a task: the task's key, and the position among its values.
OutputKey = tuple[str, int]

# The column `unit` holds a task's key. Unfinished runs have it under that name.
# The write-ahead log keeps the file whole through a kill or a power cut, without a disk flush for every fit.
_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS outputs (unit TEXT, position INTEGER, dtype TEXT, shape TEXT, data BLOB,
                                        PRIMARY KEY (unit, position));
"""
_STORED_FIELDS = [field.name for field in fields(FitResult) if field.name not in ("outputs", "models", "warnings")]


class Journal:
    """A SQLite file of task results and their outputs."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, the journal is a temporary file that vanishes when it is closed."""
        self._path = path
        with self._translate_errors():
            self._database = sqlite3.connect(path or "")
            self._database.executescript(_SCHEMA)

    def result(self, key: str) -> FitResult | None:
        """Return the recorded result of a task, without its outputs, or None if it has not run."""
        fact = self._fact(key)
        return None if fact is None else FitResult(**fact)

    def record(self, key: str, result: FitResult) -> None:
        """Write a task's result and outputs in one transaction."""
        outputs = (
            (key, position, output.dtype.str, json.dumps(output.shape), np.ascontiguousarray(output).data)
            for position, output in enumerate(result.outputs)
        )
        with self._translate_errors(), self._database:
            self._put_fact(key, {name: getattr(result, name) for name in _STORED_FIELDS})
            self._database.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", outputs)

    def output(self, key: OutputKey) -> Array | None:
        """Return a recorded output, or None if it was dropped."""
        query = "SELECT dtype, shape, data FROM outputs WHERE unit = ? AND position = ?"
        with self._translate_errors():
            found = self._database.execute(query, key).fetchone()
        if found is None:
            return None
        dtype, shape, data = found
        return np.frombuffer(data, dtype).reshape(json.loads(shape))

    def drop_outputs(self, keys: Iterable[OutputKey]) -> None:
        """Delete outputs to free space. Their scores stay."""
        with self._translate_errors(), self._database:
            self._database.executemany("DELETE FROM outputs WHERE unit = ? AND position = ?", keys)

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return the JSON data under `key`, which `compute` gives the first time that it is asked for."""
        value = self._fact(key)
        if value is None:
            value = compute()
            with self._translate_errors(), self._database:
                self._put_fact(key, value)
        return value

    def save_scores(self, path: Path) -> None:
        """Write a small journal without the predictions: enough to extend a finished search."""
        with self._translate_errors():
            path.unlink(missing_ok=True)
            self._database.execute("ATTACH ? AS saved", (str(path),))
            with self._database:
                self._database.execute("CREATE TABLE saved.facts (key TEXT PRIMARY KEY, value TEXT)")
                self._database.execute("INSERT INTO saved.facts SELECT * FROM facts")
            self._database.execute("DETACH saved")

    def close(self) -> None:
        """Close the file."""
        self._database.close()

    def _fact(self, key: str) -> Any:
        with self._translate_errors():
            found = self._database.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return None if found is None else json.loads(found[0])

    def _put_fact(self, key: str, value: Any) -> None:
        self._database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        where = str(self._path or "the temporary folder")
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RunError(
                f"Cannot write the journal: {error}.",
                where=where,
                hint="Free some disk space.",
            ) from error
        except sqlite3.DatabaseError as error:
            raise StoredRunError(
                f"The journal is damaged: {error}.", where=where, hint="Start the search again without --resume."
            ) from error
