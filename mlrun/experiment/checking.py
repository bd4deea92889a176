"""`check`."""

from collections.abc import Sequence
from typing import Any

from mlrun.core.outlook import Outlook
from mlrun.core.progress import SILENT, Progress
from mlrun.experiment.configs import ConfigSource, open_config
from mlrun.experiment.early_checks import check_spelling


def check(
    config: ConfigSource = None, *, data: Any = None, overrides: Sequence[str] = (), progress: Progress = SILENT
) -> Outlook:
    """Raise what `fit` or `tune` would raise before their first fit, or say what they would do. Nothing is written.

    A finding that would stop them, such as a leak, is returned among the others.
    `data` is a DataFrame in place of `data.path`.
    """
    loaded = open_config(config, overrides, progress)
    check_spelling(loaded)
    # Imported only now, so that a mistake in the config is reported without waiting for the libraries.
    from mlrun.experiment.rehearsal import rehearse

    return rehearse(loaded, data, progress)[1]
