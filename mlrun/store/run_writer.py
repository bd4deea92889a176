"""Creates a run folder and fills it, so that a crash never leaves a half-written run looking finished."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from mlrun.core.errors import RunError, UsageError
from mlrun.core.results import RunResult
from mlrun.store import layout
from mlrun.store.manifest import Manifest, library_versions

_OWN_FILES = [value for name, value in vars(layout).items() if name.isupper() and isinstance(value, str)]


class RunWriter:
    def __init__(self, folder: Path, manifest: Manifest, made_folders: tuple[Path, ...] = ()) -> None:
        self.folder = folder
        self.manifest = manifest
        self._made_folders = made_folders

    @classmethod
    def create(cls, out: Path | None, manifest: Manifest) -> Self:
        """Take `out` if it holds nothing, or else a new folder under ./runs. Two commands never get the same one."""
        stem = f"{folder_name(manifest.name)}-{time.strftime('%Y%m%d-%H%M%S', time.localtime(manifest.started_at))}"
        numbered = (layout.RUNS / (f"{stem}-{number}" if number > 1 else stem) for number in itertools.count(1))
        for folder in [out] if out else numbered:
            made = tuple(each for each in (folder, *folder.parents) if not os.path.lexists(each))
            try:
                folder.mkdir(parents=True, exist_ok=True)
                if not any(folder.iterdir()) and _claim(folder, manifest):
                    return cls(folder, manifest, made)
            except OSError as error:
                raise UsageError(
                    f"Cannot write to {folder}: {error.strerror}.", hint="Choose a folder with --out."
                ) from error
        raise UsageError(f"{out} is not empty, and a run never overwrites anything.", hint="Choose another --out.")

    @contextmanager
    def file(self, name: str) -> Iterator[IO[bytes]]:
        """Write one file, which appears under its name only when it is whole and on the disk."""
        with self.path(name) as partial, partial.open("wb") as stream:
            yield stream

    @contextmanager
    def path(self, name: str) -> Iterator[Path]:
        """The same, for a writer that wants a path."""
        partial = self.folder / f"partial-{name}"
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(self.folder / name)
        except OSError as error:
            hint = "Free some disk space, or choose another --out. Earlier runs are unharmed."
            raise RunError(f"Cannot write {self.folder / name}: {error.strerror or error}.", hint=hint) from error
        finally:
            partial.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        with self.file(name) as stream:
            stream.write(text.encode())

    def finish(self, result: RunResult) -> None:
        manifest = self.manifest.model_copy(update={"finished_at": time.time(), "versions": library_versions()})
        self.write_text(layout.MANIFEST, manifest.to_json())
        self.write_text(layout.RESULT, result.to_json())
        self._remove(f"{layout.JOURNAL}*")

    def discard(self) -> None:
        """Remove a run that has nothing worth resuming, and any folder that was made only for it."""
        for name in _OWN_FILES:
            self._remove(f"{name}*")
        # The shared ./runs stays, since another command may be about to make its folder there.
        for folder in self._made_folders:
            if folder != layout.RUNS:
                with suppress(OSError):
                    folder.rmdir()

    def _remove(self, pattern: str) -> None:
        for path in self.folder.glob(pattern):
            path.unlink()


def _claim(folder: Path, manifest: Manifest) -> bool:
    try:
        with (folder / layout.MANIFEST).open("x", encoding="utf-8") as file:
            file.write(manifest.to_json())
    except FileExistsError:
        return False
    except OSError:
        (folder / layout.MANIFEST).unlink(missing_ok=True)
        raise
    return True


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip(".-")[:80] or "run"
