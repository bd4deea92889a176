"""Takes up a stored search again: an unfinished one in its own folder, a finished one in a new folder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlrun.config.loading import LoadedConfig, load_config
from mlrun.config.settings import Split
from mlrun.config.writing import to_mapping
from mlrun.core.errors import UsageError
from mlrun.core.progress import Progress
from mlrun.core.user_code import allow_imports_from
from mlrun.run.configs import ConfigSource, open_config
from mlrun.store.run_data import with_found_data
from mlrun.store.stored_run import StoredRun

# None of these changes what a finished unit of work would give. The data is known by its hash, not its place.
_MAY_CHANGE = ("name", "search.trials", "search.time_limit", "compute.jobs", "compute.scheduler", "gates", "data.path",
               "data.test_path", "refit")  # fmt: skip


def resumed_config(run: StoredRun, source: ConfigSource, overrides: Sequence[str], progress: Progress) -> LoadedConfig:
    if run.manifest.command != "tune":
        raise UsageError(f"{run} comes from `mlrun fit`, so there is no search to resume.", hint="Run `mlrun tune`.")
    before = to_mapping(with_found_data(run), None)
    if source is None:
        allow_imports_from(Path(run.manifest.config_file or "config.yaml").absolute().parent)
        allow_imports_from(Path.cwd())
    loaded = load_config(before, overrides) if source is None else open_config(source, overrides, progress)
    config = run.migrated(loaded.config)
    split = _with_recorded_choices(config.split, run.config.split)
    loaded = replace(loaded, config=config.model_copy(update={"split": split}))
    changed = list(_differences(before, to_mapping(loaded.config, None)))
    if changed:
        raise UsageError(
            f"The settings differ from those of {run}: {'; '.join(changed)}.",
            hint="Only search.trials, search.time_limit, gates and where it runs may change. Or start a new search.",
        )
    return loaded


def _with_recorded_choices(split: Split, recorded: Split) -> Split:
    """What a config leaves open stays as the run resolved it. A resolved split always names its strategy."""
    keys = ["strategy", "group", "time"] if split.is_open and recorded.strategy else []
    if "copies" not in split.model_fields_set:
        keys.append("copies")
    return split.model_copy(update={key: getattr(recorded, key) for key in keys})


def _differences(before: Any, after: Any, key: str = "") -> Iterator[str]:
    if key in _MAY_CHANGE or before == after:
        return
    if isinstance(before or {}, dict) and isinstance(after or {}, dict) and dict in (type(before), type(after)):
        before, after = before or {}, after or {}
        for name in {**before, **after}:
            yield from _differences(before.get(name), after.get(name), f"{key}.{name}".lstrip("."))
    else:
        yield f"{key} was {'not set' if before is None else before} and is {'not set' if after is None else after}"
