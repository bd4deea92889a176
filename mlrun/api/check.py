"""`check`."""

from collections.abc import Sequence
from typing import Any

from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.results.plan import RunPlan
from mlrun.run.configs import ConfigSource, open_config
from mlrun.run.early_checks import check_spelling


@restoring_import_path()
def check(
    config: ConfigSource = None, *, data: Any = None, overrides: Sequence[str] = (), progress: Progress = SILENT
) -> RunPlan:
    """Raise what `fit` or `tune` would raise before their first fit, or say what they would do. Nothing is written.

    A finding that would stop them, such as a leak, is returned among the others.
    `data` is a DataFrame in place of `data.path`.
    """
    loaded = open_config(config, overrides, progress)
    check_spelling(loaded)
    # Imported only now, so that a mistake in the config is reported without waiting for the libraries.
    from mlrun.run.dry_run import dry_run

    return dry_run(loaded, data, progress)[1]
