"""Finds a stored run's data again, for the verbs that need its features."""

from pathlib import Path
from typing import Any

from mlrun.config.settings import Config
from mlrun.core.data_argument import frame_of, path_of
from mlrun.core.errors import DataError, StoredRunError
from mlrun.store.stored_run import StoredRun


def config_with_current_paths(run: StoredRun) -> Config:
    """Return the run's config with each data file where it is now."""
    found = {}
    for key, recorded in zip(("path", "test_path"), run.manifest.data_files, strict=False):
        found[key] = _find_file(getattr(run.config.data, key), Path(recorded))
    return _with_paths(run.config, **found)


def data_files(run: StoredRun) -> list[Path]:
    """Return where the run's data files are now, as far as that is known."""
    try:
        data = config_with_current_paths(run).data
    except StoredRunError:
        # A run predicts without its config, so a damaged one is no reason to stop.
        return [Path(name) for name in run.manifest.data_files]
    return [path for path in (data.path, data.test_path) if path]


def find_training_data(run: StoredRun, data: Any = None) -> tuple[Config, Any]:
    """Return the config and DataFrame (or None) that give exactly the run's rows. `data` says where they are now."""
    from mlrun.data.dataset.hashing import hash_sources

    config = config_with_current_paths(run)
    if path := path_of(data):
        config = _with_paths(config, path=path.absolute())
    frame = frame_of(data)
    sources = [config.data.path if frame is None else frame]
    if config.data.test_path:
        sources.append(config.data.test_path)
    hint = "Give the data that it was trained on with --data."
    if any(_is_missing(source) for source in sources):
        original = run.result.data.path or "a DataFrame"
        raise DataError(f"The data of {run} ({original}) cannot be found.", hint=hint)
    if hash_sources(sources) != run.result.data.hash:
        given = config.data.path if frame is None else "The DataFrame"
        raise DataError(f"{given} is not the data that {run} was trained on.", hint=hint)
    return config, frame


def _find_file(seen_from_run: Path | None, recorded: Path) -> Path:
    """Look from the run's folder, then from the working folder, then for the bare name in the working folder."""
    places = [path.absolute() for path in (seen_from_run, recorded, Path(recorded.name)) if path]
    return next((path for path in places if path.is_file()), places[0])


def _with_paths(config: Config, **paths: Path) -> Config:
    return config.model_copy(update={"data": config.data.model_copy(update=paths)})


def _is_missing(source: Any) -> bool:
    return source is None or (isinstance(source, Path) and not source.is_file())
