"""`check`: validate a config and its data, and say what a run would do."""

from collections.abc import Sequence
from typing import Any

from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.results.run import RunPlan
from mlrun.run.configs import ConfigSource, check_spelling, open_config


@restoring_import_path()
def check(
    config: ConfigSource = None, *, data: Any = None, overrides: Sequence[str] = (), progress: Progress = SILENT
) -> RunPlan:
    """Raise what `fit` or `tune` would raise before their first fit, or say what they would do. Nothing is written.

    Args:
        config: A YAML file or a mapping. By default ./config.yaml, or else the latest run's config.
        data: A DataFrame in place of the config's `data.path`.
        overrides: Changes to the config, as for `--set`, such as `["cv.folds=10"]`.
        progress: Receives notes and progress. By default nothing is shown.

    Returns:
        The splits, each model's steps, the number of fits, and the findings. A finding that would stop training,
        such as a leak, is not raised: it is among the others, with `stops` set.

    Example:
        plan = mlrun.check("churn.yaml")
        print(plan.tune.fits, plan.findings)
    """
    loaded = open_config(config, overrides, progress)
    check_spelling(loaded)
    # The engine is imported only now, so that a mistake in the config is reported without waiting for it.
    from mlrun.run.dry_run import dry_run

    _, plan = dry_run(loaded, data, progress)
    return plan
