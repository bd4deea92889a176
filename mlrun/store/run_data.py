"""Finds a stored run's data again, for the verbs that need its features."""

from pathlib import Path
from typing import Any

from mlrun.config.settings import Config
from mlrun.core.data_argument import frame_of, path_of
from mlrun.core.errors import DataError
from mlrun.store.stored_run import StoredRun


def with_found_data(run: StoredRun) -> Config:
    """The run's config, with each data file where it is now: as seen from the run, or else from the working folder."""
    data, found = run.config.data, {}
    for key, recorded in zip(("path", "test_path"), run.manifest.data_files, strict=False):
        places = [path.absolute() for path in (getattr(data, key), Path(recorded), Path(Path(recorded).name)) if path]
        found[key] = next((path for path in places if path.is_file()), places[0])
    return run.config.model_copy(update={"data": data.model_copy(update=found)})


def own_data(run: StoredRun, data: Any = None) -> tuple[Config, Any]:
    """The config and DataFrame (or None) that give exactly the run's rows. `data` says where they are now."""
    from mlrun.data.dataset.hashing import hash_sources

    config, frame = with_found_data(run), frame_of(data)
    if path := path_of(data):
        config = config.model_copy(update={"data": config.data.model_copy(update={"path": path.absolute()})})
    sources = [config.data.path if frame is None else frame, *filter(None, [config.data.test_path])]
    hint = "Give the data that it was trained on with --data."
    if any(source is None or (isinstance(source, Path) and not source.is_file()) for source in sources):
        raise DataError(f"The data of {run} ({run.result.data.path or 'a DataFrame'}) cannot be found.", hint=hint)
    if hash_sources(sources) != run.result.data.hash:
        given = config.data.path if frame is None else "The DataFrame"
        raise DataError(f"{given} is not the data that {run} was trained on.", hint=hint)
    return config, frame
