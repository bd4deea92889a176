"""Everything that comes before the first fit: the data, the splits and the metrics."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Choice, Config, ModelEntry, PrecisionFloor
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.data.dataset.dependence.choice import plain_strategy
from mlrun.data.dataset.loading import Dataset, load_dataset
from mlrun.engine.exec.tasks import DataSplit
from mlrun.engine.scoring import Scorer
from mlrun.evaluation.gates import Gates
from mlrun.evaluation.metric_choice import threshold_metric
from mlrun.metrics.measures import Measure, resolve_measures
from mlrun.metrics.thresholds import check_goal
from mlrun.models.declaration import MODELS
from mlrun.predictor.postprocessing import PostprocessorFitter
from mlrun.predictor.retransformation import METRICS_OF_THE_MEAN
from mlrun.results.run import SplitSummary
from mlrun.run.refit import with_refit_chosen
from mlrun.splits.plan import SplitPlan, plan_splits


@dataclass(frozen=True)
class Setup:
    # With the split as it was resolved, so that a run of it chooses nothing again.
    config: Config
    # Its rows are the development rows followed by the test rows, so that each is a view and not a copy.
    dataset: Dataset
    splits: SplitPlan
    scorer: Scorer
    gates: Gates

    @property
    def task(self) -> Task:
        return self.dataset.task

    @property
    def development(self) -> DataSplit:
        return DataSplit("development", slice(0, len(self.splits.development)))

    @property
    def test(self) -> slice:
        return slice(len(self.splits.development), len(self.dataset.rows))

    @property
    def development_rows(self) -> Rows:
        return self.dataset.rows.take(self.development.train)

    @property
    def test_rows(self) -> Rows:
        return self.dataset.rows.take(self.test)

    @property
    def training_rows(self) -> Rows:
        """The rows that the saved model learns from."""
        return self.dataset.rows.take(self.all_rows.train) if self.config.refit == "all" else self.development_rows

    @property
    def all_rows(self) -> DataSplit:
        """What `refit: all` learns from. A binary model has no place for a third class."""
        new_class = self.dataset.new_class
        return DataSplit("all", slice(None) if new_class is None else np.flatnonzero(new_class == ""))

    @property
    def refits_on_test_rows(self) -> bool:
        return self.config.refit == "all" and len(self.splits.test) > 0

    @property
    def entries(self) -> list[ModelEntry]:
        return self.config.model or [ModelEntry(name=self.task.default_model)]

    @property
    def split_summary(self) -> SplitSummary:
        split = self.config.split
        if not self.task.is_supervised:
            return SplitSummary()
        strategy = "structured" if split.group or split.time else split.strategy
        return SplitSummary(strategy=strategy, group=split.group, time=split.time)

    @property
    def findings(self) -> list[Finding]:
        return [*self.dataset.findings, *self.splits.findings]


def set_up(config: Config, frame: Any = None, test_row_numbers: Array | None = None) -> Setup:
    """Read and split the data. `test_row_numbers` name the test rows, in place of a new draw."""
    dataset = load_dataset(config, frame)
    if test_row_numbers is not None:
        dataset = replace(dataset, given_test=np.isin(dataset.row_numbers, test_row_numbers))
    config = config.model_copy(update={"split": dataset.split})
    choices = _metric_choices(config, dataset)
    measures = resolve_measures(choices, dataset.task, config.costs)
    finisher = _finisher(config, dataset.task, measures[0])
    gates = Gates.resolve(config, choices, dataset.task)
    measures += [measure for measure in gates.measures if measure not in measures]
    # A threshold that is still to be learned cannot guide a fit, so the probabilities do.
    guide = measures[0]
    if guide.reads == "decision" and finisher.learns:
        [guide] = resolve_measures([Choice(name="log_loss")], dataset.task)
    splits = plan_splits(dataset.rows, dataset.task, config, dataset.given_test, dataset.given_folds)
    if dataset.split_reason:
        undo = f"to undo: split.strategy: {plain_strategy(dataset.task)}"
        line = f"{splits.assumed['split']}; {dataset.split_reason} ({undo})"
        splits = replace(splits, assumed=splits.assumed | {"split": line})
    order = np.concatenate([splits.development, splits.test])
    dataset = replace(dataset.take(order), given_test=None)
    config = with_refit_chosen(config, splits)
    return Setup(config, dataset, splits, Scorer(dataset.task, tuple(measures), guide, finisher), gates)


def _metric_choices(config: Config, dataset: Dataset) -> list[Choice]:
    task = dataset.task
    choices = config.metrics if resolve_measures(config.metrics, task, config.costs) else []
    added = [] if choices else list(task.default_metrics)
    if not choices and config.costs and task.kind == "binary":
        added.append("cost")
    if not task.is_supervised:
        names = {entry.name.casefold() for entry in config.model}
        added += ["inertia", *(metric for model in MODELS if model.name in names for metric in model.own_metrics)]
        added += ["adjusted_rand"] if config.data.label else []
    return [*choices, *(Choice(name=name) for name in added), *threshold_metric(config)]


def _finisher(config: Config, task: Task, primary: Measure) -> PostprocessorFitter:
    if config.calibrate not in ("auto", "none") and not task.is_classification:
        raise ConfigError(
            f"Only classes can be calibrated, and this is {task.name}.", key="calibrate", hint="Remove it."
        )
    if config.threshold not in (None, 0.5) and task.kind != "binary":
        raise ConfigError(
            f"A threshold needs two classes, and this is {task.kind}.", key="threshold", hint="Remove it."
        )
    goal: float | Measure | PrecisionFloor
    if isinstance(config.threshold, str):
        try:
            [goal] = resolve_measures([Choice(name=config.threshold)], task, config.costs)
        except ConfigError as error:
            error.key = "threshold"
            raise
        check_goal(goal)
    else:
        goal = 0.5 if config.threshold is None else config.threshold
    is_written = isinstance(config.threshold, float) and task.kind == "binary"
    finisher = PostprocessorFitter(config.calibrate, goal, is_written, primary.metric.name in METRICS_OF_THE_MEAN)
    if finisher.learns and config.cv.strategy == "none":
        problem = "Calibration and a tuned threshold are learned from held-out predictions, and none makes none."
        raise ConfigError(problem, key="cv.strategy", hint="Use kfold or holdout.")
    return finisher
