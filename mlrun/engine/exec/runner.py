"""Carries out units: the one place where steps and models are fitted and read out."""

import math
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError, MlrunError
from mlrun.core.folds import Splitter
from mlrun.core.library_warnings import has_converged
from mlrun.core.rows import Array, Rows
from mlrun.engine.cv.baseline import baseline_output
from mlrun.engine.cv.trials import Trial
from mlrun.engine.exec.cores import NativeThreads
from mlrun.engine.exec.fold_cache import PreparedCache, PreparedFold
from mlrun.engine.exec.tasks import FitResult, FitTask, UnitModels, out_of_time
from mlrun.engine.scoring import Scorer
from mlrun.models.declaration import FitContext, Fitted, FittedPath, OutOfTime
from mlrun.models.fitting import prepare_fit
from mlrun.models.protocols import EarlyStoppingModel, PathModel
from mlrun.pipeline.declaration import StepContext
from mlrun.predictor.learners import weighted_mean
from mlrun.predictor.postprocessing import PostprocessorFitter

_CHECKPOINTS = 7
# With class weights, the largest share of a class that may have no out-of-bag prediction.
_MOST_ALWAYS_IN_BAG = 0.05


@dataclass(frozen=True)
class _StoppableContext(FitContext):
    stop: threading.Event = field(default_factory=threading.Event)

    def check_deadline(self) -> None:
        if self.stop.is_set():
            raise OutOfTime
        super().check_deadline()


