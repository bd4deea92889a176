"""Finds and loads the config that a command works on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlrun.config.loading import LoadedConfig, load_config
from mlrun.core.errors import ConfigError, StoredRunError
from mlrun.core.progress import Progress
from mlrun.core.user_code import allow_imports_from
from mlrun.store import layout
from mlrun.store.finding import find_run

# A file, a mapping, or None for the default.
ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

DEFAULT_CONFIG = Path("config.yaml")


def open_config(source: ConfigSource, overrides: Sequence[str], progress: Progress) -> LoadedConfig:
    if source is None:
        source = _default_config(progress)
    # Unlike Path.is_file, this never raises, so an unreadable path gets the loader's message.
    if not isinstance(source, Mapping) and os.path.isfile(best := Path(source, layout.BEST)):  # noqa: PTH113
        raise ConfigError(f"{best.parent} is a run, not a config.", hint=f"To fit its winner again, give {best}.")
    loaded = load_config(source if isinstance(source, Mapping) else Path(source), overrides)
    allow_imports_from(loaded.path.parent if loaded.path else Path.cwd())
    allow_imports_from(Path.cwd())
    return loaded


def _default_config(progress: Progress) -> Path:
    if DEFAULT_CONFIG.exists():
        progress.note(f"Config: {DEFAULT_CONFIG}")
        return DEFAULT_CONFIG
    try:
        run = find_run(None)
    except StoredRunError as error:
        raise ConfigError(
            "No config was given, there is no ./config.yaml, and no earlier run to take one from.",
            hint="`mlrun init DATA --target COLUMN` writes one.",
        ) from error
    source = run.manifest.config_file
    path = Path(source) if source and Path(source).is_file() else run.folder / layout.CONFIG
    progress.note(f"Config: {path} (from the latest run)")
    return path


def relative(path: Path) -> str:
    """From the working folder, as a run records paths."""
    return Path(os.path.relpath(path) if path.drive == Path.cwd().drive else path).as_posix()
