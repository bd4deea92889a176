"""`evaluate`: any metrics of a stored run, with no retraining."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from mlrun.analysis.pairing import reorder_classes
from mlrun.config.loading import load_config
from mlrun.config.settings import Choice, Config
from mlrun.config.threshold_settings import ThresholdTarget
from mlrun.config.writing import to_mapping
from mlrun.core.data_argument import path_of
from mlrun.core.errors import UsageError
from mlrun.core.findings import deduplicate
from mlrun.core.progress import SILENT, Progress
from mlrun.core.task import Task
from mlrun.core.threads import limit_cores
from mlrun.core.user_code import allow_imports_from, restoring_import_path
from mlrun.evaluation.baseline_rows import rows_new_to_both
from mlrun.evaluation.estimates import (
    AskedMetrics,
    metric_choices,
    point_estimates,
    threshold_effects,
    threshold_metric,
)
from mlrun.evaluation.gates import Gates
from mlrun.evaluation.interval_coverage import interval_coverage
from mlrun.evaluation.scored_rows import EvaluationRows, rows_of_file, select_rows, stored_rows
from mlrun.evaluation.slices import asked_columns, score_slices, slice_findings, slice_gaps
from mlrun.evaluation.slicing import check_can_slice
from mlrun.evaluation.stored_columns import only_supplies_columns, with_columns
from mlrun.evaluation.threshold_trial import AskedThreshold, add_threshold_trial, at_threshold, with_threshold
from mlrun.metrics.curves import curves
from mlrun.metrics.measures import Measure, resolve_measures
from mlrun.metrics.new_classes import append_new_classes
from mlrun.metrics.tables import calibration_bins, confusion, gains_bins
from mlrun.metrics.threshold_findings import off_target_findings
from mlrun.results.run import BaselineScores, Estimate, Evaluation, GateResult
from mlrun.store.lookup import RunReference, find_run
from mlrun.store.run_data import find_training_data
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import require_trust

# The settings that can change without fitting anything again.
_MAY_BE_SET = ("gates", "costs", "metrics")


@restoring_import_path()
def evaluate(
    run: RunReference = None,
    *,
    metrics: AskedMetrics = None,
    by: str | Sequence[str] = (),
    threshold: AskedThreshold = None,
    data: Any = None,
    all_rows: bool = False,
    baseline: RunReference = None,
    interval: float | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Evaluation:
    """Score a run on its stored test predictions or on new labelled rows, and apply its gates.

    Args:
        run: A run's folder or name, or the result of `fit` or `tune`. By default the latest run.
        metrics: The metrics to compute. By default the run's own.
        by: Columns to slice by, or by default the gates'. Numbers go by fifths and dates by month; `fold` is one too.
        threshold: Score at this threshold, in any form that the config takes. It is chosen on the out-of-fold rows.
        data: A file or a DataFrame with the target. Its training rows, and rows of training groups, are left out.
        all_rows: Score those rows of `data` too. No gate reads them.
        baseline: Another run. Both are scored on the rows that neither was trained on.
        interval: For regression, the level of the prediction intervals whose coverage is measured. By default 0.9.
        overrides: Changes to `gates`, `costs` or `metrics`, as for `--set`.
        jobs: How many cores to use. By default all.
        trust: Allow a run that refers to a user's own class or function, whose code then runs.
        progress: Receives notes and progress. By default nothing is shown.

    Returns:
        Each score with its 95% interval, the gates' results, any slices, curves and tables, and the findings.

    Example:
        evaluation = mlrun.evaluate("churn", metrics=["f1", "brier"], data="last_month.csv")
        print(evaluation.metrics["f1"].value)
    """
    if all_rows and (data is None or baseline is not None):
        raise UsageError("--all-rows needs --data, and cannot go with --baseline.", hint="Leave out --all-rows.")
    stored = saved = find_run(run, progress)
    source = path_of(data) or data
    config, choices = _config_and_metrics(stored, metrics, overrides, threshold, trust)
    if threshold is not None:
        stored = at_threshold(saved, config, saved.task)
    gates = Gates.resolve(config, [*choices, *config.metrics], stored.task)
    asked = resolve_measures(choices, stored.task, config.costs)
    measures = gates.added_to(asked)
    shown_columns = asked_columns(by, config)
    columns = shown_columns | config.gate_columns
    check_can_slice(stored.task, columns)
    # A run that was fitted on a DataFrame, or whose file has moved, is given its own data for the columns alone.
    own_data = None
    if columns and source is not None and not all_rows and baseline is None and only_supplies_columns(stored, source):
        own_data, source = source, None
    progress.stage("Scoring")
    with limit_cores(jobs):
        if not stored.task.is_supervised and source is None and baseline is None:
            return _evaluate_stored_clustering(stored, measures, gates, trust)

        baseline_scores = None
        if baseline is not None:
            baseline_run = find_run(baseline, progress, other_than=stored)
            if threshold is not None:
                baseline_run = at_threshold(baseline_run, config, stored.task)
            rows, baseline_rows = rows_new_to_both(stored, baseline_run, source, trust, columns)
            baseline_scores = _score_baseline(baseline_run, baseline_rows, stored.task, measures, config.seed)
        elif source is not None:
            rows = select_rows(stored, source, trust, all_rows=all_rows, by=columns)
        else:
            rows = stored_rows(stored)
        if source is None:
            rows = with_columns(stored, rows, columns, own_data, trust)
        slices = score_slices(rows, stored.held_out, shown_columns, measures, config.seed)
        evaluation = _score_rows(stored, rows, measures, config.seed)
    evaluation.slices = slices
    evaluation.gaps = slice_gaps(slices, measures)
    evaluation.findings += slice_findings(slices, rows)
    evaluation.baseline = baseline_scores
    if threshold is not None:
        add_threshold_trial(evaluation, rows, saved, config)
    elif source is not None and isinstance(config.threshold, ThresholdTarget):
        missed = off_target_findings(rows.predictions, config.threshold, rows.description)
        evaluation.findings = deduplicate(evaluation.findings + missed)

    if all_rows and stored.task.is_supervised:
        evaluation.gates = _gates_on_new_rows(gates, stored, rows, config)
    else:
        scores = point_estimates(evaluation.metrics)
        if source is None and _gates_read_headline(stored, config):
            scores |= stored.result.headline
        earlier_scores = point_estimates(baseline_scores.metrics) if baseline_scores else None
        if by:
            # The slices that are shown are not those of the gates.
            slices = score_slices(rows, stored.held_out, config.gate_columns, gates.measures, config.seed)
        evaluation.gates = gates.apply(scores, earlier_scores, slices)

    if stored.task.is_classification:
        _add_tables(evaluation, rows, choices, asked, always_confusion=metrics is None)
    # Out-of-fold rows set the prediction intervals themselves, so their coverage is shown only on request.
    if interval is not None or not rows.is_out_of_fold:
        evaluation.intervals, shortfall = interval_coverage(stored.held_out, rows.predictions, interval)
        evaluation.findings = deduplicate(evaluation.findings + shortfall)
    return evaluation


def _config_and_metrics(
    run: StoredRun, metrics: AskedMetrics, overrides: Sequence[str], threshold: AskedThreshold, trust: bool
) -> tuple[Config, list[Choice]]:
    """The run's config with the overrides and the threshold, and the metrics to compute."""
    for override in overrides:
        if not override.strip().startswith(_MAY_BE_SET):
            raise UsageError(
                f"--set {override} would change the model, and evaluate trains nothing.",
                hint=f"It takes {', '.join(_MAY_BE_SET)}. --threshold tries a threshold; the rest needs `mlrun fit`.",
            )
    stored_names = list(run.config.gates)
    if metrics is None:
        stored_names += [choice.name for choice in _default_metrics(run, run.config)]
    require_trust(run, stored_names, trust)
    allow_imports_from(Path.cwd())
    config = run.config
    if overrides:
        config = load_config(to_mapping(run.config, None), overrides).config
    if threshold is not None:
        config = with_threshold(config, threshold)
    if metrics is None:
        return config, _default_metrics(run, config) + ([] if threshold is None else threshold_effects())
    return config, metric_choices(run, config.metrics, metrics)


