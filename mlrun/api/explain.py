"""`explain`: what a stored run's model relies on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlrun.analysis.diagnose.inference import family_of
from mlrun.analysis.explain import refitting, shapley, structure
from mlrun.analysis.explain.dependence import partial_dependence
from mlrun.analysis.explain.permutation import Shuffling
from mlrun.analysis.refits import Refits
from mlrun.api.explain_request import Request
from mlrun.core.errors import UsageError, suggest
from mlrun.core.findings import FindingKind
from mlrun.core.library_warnings import quiet_libraries
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Rows
from mlrun.core.user_code import restoring_import_path
from mlrun.data.names import Names
from mlrun.results.explanation import Explanation
from mlrun.run.setup import Setup
from mlrun.store.finding import RunReference, find_run
from mlrun.store.stored_run import StoredRun

UNDEFINED_IMPORTANCE = FindingKind(
    "undefined-importance",
    "warning",
    "The run's metric is undefined on the held-out rows, so no importance can be measured by it.",
    "Use --method shap, or fit the run with more test rows or another first metric.",
)

_DEFAULT_CURVES = 3
_MOST_REPEATS = 100


@restoring_import_path()
def explain(
    run: RunReference = None,
    *,
    method: str | None = None,
    features: str | Sequence[str] = (),
    row: int | None = None,
    repeats: int = 5,
    separately: bool = False,
    data: Any = None,
    jobs: int | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> Explanation:
    """Permutation importances; SHAP values with `row`, partial dependence with `features`, or cluster profiles.

    `row` counts from 0 in the data file. `separately` shuffles even near-collinear columns one at a time.
    `data` is the run's own data, where it has moved or was a DataFrame.
    """
    stored = find_run(run, progress)
    named = Names(stored.result.data.features).split([features] if isinstance(features, str) else features)
    method = _checked_method(stored, method, named, row)
    if not 1 <= repeats <= _MOST_REPEATS:
        raise UsageError(f"--repeats cannot be {repeats}.", hint=f"Give a number from 1 to {_MOST_REPEATS}.")
    request = Request(stored, named, row, repeats, separately, data, jobs, trust, progress)
    with quiet_libraries():
        found = _METHODS[method](request)
    explanation = Explanation(run=str(stored), task=stored.task.name, model=request.model, method=method, **found)
    if any(each.importance is None for each in explanation.importances):
        explanation.findings.append(UNDEFINED_IMPORTANCE(f"{explanation.metric} is undefined on the held-out rows."))
    return explanation


def _checked_method(run: StoredRun, method: str | None, features: list[str], row: int | None) -> str:
    if run.task.is_supervised:
        default = "shap" if row is not None else "partial-dependence" if features else "permutation"
    else:
        default = "permutation" if features else "clusters"
    method = (method or default).casefold().replace("_", "-")
    if method not in _METHODS:
        raise UsageError(f"There is no method '{method}'.", hint=suggest(method, _METHODS))
    if not run.task.is_supervised and method not in ("clusters", "permutation"):
        raise UsageError(f"{method} needs a target, and this is clustering.", hint="Use clusters or permutation.")
    if run.task.is_supervised and method == "clusters":
        raise UsageError(f"clusters is for clustering, and this is {run.task.name}.", hint="Use permutation.")
    if row is not None and method != "shap":
        raise UsageError(f"{method} does not explain single rows.", hint="--row goes with --method shap.")
    if features and method not in ("partial-dependence", "permutation", "drop-column"):
        hint = "--feature goes with partial-dependence, permutation and drop-column."
        raise UsageError(f"{method} always covers every column.", hint=hint)
    return method


def _permutation(request: Request) -> dict[str, Any]:
    sets, (trials, kind) = request.column_sets, request.held_out()
    measure = request.setup.scorer.primary if request.run.task.is_supervised else None
    shuffling = Shuffling(measure, request.repeats, request.run.config.seed, request.threads, request.progress)
    importances, scored = shuffling.importances(trials, sets)
    available = sum(len(rows) for _, rows in trials)
    effect = f"How much worse {measure.name} gets" if measure else "The share of rows that change cluster"
    remark = " Columns that can stand in for each other share the credit." if len(sets) > 1 else ""
    if any(len(columns) > 1 for columns in sets):
        remark += " Near-collinear columns are shuffled together; --separately parts them."
    if measure and request.setup.dataset.rows.text:
        remark += " For a linear model, --method coefficients shows single words."
    return {
        "importances": importances,
        "metric": measure and measure.name,
        "meaning": f"{effect} when the column is shuffled.{remark}",
        "source": f"{scored:,}{f' of {available:,}' if scored < available else ''} {kind}.",
    }


def _drop_column(request: Request) -> dict[str, Any]:
    metric = request.run.result.metric
    return {
        "importances": refitting.drop_column_importances(request.refits, request.columns),
        "metric": metric,
        "meaning": f"How much worse {metric} gets when the model is fitted without the column. "
        "One that another can stand in for scores near 0.",
        "source": _folds_in_words(request.refits),
    }


def _selection(request: Request) -> dict[str, Any]:
    shares = refitting.selection_shares(request.refits)
    always, ever = sum(each.importance == 1 for each in shares), sum(bool(each.importance) for each in shares)
    remark = f" Of {len(shares):,} features, {always:,} were in every fold and {ever:,} in at least one."
    if always == len(shares):
        remark = " Nothing was left out: see preprocessing.select."
    meaning = f"The share of folds in which the feature was selected, and had a weight if the model is linear.{remark}"
    return {"importances": shares, "meaning": meaning, "source": _folds_in_words(request.refits)}


def _folds_in_words(refits: Refits) -> str:
    return f"{len(refits.folds)} folds of the {len(refits.rows):,} development rows."


def _impurity(request: Request) -> dict[str, Any]:
    importances, covered = structure.impurity_importances(request.predictor.learner, request.model)
    return {
        "importances": importances,
        "meaning": "The column's share of what the splits gained in training. It favours columns with many values, "
        "even useless ones; permutation does not.",
        "source": "The saved model." if covered > 0.999 else f"The trees, which are {covered:.0%} of the ensemble.",
    }


def _coefficients(request: Request) -> dict[str, Any]:
    task, learner = request.run.task, request.predictor.learner
    weights, importances = structure.coefficients(learner, request.sample, task, request.model)
    errors = " `mlrun diagnose` gives standard errors." if family_of(request.run.result.best.model, task) else ""
    return {
        "coefficients": weights,
        "importances": importances,
        "meaning": "The change in the model's score for one unit of the term. Plainly scaled columns are in their own "
        "units. Importance is its size for one standard deviation." + errors,
        "source": "The saved model, with any penalty.",
    }


def _rules(request: Request) -> dict[str, Any]:
    rules = structure.rules(request.predictor, request.model)
    meaning = "Follow the conditions that hold down to a prediction. Values are as the preprocessing leaves them."
    return {"rules": rules, "meaning": meaning, "source": "The saved model."}


def _dependence(request: Request) -> dict[str, Any]:
    rows, columns = request.sample, request.columns
    if not request.features:
        ranking = [each.feature for each in _permutation(request)["importances"] if each.feature not in rows.text]
        columns = [rows.names.index(name) for name in ranking[:_DEFAULT_CURVES]] or columns
    return {
        "dependence": [partial_dependence(request.predictor, rows, at, request.threads) for at in columns],
        "meaning": "The mean prediction when every row is given that value. It describes the model, not a cause.",
        "source": f"{len(rows):,} training rows.",
    }


def _shap(request: Request) -> dict[str, Any]:
    setup, predictor = request.setup, request.predictor
    rows, kind = (setup.test_rows, "test") if len(setup.test_rows) else (setup.development_rows, "training")
    if request.row is not None:
        rows = _row_of_file(setup, request.row)
    request.progress.stage("Computing SHAP values")
    shares = shapley.shap_shares(predictor, rows, setup.training_rows, setup.config.seed, request.threads)
    if request.row is None:
        meaning = f"How far the column moves a prediction on average, in {shares.scale}."
        return {"importances": shares.importances(), "meaning": meaning, "source": f"{len(shares.base):,} {kind} rows."}
    return {
        "importances": shares.importances(),
        "row": shapley.row_explanation(shares, predictor, rows, request.row),
        "meaning": f"How far each column moves this prediction from the average one, in {shares.scale}.",
        "source": f"Row {request.row:,} of the data, counted from 0.",
    }


def _row_of_file(setup: Setup, number: int) -> Rows:
    # With a test file of its own, only the development rows are rows of data.path.
    numbers = setup.dataset.row_numbers[setup.development.train if setup.config.data.test_path else slice(None)]
    if number not in numbers:
        hint = f"Rows count from 0 to {numbers.max():,}, as in predictions.csv. Those without a target are left out."
        raise UsageError(f"The run has no row {number}.", hint=hint)
    return setup.dataset.rows.take(np.flatnonzero(numbers == number))


def _clusters(request: Request) -> dict[str, Any]:
    meaning = "What is typical of each cluster. --method permutation says which columns decide between them."
    return {"clusters": request.run.result.clusters, "meaning": meaning, "source": "All rows."}


_METHODS: dict[str, Callable[[Request], dict[str, Any]]] = {
    "permutation": _permutation,
    "impurity": _impurity,
    "drop-column": _drop_column,
    "coefficients": _coefficients,
    "shap": _shap,
    "partial-dependence": _dependence,
    "rules": _rules,
    "selection": _selection,
    "clusters": _clusters,
}
