"""Turns a finished training into the result that is printed and saved."""

from pathlib import Path
from typing import Literal

from mlrun.analysis.clusters import cluster_counts, cluster_profiles
from mlrun.config.writing import written
from mlrun.core.findings import distinct
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array, Rows
from mlrun.engine.cv.trials import SingleTrial, Trial, single_trials
from mlrun.evaluation.estimates import UNDEFINED_METRIC, estimates, values
from mlrun.evaluation.interval_coverage import interval_coverage
from mlrun.metrics.new_classes import as_scored_by, with_new_classes
from mlrun.metrics.tables import confusion
from mlrun.metrics.thresholds import missed_class_findings
from mlrun.models.declaration import RESCALE
from mlrun.models.rescale_option import QUANTITIES
from mlrun.results.run import CandidateResult, DataSummary, FoldScores, RunResult
from mlrun.run.baseline_test import baseline_findings
from mlrun.run.configs import relative
from mlrun.run.findings import gate_findings, training_findings
from mlrun.run.postprocessing import calibration_assumed
from mlrun.run.refit import describe_refit
from mlrun.run.setup import Setup
from mlrun.run.training import Trained, Trainer
from mlrun.store.held_out import HeldOut


def summarise(
    setup: Setup,
    training: Trainer,
    trained: Trained,
    held_out: HeldOut,
    nested: dict[str, FoldScores] | None,
    *,
    folder: Path,
    command: Literal["fit", "tune"],
) -> RunResult:
    engine, winner, scorer, task = training.evaluator, trained.winner, setup.scorer, setup.task
    findings = [*setup.findings, *training_findings(training, trained)]
    cv_baseline = engine.baseline_scores()
    test, test_baseline = None, {}
    source: Literal["test", "nested", "cv", "none"] = "nested" if nested else "cv" if winner.cv else "none"
    headline, baseline = _means(nested or winner.cv), _means(cv_baseline)
    tested = held_out.test.predictions if len(held_out.test.row_numbers) else None
    new_class = held_out.test_new_class
    if tested is not None:
        seed, folds = setup.config.seed, held_out.out_of_fold_once
        test, undefined = estimates(scorer.measures, tested, seed, "the test rows", folds, new_class)
        test_baseline = _test_baseline(setup, training, new_class)
        source, headline, baseline = "test", values(test), test_baseline
        findings += undefined + interval_coverage(held_out, tested)[1]
    if source == "none" and setup.gates.each:
        findings.append(UNDEFINED_METRIC("The gates have no scores to read: there is neither a test set nor a fold."))
    if winner.entry.name != "baseline":
        findings += baseline_findings(engine, trained, nested, cv_baseline, test, test_baseline)
        if task.kind == "binary":
            decided = trained.postprocessor.applied_to(trained.held_out) if trained.held_out else tested
            findings += missed_class_findings(decided, scorer.finisher.threshold) if decided else []
    chosen_on_folds = trained.chosen_on_folds if task.is_supervised else []
    result = RunResult(
        run=str(folder),
        name=setup.config.name,
        command=command,
        task=task.name,
        metric=scorer.primary.name,
        higher_is_better=scorer.primary.higher_is_better,
        seconds=0,
        data=data_summary(setup),
        split=setup.split_summary,
        assumed=assumptions(setup, winner, command == "tune"),
        candidates=[candidate_result(setup, trial) for trial in engine.history.trials],
        best=candidate_result(setup, winner),
        optimistic=bool(chosen_on_folds),
        chosen_on_folds=chosen_on_folds,
        test=test,
        nested=nested,
        headline_source=source,
        headline=headline,
        baseline=baseline,
        threshold=float(trained.postprocessor.threshold) if task.kind == "binary" else None,
        confusion=confusion(with_new_classes(tested, new_class))
        if tested is not None and task.is_classification
        else None,
        gates=setup.gates.apply(headline),
        findings=distinct(findings),
    )
    result.findings += gate_findings(result)
    if counts := [line for plan in training.plans if (line := plan.chosen_cluster_count())]:
        result.assumed["clusters"] = "; ".join(counts)
    if all(plan.is_exhaustive for plan in training.plans) and not setup.config.search.time_limit:
        result.assumed["search"] = "every point of the space"
    if not task.is_supervised and isinstance(winner, SingleTrial) and trained.held_out is not None:
        result.clusters = cluster_profiles(setup.development_rows, trained.held_out.output)
        result.cluster_counts = cluster_counts(single_trials(engine.history.trials), winner, result.data.rows)
    return result


def _means(scores: dict[str, FoldScores]) -> dict[str, float | None]:
    return {name: each.mean for name, each in scores.items()}


def _test_baseline(setup: Setup, training: Trainer, new_class: Array | None) -> dict[str, float | None]:
    """The baseline gets a tuned threshold too: calling everyone positive can be a hard cost to beat."""
    scorer, runner = setup.scorer, training.evaluator.runner

    def predictions(rows: Rows) -> Predictions:
        return scorer.predictions(rows, runner.baseline_output(setup.development_rows, len(rows)))

    finish = scorer.finisher.fit(predictions(setup.development_rows))
    tested = finish.applied_to(predictions(setup.test_rows))
    scores = {each.name: float(each.score(as_scored_by(each, tested, new_class))) for each in scorer.measures}
    return _means(scorer.summarise([scores]))


def data_summary(setup: Setup) -> DataSummary:
    dataset, path = setup.dataset, setup.config.data.path
    return DataSummary(
        path=relative(path) if path else None,
        hash=dataset.hash,
        target=dataset.schema.target,
        rows=len(dataset.rows),
        development_rows=len(setup.splits.development),
        test_rows=len(setup.splits.test),
        positive=setup.task.positive,
        classes=list(setup.task.classes),
        features=dataset.schema.inputs,
    )


def _rescaled_quantities(winner: Trial) -> str:
    used = {quantity for leaf in winner.leaves() for quantity in leaf.candidate.setting.options.get(RESCALE, ())}
    return ", ".join(quantity for quantity in QUANTITIES if quantity in used)


def assumptions(setup: Setup, winner: Trial | None, tunes: bool) -> dict[str, str]:
    assumed = {**setup.dataset.assumed, **setup.splits.assumed, **describe_refit(setup.config, setup.splits)}
    if isinstance(winner, SingleTrial):
        assumed["steps"] = "; ".join(winner.candidate.recipe.describe()) or "none needed"
    if winner and (rescaled := _rescaled_quantities(winner)):
        assumed["units"] = f"{rescaled} rescaled for fitting (options: {{rescale: false}} on the model undoes it)"
    if winner:
        assumed |= calibration_assumed(setup.scorer.finisher, winner.output_kind)
    if tunes:
        search = setup.config.search
        limit = f", within {search.time_limit:g} s" if search.time_limit else ""
        assumed["search"] = (
            search.strategy + (f" ({search.surrogate})" if search.strategy == "bayesian" else "") + limit
        )
    return assumed


def candidate_result(setup: Setup, trial: Trial) -> CandidateResult:
    entry = trial.entry
    return CandidateResult(
        id=trial.id,
        model=entry.name,
        label=trial.label,
        params=written(entry.params),
        options=written(entry.options),
        preprocessing={**written(setup.config.preprocessing), **written(entry.preprocessing, keep_set=True)},
        status=trial.status,
        cv=trial.cv,
        searched=written(dict(trial.searched)),
        members=trial.members,
        seconds=round(trial.seconds, 3),
        error=trial.error,
    )
