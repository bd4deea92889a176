"""`evaluate`: any metrics of a stored run, with no retraining."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from mlrun.analysis.pairing import as_task
from mlrun.config.loading import load_config
from mlrun.config.settings import Choice, Config
from mlrun.config.writing import to_mapping
from mlrun.core.data_argument import path_of
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, distinct
from mlrun.core.predictions import Predictions
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import allow_imports_from, restoring_import_path
from mlrun.evaluation.baseline_rows import rows_new_to_both
from mlrun.evaluation.estimates import estimates, values
from mlrun.evaluation.gates import Gates
from mlrun.evaluation.interval_coverage import interval_coverage
from mlrun.evaluation.metric_choice import AskedMetrics, metric_choices, threshold_metric
from mlrun.evaluation.scored_rows import Scored, rows_of_file, stored_rows, with_training_warning, without_training_rows
from mlrun.metrics.curves import curves
from mlrun.metrics.measures import Measure, resolve_measures
from mlrun.metrics.new_classes import with_new_classes
from mlrun.metrics.tables import calibration_bins, confusion
from mlrun.results.run import BaselineScores, Estimate, Evaluation, GateResult
from mlrun.store.finding import RunReference, find_run
from mlrun.store.run_data import own_data
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import require_trust

# The settings that can change without fitting anything again.
_MAY_BE_SET = ("gates", "costs", "metrics")


@restoring_import_path()
def evaluate(
    run: RunReference = None,
    *,
    metrics: AskedMetrics = None,
    data: Any = None,
    all_rows: bool = False,
    baseline: RunReference = None,
    interval: float | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Evaluation:
    """Score the run's stored test predictions, or the labelled rows of `data`, and apply the run's gates.

    Training rows and rows of training groups in `data` are left out. `all_rows` scores them too, but no gate reads
    them. With `baseline`, both runs are scored on the rows that neither was trained on.
    """
    if all_rows and (data is None or baseline is not None):
        raise UsageError("--all-rows needs --data, and cannot go with --baseline.", hint="Leave out --all-rows.")
    stored, source = find_run(run, progress), path_of(data) or data
    config, choices = _settings(stored, metrics, overrides, trust)
    gates = Gates.resolve(config, [*choices, *config.metrics], stored.task)
    asked = resolve_measures(choices, stored.task, config.costs)
    measures = asked + [measure for measure in gates.measures if measure.name not in {each.name for each in asked}]
    if not stored.task.is_supervised and source is None and baseline is None:
        return _stored_clustering(stored, measures, gates, trust, jobs)
    other = None
    if baseline is not None:
        earlier = find_run(baseline, progress, other_than=stored)
        scored, theirs = rows_new_to_both(stored, earlier, source, trust, jobs)
        their_folds = as_task(earlier.held_out.out_of_fold_once, stored.task)
        other = BaselineScores(run=str(earlier), metrics=_estimates(measures, theirs, config.seed, their_folds)[0])
    elif source is not None:
        scored = rows_of_file(stored, source, trust, jobs)
        if all_rows:
            scored = with_training_warning(stored, scored)
        elif stored.has_tested_model and not len(scored.unseen_rows):
            # The training file itself: its latest rows are a fair test only of the model before it learned them.
            scored = without_training_rows(stored, rows_of_file(stored, source, trust, jobs, as_tested=True))
            scored = replace(scored, description=f"{scored.description} before its refit")
        else:
            scored = without_training_rows(stored, scored)
    else:
        scored = stored_rows(stored)
    evaluation = _evaluation(stored, scored, measures, config.seed)
    # Without test rows the gates read what `fit` read: the nested score, or else the mean over folds.
    is_as_fitted = source is None and (config.costs, config.metrics) == (stored.config.costs, stored.config.metrics)
    headline = stored.result.headline if is_as_fitted and stored.result.test is None else {}
    evaluation.gates = gates.apply({**values(evaluation.metrics), **headline}, values(other.metrics) if other else None)
    if all_rows and stored.task.is_supervised:
        evaluation.gates = _gates_on_new_rows(gates, scored, config.seed)
    evaluation.baseline = other
    _add_tables(evaluation, scored, choices, asked, everything=metrics is None)
    # Out-of-fold rows set the intervals themselves, so their coverage says nothing.
    if interval is not None or not scored.is_out_of_fold:
        evaluation.intervals, shortfall = interval_coverage(stored.held_out, scored.predictions, interval)
        evaluation.findings = distinct(evaluation.findings + shortfall)
    return evaluation


def _settings(
    run: StoredRun, metrics: AskedMetrics, overrides: Sequence[str], trust: bool
) -> tuple[Config, list[Choice]]:
    for override in overrides:
        if not override.strip().startswith(_MAY_BE_SET):
            raise UsageError(
                f"--set {override} would change the model, and evaluate trains nothing.",
                hint=f"It takes {', '.join(_MAY_BE_SET)}. For anything else, run `mlrun fit`.",
            )
    stored_names = list(run.config.gates)
    if metrics is None:
        stored_names += [choice.name for choice in _usual_choices(run, run.config)]
    require_trust(run, stored_names, trust)
    allow_imports_from(Path.cwd())
    config = load_config(to_mapping(run.config, None), overrides).config if overrides else run.config
    return config, _usual_choices(run, config) if metrics is None else metric_choices(run, config.metrics, metrics)


def _usual_choices(run: StoredRun, config: Config) -> list[Choice]:
    return metric_choices(run, config.metrics, None) + threshold_metric(config)


def _estimates(
    measures: list[Measure], scored: Scored, seed: int, out_of_fold: Predictions | None = None
) -> tuple[dict[str, Estimate], list[Finding]]:
    return estimates(measures, scored.predictions, seed, scored.description, out_of_fold, scored.new_class)


def _gates_on_new_rows(gates: Gates, scored: Scored, seed: int) -> list[GateResult]:
    if not len(scored.unseen_rows):
        return gates.unchecked()
    found, _ = _estimates(gates.measures, scored.only(scored.unseen_rows), seed)
    return gates.apply(values(found))


def _evaluation(run: StoredRun, scored: Scored, measures: list[Measure], seed: int) -> Evaluation:
    out_of_fold = None if scored.is_out_of_fold else run.held_out.out_of_fold_once
    found, undefined = _estimates(measures, scored, seed, out_of_fold)
    return Evaluation(
        run=str(run),
        task=run.task.name,
        scored=scored.description,
        rows=len(scored.predictions),
        training_rows=scored.training_rows,
        training_group_rows=scored.training_group_rows,
        all_rows=scored.trained_on is not None and bool(scored.trained_on.any()),
        positive=run.task.positive,
        threshold=run.result.threshold,
        metrics=found,
        findings=distinct(scored.findings + undefined),
    )


def _stored_clustering(
    run: StoredRun, measures: list[Measure], gates: Gates, trust: bool, jobs: int | None
) -> Evaluation:
    """A clustering's scores need its features, so those that the run did not store are computed from its data."""
    known = {
        each.name: Estimate(value=run.result.headline[each.name])
        for each in measures
        if each.name in run.result.headline
    }
    evaluation = Evaluation(run=str(run), task="clustering", scored="all rows", rows=run.result.data.rows, metrics={})
    if missing := [measure for measure in measures if measure.name not in known]:
        scored = rows_of_file(run, own_data(run)[0].data.path, trust, jobs)
        evaluation = _evaluation(run, scored, missing, run.config.seed)
    evaluation.metrics = {each.name: {**evaluation.metrics, **known}[each.name] for each in measures}
    evaluation.gates = gates.apply(values(evaluation.metrics))
    return evaluation


def _add_tables(
    evaluation: Evaluation, scored: Scored, choices: list[Choice], measures: list[Measure], everything: bool
) -> None:
    if not scored.predictions.task.is_classification:
        return
    every_class = with_new_classes(scored.predictions, scored.new_class)
    # A binary run's curves are of its positive class against everything else.
    predictions = scored.predictions if scored.predictions.task.kind == "binary" else every_class
    asked = {choice.name for choice in choices}
    kinds: tuple[Literal["roc", "pr"], ...] = ("roc", "pr")
    for kind in kinds:
        if any(measure.metric_name == kind for measure in measures):
            evaluation.curves |= curves(predictions, kind)
    if everything or "confusion" in asked:
        evaluation.confusion = confusion(every_class)
    if "calibration" in asked:
        evaluation.calibration = calibration_bins(predictions)
