"""`init`."""

import os
from collections.abc import Sequence
from pathlib import Path

from mlrun.config.loading import LoadedConfig
from mlrun.config.settings import Config
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, distinct
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.core.wording import listed_ends
from mlrun.data.io.opening import opened
from mlrun.results.plan import StarterConfig
from mlrun.run.configs import DEFAULT_CONFIG, open_config
from mlrun.run.dry_run import dry_run
from mlrun.run.early_checks import check_spelling
from mlrun.run.setup import Setup, set_up
from mlrun.run.starter_config import starter_text


@restoring_import_path()
def init(
    data: str | os.PathLike[str],
    target: str | None = None,
    *,
    task: str | None = None,
    output: str | os.PathLike[str] = DEFAULT_CONFIG,
    overrides: Sequence[str] = (),
    force: bool = False,
    progress: Progress = SILENT,
) -> StarterConfig:
    """Write a short, commented config for a data file, checked against the data. `force` replaces an existing one."""
    source, path = Path(data), Path(output)
    if path.exists() and source.exists() and path.samefile(source):
        raise UsageError(f"The config would replace the data, {source}.", hint="Choose another --output.")
    if path.exists() and not force:
        raise UsageError(f"{path} already exists.", hint="Choose another --output, or replace it with --force.")
    name = source.name.partition(".")[0].strip() or None
    settings = {"name": name, "task": task, "data": {"path": str(source), "target": target}}
    loaded = open_config(settings, overrides, progress)
    _require_goal(loaded.config)
    setup, findings = _checked(loaded, bool(overrides), progress)
    folder = path.absolute().parent
    is_elsewhere = source.is_absolute() and not source.is_relative_to(folder)
    text = starter_text(setup, loaded.config, None if is_elsewhere else folder)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w" if force else "x", encoding="utf-8") as file:
        file.write(text)
    return StarterConfig(config=str(path), text=text, task=setup.task.name, findings=findings)


def _checked(loaded: LoadedConfig, has_overrides: bool, progress: Progress) -> tuple[Setup, list[Finding]]:
    if has_overrides or loaded.config.task == "clustering":
        check_spelling(loaded)
        setup, outlook = dry_run(loaded, None, progress)
        return setup, outlook.findings
    # With its own steps `auto` suits any table, so planning it would only import every model's library.
    progress.stage("Reading the data")
    with loaded.locating():
        setup = set_up(loaded.config)
    return setup, distinct(setup.findings)


def _require_goal(config: Config) -> None:
    if config.data.target is None and config.task != "clustering":
        with opened(config.data.path, config.data) as source:
            columns = listed_ends(source.names, 20)
        hint = f"Give --target one of {columns}, or look for clusters with --task clustering."
        raise UsageError("No column to predict is named.", hint=hint)