def _checkpoints(best_round: int, rounds: int) -> list[int]:
    """Round counts around one fold's best, among which the mean over all folds then chooses."""
    spread = np.geomspace(max(1, best_round // 2), rounds, _CHECKPOINTS - 1)
    return sorted({best_round, *map(round, spread.tolist())})


class FitRunner:
    """The experiment's rows, with the caches of whichever process holds them."""

    def __init__(self, rows: Rows, scorer: Scorer, splitter: Splitter, seed: int, device: str) -> None:
        self.rows = rows
        self.scorer = scorer
        self.splitter = splitter
        self.seed = seed
        self.device = device
        self.native_threads = NativeThreads()
        self._prepared = PreparedCache()

    def __reduce__(self) -> tuple[Any, ...]:
        return FitRunner, (self.rows, self.scorer, self.splitter, self.seed, self.device)

    def context(self, threads: int = 1, stop: threading.Event | None = None, seconds: float = math.inf) -> FitContext:
        return _StoppableContext(
            self.scorer.task,
            self.splitter,
            self.seed,
            threads,
            self.device,
            deadline=time.time() + seconds,
            scores_probabilities=any(measure.reads == "probability" for measure in self.scorer.measures),
            stop=stop or threading.Event(),
        )

    def step_context(self, threads: int = 1) -> StepContext:
        return StepContext(self.scorer.task, self.splitter, self.seed, threads)

    def finisher_for(self, trial: Trial) -> PostprocessorFitter:
        """How this trial's predictions are calibrated and thresholded."""
        finisher = self.scorer.finisher.for_output(trial.output_kind)
        recipes = [leaf.candidate.recipe for leaf in trial.leaves() if leaf.output_kind == "median"]
        if not recipes:
            return finisher
        return replace(finisher, fit_target=partial(recipes[0].fit_target, context=self.step_context()))

    def run(self, unit: FitTask, threads: int, stop: threading.Event, seconds_left: float) -> FitResult:
        """A candidate that raises becomes a failed outcome, so that the search can go on and report the cause."""
        started = time.perf_counter()
        # scikit-learn's clusterings add up in an order that depends on the thread count.
        openmp_threads = threads if self.scorer.task.is_supervised else 1
        try:
            key = (unit.part.name, unit.candidate.recipe.key)
            with (
                self.native_threads.limited_to(openmp_threads),
                self._prepared.use(key, lambda: self._prepare(unit, threads)) as fold,
            ):
                outcome = self._fit_and_score(unit, fold, self.context(threads, stop, seconds_left))
        except OutOfTime:
            outcome = out_of_time()
        except MemoryError as error:
            outcome = FitResult("failed", f"Out of memory. {error}".strip(), repeatable=False)
        except Exception as error:
            outcome = FitResult(
                "failed", str(error) if isinstance(error, MlrunError) else f"{type(error).__name__}: {error}"
            )
        outcome.converged = has_converged()
        outcome.seconds = time.perf_counter() - started
        return outcome

    def _prepare(self, unit: FitTask, threads: int) -> PreparedFold:
        part = unit.part
        prepared = unit.candidate.recipe.fit(self.rows.take(part.train), self.step_context(threads))
        if part.valid is None or part.scoring != "held_out":
            return PreparedFold(prepared, None)
        return PreparedFold(prepared, prepared.steps.transform(self.rows.take(part.valid)))

    def _fit_and_score(self, unit: FitTask, fold: PreparedFold, context: FitContext) -> FitResult:
        outcome = FitResult(values=list(unit.values), feature_count=len(fold.prepared.steps.features))
        fits: list[Fitted | FittedPath] = []
        with fold.caches() as caches:
            for training, cache in zip(fold.prepared.training, caches, strict=True):
                own_context = replace(context, cache=cache)
                if unit.scouts and not fits:
                    fits.append(self._scout(unit, training, fold, own_context, outcome))
                else:
                    fits.append(_fit(unit, training, outcome.values, own_context))
        models = UnitModels(fold.prepared.steps, tuple(fits))
        if unit.part.valid is not None:
            started = time.perf_counter()
            self._score(unit, fold, models, context, outcome)
            outcome.predict_seconds = time.perf_counter() - started
        outcome.models = models if unit.keeps_model else None
        return outcome

    def _scout(
        self, unit: FitTask, training: Rows, fold: PreparedFold, context: FitContext, outcome: FitResult
    ) -> Fitted | FittedPath:
        assert fold.valid is not None
        context = replace(context, soft_deadline=time.time() + unit.scout_seconds)
        assert isinstance(unit.candidate.model, EarlyStoppingModel)
        fit = prepare_fit(unit.candidate.model, training, unit.candidate.setting, context)
        scouted = fit.model.fit_with_early_stopping(fit.rows, fit.prepare_valid(fold.valid), fit.setting, fit.context)
        outcome.best_round = scouted.best_round
        outcome.values = list(_checkpoints(scouted.best_round, scouted.rounds))
        return fit.restore_path(scouted.path)

    def _score(
        self, unit: FitTask, fold: PreparedFold, models: UnitModels, context: FitContext, outcome: FitResult
    ) -> None:
        assert unit.part.valid is not None
        # Scores need no features, and leaving them out saves a copy.
        truth = self.rows.without_features().take(unit.part.valid)
        outputs = self._read_out(unit, fold, models, outcome.values, context.threads)
        for value, output in zip(outcome.values, outputs, strict=True):
            if not np.isfinite(output).all():
                raise ValueError("The model predicted NaN or infinity.")
            predictions = self.scorer.predictions(truth, output, outcome.feature_count)
            if unit.part.scoring == "clusters":
                [points] = fold.prepared.training
                figures = models.at(value).models[0].figures(points)
                predictions = replace(predictions, points=points.values, model_figures=figures)
            outcome.outputs.append(output)
            outcome.scores.append(self.scorer.scores(predictions))
            outcome.block_losses.append(self.scorer.block_losses(predictions) if unit.scores_blocks else [])

    def _read_out(
        self, unit: FitTask, fold: PreparedFold, models: UnitModels, values: Sequence[Any], threads: int
    ) -> Iterable[Array]:
        if unit.part.scoring == "clusters":
            return (np.asarray(models.at(value).models[0].training_clusters()) for value in values)
        if unit.part.scoring == "out_of_bag":
            return (self._out_of_bag(unit, fold, models.at(value).models[0]) for value in values)
        assert fold.valid is not None
        each = [
            fit.predict_each(fold.valid, values, threads)
            if isinstance(fit, FittedPath)
            else [fit.predict(fold.valid, threads)]
            for fit in models.fits
        ]
        return (models.steps.restore(weighted_mean(outputs)) for outputs in zip(*each, strict=True))

    def _out_of_bag(self, unit: FitTask, fold: PreparedFold, model: Fitted) -> Array:
        [training] = fold.prepared.training
        output = np.array(model.out_of_bag(training))
        if unit.candidate.output_kind in ("shifted", "shifted_scores"):
            _check_classes_leave_the_bag(training, output)
        # A row that every tree saw gets the prediction that uses no features.
        output = np.where(np.isnan(output), baseline_output(training, len(training), self.context()), output)
        positions = np.arange(len(self.rows))
        scored = np.isin(positions[unit.part.train], positions[unit.part.valid])
        return fold.prepared.steps.restore(output[scored])


def _check_classes_leave_the_bag(training: Rows, output: Array) -> None:
    """Rows are drawn by their weight, so every tree may see a heavy class, and the score would then be far too low."""
    always_in_bag = np.bincount(training.y, np.isnan(output).any(axis=1)) / np.maximum(np.bincount(training.y), 1)
    if always_in_bag.max() > _MOST_ALWAYS_IN_BAG:
        raise ConfigError(
            f"With class weights every tree trains on {always_in_bag.max():.0%} of one class's rows, "
            "so oob cannot score them. Use cv.strategy: kfold."
        )


def _fit(unit: FitTask, training: Rows, values: Sequence[Any], context: FitContext) -> Fitted | FittedPath:
    model, setting = unit.candidate.model, unit.candidate.setting
    if unit.parameter is None:
        plain = prepare_fit(model, training, setting, context)
        return plain.restore(plain.model.fit(plain.rows, plain.setting, plain.context))
    assert isinstance(model, PathModel)
    fit = prepare_fit(model, training, setting.with_params(**{unit.parameter: values[-1]}), context)
    return fit.restore_path(fit.model.fit_path(fit.rows, fit.setting, values, fit.context))
