"""Which metrics are computed for a run when some, or none, are asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlrun.config.loading import load_config
from mlrun.config.settings import Choice, Config
from mlrun.store.stored_run import StoredRun

AskedMetrics = str | Sequence[str | Mapping[str, Any]] | None


def metric_choices(run: StoredRun, configured: list[Choice], asked: AskedMetrics) -> list[Choice]:
    """By default the run's own. A bare name means the metric with the options that the run gave it."""
    if asked is None:
        return configured or [Choice(name=name) for name in run.result.headline]
    own = {choice.name: choice for choice in reversed(configured)}
    choices = load_config({"metrics": asked}).config.metrics
    return [choice if choice.options else own.get(choice.name, choice) for choice in choices]


def threshold_metric(config: Config) -> list[Choice]:
    """The metric that the threshold was tuned for, if any. It is shown whether or not `metrics` lists it."""
    return [Choice(name=config.threshold)] if isinstance(config.threshold, str) else []
