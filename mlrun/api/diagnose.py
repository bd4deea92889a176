"""`diagnose`: whether a stored run's model suits its data, and for linear models the inference table."""

from collections.abc import Sequence
from typing import Any, cast, get_args

import numpy as np

from mlrun.analysis.diagnose.curves import Curves
from mlrun.analysis.diagnose.design import NoTable, Sample
from mlrun.analysis.diagnose.held_out import held_out_checks
from mlrun.analysis.diagnose.inference import Inference, family_of
from mlrun.analysis.diagnose.remedies import with_remedies
from mlrun.analysis.explain.structure import pipelines
from mlrun.core.errors import ConfigError, UsageError, suggest
from mlrun.core.findings import FindingKind
from mlrun.core.library_warnings import quiet_libraries
from mlrun.core.progress import SILENT, Progress
from mlrun.core.user_code import restoring_import_path
from mlrun.evaluation.scored_rows import stored_rows
from mlrun.pipeline.declaration import StepContext
from mlrun.predictor.predictor import Predictor
from mlrun.results.diagnosis import Diagnosis, Errors
from mlrun.run.reopening import refits_of, reopen
from mlrun.run.setup import Setup
from mlrun.store.finding import RunReference, find_run
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import trusted_predictor

NOT_LINEAR = FindingKind(
    "no-coefficients",
    "info",
    "Only linear, logistic and Poisson models have a table of coefficients.",
    "Fit `model: linear` or `model: logistic` for one, or see `mlrun explain`.",
)
TABLE_REFUSED = FindingKind(
    "no-inference-table",
    "warning",
    "The rows cannot support a table of coefficients.",
    "Use fewer columns (data.features) or pool rare levels. `explain --method coefficients` has the model's own.",
)

_MOST_VALUES = 6


@restoring_import_path()
def diagnose(
    run: RunReference = None,
    *,
    errors: str | None = None,
    all_rows: bool = False,
    parameter: str | None = None,
    values: Sequence[Any] = (),
    curves: bool = True,
    data: Any = None,
    jobs: int | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Diagnosis:
    """Check a run's errors, and test a linear model's coefficients on rows and errors under which p-values hold.

    `errors` is classical, hc3, clustered or hac, in place of the default's choice. `all_rows` fits the table on every
    training row, also those that were filled in or selected its terms.
    The second curve goes along `parameter`, by default a searched one.
    `data` is the run's own data, where it has moved or was a DataFrame.
    """
    stored = find_run(run, progress)
    if not stored.task.is_supervised:
        hint = "`mlrun explain` profiles the clusters, and `mlrun tune` compares their number."
        raise UsageError("diagnose studies a model's errors, and a clustering has no target.", hint=hint)
    kind, along = _checked_errors(stored, errors), _along(stored, parameter, values)
    if (parameter or values) and not curves:
        raise UsageError("--parameter asks for a curve, and --no-curves for none.", hint="Give one of them.")
    setup, predictor = reopen(stored, data, trust=trust, jobs=jobs), trusted_predictor(stored, trust)
    progress.stage("Checking the residuals")
    with quiet_libraries():
        table = _table(setup, predictor, tuple(stored.result.best.searched), kind, all_rows)
        diagnosis = Diagnosis(run=str(stored), task=stored.task.name, model=stored.result.best.label, **table)
        if len(stored.held_out.test.row_numbers) or len(stored.held_out.out_of_fold.row_numbers):
            scored = stored_rows(stored).of_known_classes
            diagnosis.held_out = f"{scored.description} ({len(scored.predictions):,})"
            diagnosis.tests += held_out_checks(scored.predictions)
        basis = diagnosis.basis
        classical = basis is not None and basis.has_p_values and basis.errors == "classical"
        diagnosis.tests = [
            with_remedies(check, setup.config, setup.task, has_classical_errors=classical) for check in diagnosis.tests
        ]
        if curves:
            _add_curves(diagnosis, Curves(refits_of(setup, predictor, progress)), along)
    return diagnosis


def _checked_errors(run: StoredRun, errors: str | None) -> Errors | None:
    if errors is None:
        return None
    if (errors := errors.casefold()) not in get_args(Errors):
        raise UsageError(f"There are no '{errors}' standard errors.", hint=suggest(errors, get_args(Errors)))
    if not family_of(run.result.best.model, run.task):
        raise UsageError(f"{run.result.best.label} has no coefficients for --errors.", hint=NOT_LINEAR.advice)
    if errors == "clustered" and not run.config.split.group:
        raise UsageError("Clustered errors need groups, and the run has none.", hint="Fit it with split.group.")
    return cast(Errors, errors)


def _table(
    setup: Setup, predictor: Predictor, searched: tuple[str, ...], errors: Errors | None, all_rows: bool
) -> dict[str, Any]:
    config, model = setup.config, setup.entries[0].name
    if not (family := family_of(model, setup.task)):
        return {"findings": [NOT_LINEAR(f"{model} has no coefficients; linear and logistic models do.")]}
    dataset = setup.dataset
    if dataset.new_class is not None:
        dataset = dataset.take(np.flatnonzero(dataset.new_class == ""))
    rows, numbers = setup.training_rows, dataset.row_numbers
    training, rest = Sample(rows, numbers[: len(rows)]), slice(len(rows), None)
    unseen = Sample(dataset.rows.take(rest), numbers[rest]) if len(rows) < len(numbers) else None
    context = StepContext(setup.task, setup.splits.splitter, config.seed, 1)
    features = pipelines(predictor.learner)[0][0].steps.features
    inference = Inference(training, unseen, config, context, family, features, searched)
    try:
        return inference.fields(errors, all_rows=all_rows)
    except NoTable as reason:
        return {"findings": [TABLE_REFUSED(f"There is no table of coefficients. {reason}")]}


def _along(run: StoredRun, parameter: str | None, values: Sequence[Any]) -> tuple[str, list[Any]] | None:
    """The parameter of the second curve with its values: by default, some of those that the search tried."""
    best = run.result.best
    if parameter and best.members:
        raise UsageError(f"{best.label} is made of several models.", hint="--parameter needs a run of a single one.")
    if values:
        if not parameter:
            raise UsageError("--values does not say of what.", hint="Name the parameter with --parameter.")
        return parameter, list(values)
    searches = [each.searched for each in run.result.candidates if each.label == best.label and each.status != "failed"]
    tried = {
        name: list({repr(each[name]): each[name] for each in searches if name in each}.values())
        for name in best.searched
    }
    numeric = [
        name for name, seen in tried.items() if len(seen) > 1 and all(type(each) in (int, float) for each in seen)
    ]
    if parameter and parameter not in tried:
        hint = f"Give its --values, such as 1,2,4. {suggest(parameter, tried) if tried else ''}"
        raise UsageError(f"The run did not search '{parameter}'.", hint=hint)
    name = parameter or next(iter(numeric or [name for name, seen in tried.items() if len(seen) > 1]), None)
    if name is None:
        return None
    if name not in numeric:
        return name, tried[name]
    spread = np.quantile(tried[name], np.linspace(0, 1, _MOST_VALUES), method="nearest").tolist()
    return name, sorted({each for each in tried[name] if each in spread or each == best.searched[name]})


def _add_curves(diagnosis: Diagnosis, curves: Curves, along: tuple[str, list[Any]] | None) -> None:
    try:
        diagnosis.validation_curve = curves.validation(*along) if along else None
    except ConfigError as error:
        raise UsageError(f"--parameter: {error.problem}", hint=error.hint) from error
    diagnosis.learning_curve = curves.learning()
    diagnosis.findings += curves.findings
