"""Keeps finished fits for later runs, and answers tasks with those of earlier runs.

A fold is kept with its predictions, so a new metric costs no fit. A model is kept only where a run saves it: a final
fit, or the folds' models that stand in for one.
"""

import builtins
import json
from dataclasses import fields, replace
from typing import Any

import numpy as np

from mlrun.core.cache import Cache
from mlrun.core.digest import digest
from mlrun.core.library_warnings import RecordedWarning
from mlrun.core.rows import Array
from mlrun.engine.cv.trials import SingleTrial
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import FitResult, FitTask, FittedModels
from mlrun.engine.reuse.checks import PassedChecks
from mlrun.engine.reuse.keys import FitKeys
from mlrun.engine.reuse.scores import KeptScores
from mlrun.predictor.learners import FittedPipeline

# The fields of a result that are kept as they are. The others are converted.
_NOT_PLAIN = ("scores", "block_losses", "outputs", "models", "warnings")
_PLAIN_FIELDS = [field.name for field in fields(FitResult) if field.name not in _NOT_PLAIN]
# A fit that came closer to a limit runs again, so that a recorded time never decides whether a candidate is in time.
_MAX_SHARE_OF_A_LIMIT = 0.25


class FitCache:
    """The fits on one runner's rows."""

    def __init__(self, cache: Cache, runner: FitRunner, scheduler: str | None = None) -> None:
        self.cache = cache
        self.checks = PassedChecks(cache)
        self._scores = KeptScores(runner)
        self._keys = FitKeys(runner, scheduler)
        # By `FitTask.key`, for the tasks that were looked up and may be reused.
        self._key_by_task: dict[str, str] = {}

    def result(self, task: FitTask, seconds_allowed: float) -> FitResult | None:
        """Return what the task would give, with the time that its fit took then. None means that it has to run."""
        key = self._keys.of(task) if self.cache.is_on else None
        result = None
        if key:
            self._key_by_task[task.key] = key
            result = self._earlier_result(key, task, seconds_allowed)
            if result and key not in self.cache.new_fits:
                self.cache.reused_fits.add(key)
        if result is None:
            self.checks.import_libraries(task.candidate.model)
        return result

    def record(self, task: FitTask, result: FitResult) -> None:
        """Keep the result of a task that `result` was asked for, unless it failed or the clock may have shaped it."""
        key = self._key_by_task.get(task.key)
        if key is None or result.status != "complete" or _is_near_soft_deadline(task, result.seconds):
            return
        self.cache.new_fits.add(key)
        entry = {name: getattr(result, name) for name in _PLAIN_FIELDS}
        entry["warnings"] = [vars(each) | {"builtin_class": each.builtin_class.__name__} for each in result.warnings]
        if task.split.valid is None:
            assert result.models is not None
            self.cache.put(key, entry | {"pipeline": result.models.pipeline_at(None)})
        elif self.cache.is_worth_keeping(sum(output.nbytes for output in result.outputs), result.seconds):
            self.cache.put(key, _pack(entry | {"scores": self._scores.of(task, result)}, result.outputs))

    def load_fold_models(self, trial: SingleTrial) -> bool:
        """Give the trial its folds' models if the cache has them all, and return whether it does."""
        pipelines = [self.cache.get(key) for key in self._fold_model_keys(trial)]
        if not pipelines or not all(pipelines):
            return False
        trial.fold_models = [(_as_fitted_models(pipeline), None) for pipeline in pipelines]
        return True

    def save_fold_models(self, trial: SingleTrial) -> None:
        """Keep the trial's folds' models."""
        keys = self._fold_model_keys(trial)
        if not keys or not trial.fold_models:
            return
        pipelines = [models.pipeline_at(value) for models, value in trial.fold_models]
        for key, pipeline in zip(keys, pipelines, strict=True):
            self.cache.put(key, pipeline)
        # The run saves these same objects, so that a booster is turned into bytes only once.
        trial.fold_models = [(_as_fitted_models(pipeline), None) for pipeline in pipelines]

    def close(self) -> None:
        """Keep what was learned besides the fits. A run that finished no fit leaves nothing behind."""
        if self.cache.new_fits or self.cache.reused_fits:
            self.checks.save()

    def _earlier_result(self, key: str, task: FitTask, seconds_allowed: float) -> FitResult | None:
        is_final_fit = task.split.valid is None
        needs_fold_model = task.keeps_model and (task.reruns or task.needs_model) and not is_final_fit
        entry = None if needs_fold_model else self.cache.get(key)
        if entry is None:
            return None
        if not is_final_fit:
            entry = _unpack(entry)
        result = FitResult(**{name: entry[name] for name in _PLAIN_FIELDS})
        if result.seconds > _MAX_SHARE_OF_A_LIMIT * seconds_allowed or _is_near_soft_deadline(task, result.seconds):
            return None
        result.warnings = [_read_warning(each) for each in entry["warnings"]]
        if is_final_fit:
            return replace(result, models=_as_fitted_models(entry["pipeline"]))
        result.outputs = list(entry["outputs"])
        try:
            self._scores.fill_in(task, result, entry["scores"])
        except Exception:
            # A user's metric has failed. The fit will meet the same error, and report it as its candidate's.
            return None
        return result

    def _fold_model_keys(self, trial: SingleTrial) -> list[str]:
        """Return a key for each fold, or none if the trial's fits may not be reused."""
        fit_keys = [self._key_by_task.get(task_key) for task_key, _ in trial.output_keys]
        if not all(fit_keys):
            return []
        return [digest("fold model", fit_key, trial.candidate.key) for fit_key in fit_keys]


def _is_near_soft_deadline(task: FitTask, seconds: float) -> bool:
    """On a GPU, early stopping already makes do with its rounds when too little time is left for a longer fit."""
    return task.stops_early and seconds > _MAX_SHARE_OF_A_LIMIT * task.early_stopping_seconds


def _pack(entry: dict[str, Any], outputs: list[Array]) -> bytes:
    """Return a fold as a line of JSON and its outputs' bytes. A model file would take longer than a small fit."""
    header = entry | {"dtype": outputs[0].dtype.str, "shape": (len(outputs), *outputs[0].shape)}
    return b"".join([json.dumps(header).encode(), b"\n", *(output.data for output in outputs)])


def _unpack(content: bytes) -> dict[str, Any]:
    header, _, outputs = content.partition(b"\n")
    entry = json.loads(header)
    return entry | {"outputs": np.frombuffer(outputs, entry["dtype"]).reshape(entry["shape"])}


def _as_fitted_models(pipeline: FittedPipeline) -> FittedModels:
    return FittedModels(pipeline.steps, pipeline.models)


def _read_warning(written: dict[str, Any]) -> RecordedWarning:
    return RecordedWarning(**written | {"builtin_class": getattr(builtins, written["builtin_class"])})
