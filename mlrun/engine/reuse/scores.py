"""A kept fold's scores under this run's metrics: those that it had then, and the others from its predictions."""

from functools import cached_property
from typing import Any

from mlrun.core.digest import digest
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import FitResult, FitTask


class KeptScores:
    """Converts between a result's scores and their form in the cache, which has a list for each built-in metric."""

    def __init__(self, runner: FitRunner) -> None:
        self._scorer = runner.scorer
        self._rows = runner.rows

    def of(self, task: FitTask, result: FitResult) -> dict[str, Any]:
        """Return the scores to keep."""
        kept: dict[str, Any] = {key: [each[name] for each in result.scores] for name, key in self._keys.items()}
        if task.scores_blocks and self._blocks_key:
            kept[self._blocks_key] = result.block_losses
        return kept

    def fill_in(self, task: FitTask, result: FitResult, kept: dict[str, Any]) -> None:
        """Give the result, which has its outputs, the scores and block losses that the task's fit would give it."""
        assert task.split.valid is not None
        scorer = self._scorer
        truth = self._rows.without_features().take(task.split.valid)
        by_value = [scorer.predictions(truth, output, result.feature_count) for output in result.outputs]
        result.scores = [{} for _ in by_value]
        for name, measure in scorer.all_measures.items():
            found = kept.get(self._keys.get(name, "")) or [float(measure.score(each)) for each in by_value]
            for scores, score in zip(result.scores, found, strict=True):
                scores[name] = score
        result.block_losses = [[] for _ in by_value]
        if task.scores_blocks:
            result.block_losses = kept.get(self._blocks_key) or [scorer.block_losses(each) for each in by_value]

    @cached_property
    def _keys(self) -> dict[str, str]:
        """By name, for each metric that runs no code of the user's: a digest of all that decides its scores."""
        threshold = self._scorer.postprocessor_fitter.default_postprocessor.threshold
        measures = self._scorer.all_measures
        return {name: digest(measure, threshold) for name, measure in measures.items() if measure.is_built_in}

    @property
    def _blocks_key(self) -> str:
        """Empty if the stopping metric is the user's."""
        key = self._keys.get(self._scorer.stopping_measure.name)
        return f"blocks {key}" if key else ""
