"""Goes through an experiment up to its first fit, for `check` and `init`."""

from typing import Any

from mlrun.config.loading import LoadedConfig
from mlrun.config.settings import with_members
from mlrun.core.errors import ConfigError
from mlrun.core.findings import distinct
from mlrun.core.progress import Progress
from mlrun.engine.session import open_session
from mlrun.ensembles.planner import find_ensemble
from mlrun.results.run import PlannedModel, RunPlan, Workload
from mlrun.run.configs import relative
from mlrun.run.nested_cv import outer_folds
from mlrun.run.postprocessing import uncalibrated_findings
from mlrun.run.setup import Setup, set_up
from mlrun.run.summary import assumptions, data_summary
from mlrun.run.training import Training


def dry_run(loaded: LoadedConfig, frame: Any, progress: Progress) -> tuple[Setup, RunPlan]:
    with loaded.locating():
        progress.stage("Reading the data")
        setup = set_up(loaded.config, frame)
        config = setup.config
        # Nothing is fitted, so no cluster is sent the data.
        local = config.model_copy(update={"compute": config.compute.model_copy(update={"scheduler": None})})
        with open_session(setup.dataset.rows, setup.scorer, setup.splits.splitter, local) as session:
            engine = session.engine(setup.development, setup.splits.folds)
            fitting = Training(engine, setup.entries, config.search, tunes=False)
            fit, tune = _workload(setup, fitting, fitting.expected_trials), _search_workload(setup, fitting)
    planned = [
        (entry, candidate)
        for entry, plan in zip(setup.entries, fitting.plans, strict=True)
        for candidate in plan.first_candidates
    ]
    models = [
        PlannedModel(
            model=candidate.entry.label or candidate.entry.name,
            part_of=entry.label or entry.name if find_ensemble(entry.name) else None,
            steps=candidate.recipe.describe(),
        )
        for entry, candidate in planned
    ]
    of_steps = [finding for _, candidate in planned for finding in candidate.recipe.findings]
    kinds = [(candidate.entry.label or candidate.entry.name, candidate.output_kind) for _, candidate in planned]
    return setup, RunPlan(
        name=config.name,
        config=relative(loaded.path) if loaded.path else None,
        task=setup.task.name,
        metrics=[measure.name for measure in setup.scorer.measures],
        data=data_summary(setup),
        split=setup.split_summary,
        assumed=assumptions(setup, None, tunes=tune.refusal is None),
        folds=len(engine.folding),
        models=models,
        fit=fit,
        tune=tune,
        findings=distinct([*setup.findings, *of_steps, *uncalibrated_findings(setup.scorer.finisher, kinds)]),
    )


def _search_workload(setup: Setup, fitting: Training) -> Workload:
    """A config that says nothing of a search is not at fault when none is possible."""
    try:
        tuning = Training(fitting.engine, setup.entries, setup.config.search, tunes=True)
    except ConfigError as error:
        has_space = any(entry.space is not None for entry in with_members(setup.entries))
        if has_space or "search" in setup.config.model_fields_set:
            raise
        return Workload(refusal=error.problem)
    return _workload(setup, fitting, tuning.expected_trials)


def _workload(setup: Setup, fitting: Training, candidates: int | None) -> Workload:
    if candidates is None:
        return Workload()
    # An ensemble counts as a candidate, but is made from its members' predictions.
    ensembles = sum(plan.required - len(plan.first_candidates) for plan in fitting.plans)
    procedure = (candidates - ensembles) * len(fitting.engine.folding) + setup.task.is_supervised
    return Workload(candidates=candidates, fits=procedure * (1 + len(outer_folds(setup))) + setup.refits_on_test_rows)
