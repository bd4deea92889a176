"""`compare`: stored runs side by side, with paired tests against the first. No model is loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlrun.analysis.compare import compare_runs
from mlrun.config.loading import load_config
from mlrun.config.settings import Choice
from mlrun.core.comparison import Comparison
from mlrun.core.errors import UsageError
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import allow_imports_from
from mlrun.experiment.trust import require_trust
from mlrun.metrics.measures import resolve_measures
from mlrun.store.finding import RunReference, find_run
from mlrun.store.stored_run import StoredRun


def compare(
    *runs: RunReference | list[RunReference],
    metrics: str | Sequence[str | Mapping[str, Any]] | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Comparison:
    """Each difference is the run minus the first, by the first run's metrics unless others are given."""
    references = [each for given in runs for each in (given if isinstance(given, list) else [given])]
    if len(references) < 2:
        raise UsageError("There must be at least two runs to compare.", hint="`mlrun runs` lists them.")
    stored = [find_run(reference, progress) for reference in references]
    first = stored[0]
    measures = resolve_measures(_choices(first, metrics, trust), first.task, first.config.costs)
    if not measures:
        raise UsageError("A table cannot be compared.", hint="Name a metric, such as accuracy or log_loss.")
    return compare_runs(stored, measures)


def _choices(run: StoredRun, metrics: Any, trust: bool) -> list[Choice]:
    own = run.config.metrics or [Choice(name=name) for name in run.result.headline]
    require_trust(run, [choice.name for choice in own] if metrics is None else [], trust)
    if metrics is None:
        return own
    allow_imports_from(Path.cwd())
    # A bare name keeps the options that the run gave it.
    return [
        choice if choice.options else next((each for each in own if each.name == choice.name), choice)
        for choice in load_config({"metrics": metrics}).config.metrics
    ]