def _default_metrics(run: StoredRun, config: Config) -> list[Choice]:
    return metric_choices(run, config.metrics, None) + threshold_metric(config)


def _gates_read_headline(run: StoredRun, config: Config) -> bool:
    """Without test rows the gates read what they read in `fit`: the nested score, or else the mean over folds.

    Those scores hold only while the metrics, costs and threshold are the run's own.
    """
    has_same_metrics = config.metrics == run.config.metrics and config.costs == run.config.costs
    return run.result.test is None and has_same_metrics and config.threshold == run.config.threshold


def _gates_on_new_rows(gates: Gates, run: StoredRun, rows: EvaluationRows, config: Config) -> list[GateResult]:
    if not len(rows.unseen_rows):
        return gates.unchecked()
    unseen = rows.only(rows.unseen_rows)
    scores, _ = unseen.score(gates.measures, config.seed)
    slices = score_slices(unseen, run.held_out, config.gate_columns, gates.measures, config.seed)
    return gates.apply(point_estimates(scores), slices=slices)


def _score_baseline(
    baseline: StoredRun, rows: EvaluationRows, task: Task, measures: list[Measure], seed: int
) -> BaselineScores:
    out_of_fold = reorder_classes(baseline.held_out.out_of_fold_once, task)
    scores, _ = rows.score(measures, seed, out_of_fold)
    return BaselineScores(run=str(baseline), metrics=scores)


