"""Finds misspelt names without the data, so that they are reported before a large file is read.

Each catalogue is imported only when the config draws on it, since that is most of the wait.
"""

from collections.abc import Sequence

from mlrun.config.loading import LoadedConfig
from mlrun.config.settings import Choice, ModelEntry, Preprocessing
from mlrun.core.errors import ConfigError, suggest
from mlrun.core.user_code import is_user_name


def check_spelling(loaded: LoadedConfig) -> None:
    config = loaded.config
    with loaded.locating():
        if config.metrics:
            _check_metrics(config.metrics)
        _check_steps(config.preprocessing, "preprocessing")
        _check_own_steps(config.model, "model")
        from mlrun.planning import check_names

        check_names(config.model)


def _check_metrics(choices: Sequence[Choice]) -> None:
    from mlrun.metrics.declaration import METRICS
    from mlrun.metrics.measures import TABLES

    for name in (each.name for each in choices if each.name not in TABLES and not is_user_name(each.name)):
        try:
            METRICS.get(name)
        except ConfigError as error:
            known = [*(metric.name for metric in METRICS), *TABLES, *METRICS.aliases]
            error.key, error.hint = "metrics", suggest(name, known, most_listed=len(known))
            raise


def _check_own_steps(entries: Sequence[ModelEntry], origin: str) -> None:
    for index, entry in enumerate(entries):
        _check_steps(entry.preprocessing, f"{origin}.{index}.preprocessing")
        _check_own_steps(entry.members, f"{origin}.{index}.members")


def _check_steps(steps: Preprocessing, origin: str) -> None:
    if not steps.model_fields_set:
        return
    from mlrun.pipeline.choices import choose
    from mlrun.pipeline.declaration import STEPS

    by_place = {origin: steps} | {f"{origin}.columns.{name}": own for name, own in steps.columns.items()}
    for place, chosen in by_place.items():
        for kind, choice in chosen:
            if kind in STEPS and choice is not None:
                choose(kind, choice, f"{place}.{kind}")
