"""What one call of `explain` asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from mlrun.analysis.reopened_run import ReopenedRun
from mlrun.core.errors import UsageError, suggest
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Rows, column_names, sample_size
from mlrun.core.threads import available_cores
from mlrun.pipeline.statistics import sample_rows
from mlrun.store.stored_run import StoredRun

_SAMPLE_CELLS = 10_000_000
_MIN_SAMPLE_ROWS = 500
_MAX_SAMPLE_ROWS = 2000


@dataclass(kw_only=True)
class ExplainRequest:
    """The arguments of one call of `mlrun.explain`, and the rows that they select."""

    run: StoredRun
    # Called only if the method needs the run's data.
    reopen: Callable[[], ReopenedRun]
    features: list[str]
    # None: as many as are affordable, up to five.
    repeats: int | None = None
    row: int | None = None
    separately: bool = False
    all_columns: bool = False
    trust: bool = False
    progress: Progress = SILENT

    @property
    def model(self) -> str:
        """The label of the run's winner."""
        return self.run.result.best.label

    @cached_property
    def reopened(self) -> ReopenedRun:
        """The run's data and model, read on first use."""
        return self.reopen()

    @cached_property
    def threads(self) -> int:
        """How many threads a prediction may use."""
        return available_cores()

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the columns that were asked for, or else of all."""
        positions = {name: index for index, name in enumerate(column_names(self.reopened.dataset.rows))}
        if not self.features:
            return list(positions.values())
        for name in self.features:
            if name not in positions:
                raise UsageError(f"The model has no column '{name}'.", hint=suggest(name, positions))
        return [positions[name] for name in self.features]

    @cached_property
    def sample(self) -> Rows:
        """A sample of the training rows."""
        rows = self.reopened.training_rows
        size = sample_size(len(rows.features), _SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
        return sample_rows(rows, size, self.run.config.seed)