def _score_rows(run: StoredRun, rows: EvaluationRows, measures: list[Measure], seed: int) -> Evaluation:
    out_of_fold = None if rows.is_out_of_fold else run.held_out.out_of_fold_once
    scores, score_findings = rows.score(measures, seed, out_of_fold)
    return Evaluation(
        run=str(run),
        task=run.task.name,
        scored=rows.description,
        rows=len(rows.predictions),
        training_rows=rows.training_rows,
        training_group_rows=rows.training_group_rows,
        all_rows=rows.has_training_rows,
        positive=run.task.positive,
        threshold=run.result.threshold,
        metrics=scores,
        drift=rows.drift,
        findings=deduplicate(rows.findings + score_findings),
    )


def _evaluate_stored_clustering(run: StoredRun, measures: list[Measure], gates: Gates, trust: bool) -> Evaluation:
    """A clustering's scores need its features, so those that the run did not store are computed from its data."""
    stored_scores = {name: Estimate(value=value) for name, value in run.result.headline.items()}
    if missing := [measure for measure in measures if measure.name not in stored_scores]:
        config, _ = find_training_data(run)
        rows = rows_of_file(run, config.data.path, trust)
        evaluation = _score_rows(run, rows, missing, run.config.seed)
    else:
        row_count = run.result.data.rows
        evaluation = Evaluation(run=str(run), task="clustering", scored="all rows", rows=row_count, metrics={})
    scores = evaluation.metrics | stored_scores
    evaluation.metrics = {measure.name: scores[measure.name] for measure in measures}
    evaluation.gates = gates.apply(point_estimates(evaluation.metrics))
    return evaluation


def _add_tables(
    evaluation: Evaluation, rows: EvaluationRows, choices: list[Choice], measures: list[Measure], always_confusion: bool
) -> None:
    """Add a classifier's curves and its confusion, calibration and gains tables, where the metrics ask for them."""
    every_class = append_new_classes(rows.predictions, rows.new_class)
    # A binary run's curves are of its positive class against everything else.
    predictions = rows.predictions if rows.predictions.task.kind == "binary" else every_class
    asked = {choice.name for choice in choices}
    kinds: tuple[Literal["roc", "pr"], ...] = ("roc", "pr")
    for kind in kinds:
        if any(measure.metric_name == kind for measure in measures):
            evaluation.curves |= curves(predictions, kind)
    if always_confusion or "confusion" in asked:
        evaluation.confusion = confusion(every_class)
    if "calibration" in asked:
        evaluation.calibration = calibration_bins(predictions)
    if "gains" in asked:
        evaluation.gains = gains_bins(predictions)
