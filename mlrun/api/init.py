"""`init`: write a first config for a data file."""

import os
from collections.abc import Sequence
from pathlib import Path

from mlrun.config.loading import LoadedConfig
from mlrun.config.settings import Config
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, deduplicate
from mlrun.core.progress import SILENT, Progress
from mlrun.core.threads import limit_cores
from mlrun.core.user_code import restoring_import_path
from mlrun.core.whole_files import whole_file
from mlrun.core.wording import listed_ends
from mlrun.data.io.opening import open_source
from mlrun.results.run import StarterConfig
from mlrun.run.configs import DEFAULT_CONFIG, check_spelling, open_config
from mlrun.run.dry_run import dry_run
from mlrun.run.setup import RunSetup, set_up
from mlrun.run.starter_config import starter_text
from mlrun.store.outputs import OutputFile

_MAX_COLUMNS_LISTED = 20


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
    """Write a short, commented config for a data file, and check it against the data.

    Args:
        data: The data file.
        target: The column to predict. Clustering needs none.
        task: `classification`, `regression` or `clustering`. By default it is inferred from the target.
        output: The config file to write.
        overrides: More settings for the config, as for `--set`, such as `["split.group=customer"]`.
        force: Replace `output` if it exists and is not empty.
        progress: Receives notes and progress. By default nothing is shown.

    Returns:
        The config's path and text, and the findings about the data.

    Example:
        starter = mlrun.init("churn.csv", target="churned")
        result = mlrun.fit(starter.config)
    """
    source = Path(data)
    path = Path(output)
    name = source.name.partition(".")[0].strip() or None
    settings = {"name": name, "task": task, "data": {"path": str(source), "target": target}}
    loaded = open_config(settings, overrides, progress)
    inputs = [file for file in (source, loaded.config.data.path, loaded.config.data.test_path) if file]
    destination = OutputFile(path, force, "a config", inputs=inputs)
    destination.check()
    _require_target(loaded.config)
    setup, findings = _check_against_data(loaded, bool(overrides), progress)
    folder = path.absolute().parent
    keeps_absolute_path = source.is_absolute() and not source.is_relative_to(folder)
    text = starter_text(setup, loaded.config, None if keeps_absolute_path else folder)
    with whole_file(path, destination.check) as file:
        file.write(text.encode())
    return StarterConfig(config=str(path), text=text, task=setup.task.name, findings=findings)


def _check_against_data(
    loaded: LoadedConfig, has_overrides: bool, progress: Progress
) -> tuple[RunSetup, list[Finding]]:
    """Read and split the data as `fit` would."""
    if has_overrides or loaded.config.task == "clustering":
        check_spelling(loaded)
        setup, plan = dry_run(loaded, None, progress)
        return setup, plan.findings
    # The default model, `auto`, suits any table. A dry run of it would only import every model's library.
    progress.stage("Reading the data")
    with loaded.locating(), limit_cores(loaded.config.compute.jobs):
        setup = set_up(loaded.config)
    return setup, deduplicate(setup.findings)


def _require_target(config: Config) -> None:
    if config.data.target is None and config.task != "clustering":
        with open_source(config.data.path, config.data) as source:
            columns = listed_ends(source.names, _MAX_COLUMNS_LISTED)
        hint = f"Give --target one of {columns}, or look for clusters with --task clustering."
        raise UsageError("No column to predict is named.", hint=hint)
