"""`fit`: cross-validate the configured models, and test and save the best."""

import time
from collections.abc import Sequence
from typing import Any

from mlrun.core.progress import SILENT, Progress
from mlrun.core.threads import limit_cores
from mlrun.core.user_code import restoring_import_path
from mlrun.results.run import RunResult
from mlrun.run.configs import ConfigSource, arguments_as_overrides, open_config
from mlrun.run.folder import OutputFolder, create_run, managing_folder


@restoring_import_path()
def fit(
    config: ConfigSource = None,
    *,
    data: Any = None,
    overrides: Sequence[str] = (),
    out: OutputFolder = None,
    jobs: int | None = None,
    no_cache: bool = False,
    progress: Progress = SILENT,
    started: float | None = None,
) -> RunResult:
    """Cross-validate each model as configured, refit the best, score it once on the test set, and save a run.

    Args:
        config: A YAML file or a mapping. By default ./config.yaml, or else the latest run's config.
        data: A DataFrame or a file, in place of the config's `data.path`.
        overrides: Changes to the config, as for `--set`, such as `["cv.folds=10"]`.
        out: The run's folder, which must be empty or absent. By default a new one under ./runs.
        jobs: How many cores to use, in place of the config's `compute.jobs`.
        no_cache: Reuse no fit of an earlier run, and keep none for later ones.
        progress: Receives notes and progress. By default nothing is shown.
        started: The `time.time()` from which `search.time_limit` counts. By default now.

    Returns:
        The scores, the candidates and the findings. Every verb that takes a run accepts this result.

    Example:
        result = mlrun.fit({"data": {"target": "churned"}, "model": "logistic"}, data=frame)
        print(result.headline)
    """
    started = started or time.time()
    overrides = [*overrides, *arguments_as_overrides(data, jobs)]
    loaded = open_config(config, overrides, progress)
    run = create_run("fit", loaded, data, out)
    with managing_folder(run), limit_cores(run.config.compute.jobs):
        # The engine is imported only now, so that a mistake in the config is reported without waiting for it.
        from mlrun.run.experiment import run_experiment

        return run_experiment(run.config, run.frame, run.writer, progress, started, run.is_resumed, no_cache=no_cache)
