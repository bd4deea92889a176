"""The methods of `explain`: which rows and models each one uses, and how its result is put in words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlrun.analysis.diagnose.inference import family_of
from mlrun.analysis.explain import refitting, shapley, structure
from mlrun.analysis.explain.columns import column_names
from mlrun.analysis.explain.partial_dependence import partial_dependence
from mlrun.analysis.explain.permutation import PermutationImportance, collinear_sets
from mlrun.analysis.refits import Refits
from mlrun.analysis.reopened_run import ReopenedRun
from mlrun.core.errors import UsageError, suggest
from mlrun.core.findings import FindingKind
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Rows
from mlrun.core.threads import available_cores
from mlrun.pipeline.statistics import sample_rows
from mlrun.predictor.predictor import Predictor
from mlrun.results.explanation import Explanation
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import load_predictor

UNDEFINED_IMPORTANCE = FindingKind(
    "undefined-importance",
    "warning",
    "The run's metric is undefined on the held-out rows, so no importance can be measured by it.",
    "Use --method shap, or fit the run with more test rows or another first metric.",
)

# How many columns get a partial dependence curve where none is named.
_DEFAULT_CURVES = 3
_MAX_REPEATS = 100
_SAMPLE_ROWS = 2000
# A share of an ensemble that is all of it, up to rounding.
_WHOLE_ENSEMBLE = 0.999


@dataclass(kw_only=True)
class ExplainRequest:
    """The arguments of one call of `mlrun.explain`, and the rows that they select."""

    run: StoredRun
    # Called only if the method needs the run's data.
    reopen: Callable[[], ReopenedRun]
    features: list[str]
    repeats: int
    row: int | None = None
    separately: bool = False
    trust: bool = False
    progress: Progress = SILENT

    @property
    def model(self) -> str:
        """The label of the run's winner."""
        return self.run.result.best.label

    @cached_property
    def reopened(self) -> ReopenedRun:
        """The run's data and model, read on first use."""
        return self.reopen()

    @cached_property
    def threads(self) -> int:
        """How many threads a prediction may use."""
        return available_cores()

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the columns that were asked for, or else of all."""
        positions = {name: index for index, name in enumerate(column_names(self.reopened.dataset.rows))}
        if not self.features:
            return list(positions.values())
        for name in self.features:
            if name not in positions:
                raise UsageError(f"The model has no column '{name}'.", hint=suggest(name, positions))
        return [positions[name] for name in self.features]

    @cached_property
    def sample(self) -> Rows:
        """A sample of the training rows."""
        return sample_rows(self.reopened.training_rows, _SAMPLE_ROWS, self.run.config.seed)


def explain_run(request: ExplainRequest, method: str | None) -> Explanation:
    """Explain a run by `method`, or by the one that suits the request."""
    method = _checked_method(request, method)
    if not 1 <= request.repeats <= _MAX_REPEATS:
        raise UsageError(f"--repeats cannot be {request.repeats}.", hint=f"Give a number from 1 to {_MAX_REPEATS}.")
    run = request.run
    fields = _METHODS[method](request)
    explanation = Explanation(run=str(run), task=run.task.name, model=request.model, method=method, **fields)
    if any(each.importance is None for each in explanation.importances):
        explanation.findings.append(UNDEFINED_IMPORTANCE(f"{explanation.metric} is undefined on the held-out rows."))
    return explanation


def _default_method(request: ExplainRequest) -> str:
    if not request.run.task.is_supervised:
        return "permutation" if request.features else "clusters"
    if request.row is not None:
        return "shap"
    return "partial-dependence" if request.features else "permutation"


def _checked_method(request: ExplainRequest, method: str | None) -> str:
    task = request.run.task
    method = method.casefold().replace("_", "-") if method else _default_method(request)
    if method not in _METHODS:
        raise UsageError(f"There is no method '{method}'.", hint=suggest(method, _METHODS))
    if not task.is_supervised and method not in ("clusters", "permutation"):
        raise UsageError(f"{method} needs a target, and this is clustering.", hint="Use clusters or permutation.")
    if task.is_supervised and method == "clusters":
        raise UsageError(f"clusters is for clustering, and this is {task.name}.", hint="Use permutation.")
    if request.row is not None and method != "shap":
        raise UsageError(f"{method} does not explain single rows.", hint="--row goes with --method shap.")
    if request.features and method not in ("partial-dependence", "permutation", "drop-column"):
        hint = "--feature goes with partial-dependence, permutation and drop-column."
        raise UsageError(f"{method} always covers every column.", hint=hint)
    return method


def _permutation(request: ExplainRequest) -> dict[str, Any]:
    reopened = request.reopened
    sets = _column_sets(request)
    models, which_rows = _held_out(request)
    measure = reopened.refits.scorer.primary if request.run.task.is_supervised else None
    seed = request.run.config.seed
    permutation = PermutationImportance(measure, request.repeats, seed, request.threads, request.progress)
    importances, scored = permutation.compute(models, sets)

    effect = f"How much worse {measure.name} gets" if measure else "The share of rows that change cluster"
    meaning = f"{effect} when the column is shuffled."
    if len(sets) > 1:
        meaning += " Columns that can stand in for each other share the credit."
    if any(len(columns) > 1 for columns in sets):
        meaning += " Near-collinear columns are shuffled together; --separately parts them."
    if measure and reopened.dataset.rows.text:
        meaning += " For a linear model, --method coefficients shows single words."
    available = sum(len(rows) for _, rows in models)
    count = f"{scored:,} of {available:,}" if scored < available else f"{scored:,}"
    return {
        "importances": importances,
        "metric": measure.name if measure else None,
        "meaning": meaning,
        "source": f"{count} {which_rows}.",
    }


def _column_sets(request: ExplainRequest) -> list[tuple[int, ...]]:
    """The columns that were asked for, each with those that it is shuffled with.

    Shuffling one of several near-collinear columns makes impossible rows, on which effects that cancel do not.
    """
    sets = [] if request.separately else collinear_sets(request.sample)
    set_of = {column: tuple(members) for members in sets for column in members}
    return list(dict.fromkeys(set_of.get(column, (column,)) for column in request.columns))


def _held_out(request: ExplainRequest) -> tuple[list[tuple[Predictor, Rows]], str]:
    """Models, each with rows that it never saw, and those rows in words."""
    reopened = request.reopened
    refits = reopened.refits
    if not request.run.task.is_supervised:
        return [(reopened.predictor, reopened.dataset.rows)], "rows"
    if not len(reopened.test_rows):
        request.progress.stage("Fitting each fold")
        folds = refits.folds
        models = zip(refits.fit([fold.train for fold in folds]), folds, strict=True)
        why = f"out-of-fold rows. There is no test set, so the model was fitted again in {len(folds)} folds"
        return [(model, refits.rows.take(fold.valid)) for model, fold in models], why
    if request.run.has_tested_model:
        tested = load_predictor(request.run, request.trust, as_tested=True)
        return [(tested, reopened.test_rows)], "test rows, with the model from before it learned from them"
    if reopened.config.refit == "all":
        request.progress.stage("Fitting without the test rows")
        [model] = refits.fit([np.arange(len(refits.rows))])
        return [(model, reopened.test_rows)], "test rows. The saved model has seen them, so it was refitted without"
    return [(reopened.predictor, reopened.test_rows)], "test rows"


def _drop_column(request: ExplainRequest) -> dict[str, Any]:
    metric = request.run.result.metric
    return {
        "importances": refitting.drop_column_importances(request.reopened.refits, request.columns),
        "metric": metric,
        "meaning": f"How much worse {metric} gets when the model is fitted without the column. "
        "One that another can stand in for scores near 0.",
        "source": _folds_in_words(request.reopened.refits),
    }


def _selection(request: ExplainRequest) -> dict[str, Any]:
    frequencies = refitting.selection_frequencies(request.reopened.refits)
    always = sum(each.importance == 1 for each in frequencies)
    ever = sum(bool(each.importance) for each in frequencies)
    note = f" Of {len(frequencies):,} features, {always:,} were in every fold and {ever:,} in at least one."
    if always == len(frequencies):
        note = " Nothing was left out: see preprocessing.select."
    meaning = f"The share of folds in which the feature was selected, and had a weight if the model is linear.{note}"
    return {"importances": frequencies, "meaning": meaning, "source": _folds_in_words(request.reopened.refits)}


def _folds_in_words(refits: Refits) -> str:
    return f"{len(refits.folds)} folds of the {len(refits.rows):,} development rows."


def _impurity(request: ExplainRequest) -> dict[str, Any]:
    predictor = load_predictor(request.run, request.trust)
    importances, covered = structure.impurity_importances(predictor.learner, request.model)
    is_all_trees = covered > _WHOLE_ENSEMBLE
    return {
        "importances": importances,
        "meaning": "The column's share of what the splits gained in training. It favours columns with many values, "
        "even useless ones; permutation does not.",
        "source": "The saved model." if is_all_trees else f"The trees, which are {covered:.0%} of the ensemble.",
    }


def _coefficients(request: ExplainRequest) -> dict[str, Any]:
    task = request.run.task
    learner = request.reopened.predictor.learner
    weights, importances = structure.coefficients(learner, request.sample, task, request.model)
    errors = " `mlrun diagnose` gives standard errors." if family_of(request.run.result.best.model, task) else ""
    return {
        "coefficients": weights,
        "importances": importances,
        "meaning": "The change in the model's score for one unit of the term. Plainly scaled columns are in their own "
        "units. Importance is its size for one standard deviation." + errors,
        "source": "The saved model, with any penalty.",
    }


def _rules(request: ExplainRequest) -> dict[str, Any]:
    rules = structure.rules(load_predictor(request.run, request.trust), request.model)
    meaning = "Follow the conditions that hold down to a prediction. Values are as the preprocessing leaves them."
    return {"rules": rules, "meaning": meaning, "source": "The saved model."}


def _partial_dependence(request: ExplainRequest) -> dict[str, Any]:
    predictor = request.reopened.predictor
    rows = request.sample
    columns = request.columns
    if not request.features:
        ranking = [each.feature for each in _permutation(request)["importances"] if each.feature not in rows.text]
        if ranking:
            columns = [rows.names.index(name) for name in ranking[:_DEFAULT_CURVES]]
    return {
        "dependence": [partial_dependence(predictor, rows, index, request.threads) for index in columns],
        "meaning": "The mean prediction when every row is given that value. It describes the model, not a cause.",
        "source": f"{len(rows):,} training rows.",
    }


def _shap(request: ExplainRequest) -> dict[str, Any]:
    reopened = request.reopened
    has_test_set = len(reopened.test_rows) > 0
    if request.row is not None:
        rows = _row_of_file(reopened, request.row)
    else:
        rows = reopened.test_rows if has_test_set else reopened.development_rows
    request.progress.stage("Computing SHAP values")
    shap = shapley.shap_values(reopened.predictor, rows, reopened.training_rows, reopened.config.seed, request.threads)
    if request.row is None:
        return {
            "importances": shap.importances(),
            "meaning": f"How far the column moves a prediction on average, in {shap.scale}.",
            "source": f"{len(shap.base):,} {'test' if has_test_set else 'training'} rows.",
        }
    return {
        "importances": shap.importances(),
        "row": shapley.row_explanation(shap, reopened.predictor, rows, request.row),
        "meaning": f"How far each column moves this prediction from the average one, in {shap.scale}.",
        "source": f"Row {request.row:,} of the data, counted from 0.",
    }


def _row_of_file(reopened: ReopenedRun, number: int) -> Rows:
    numbers = reopened.dataset.row_numbers
    if reopened.config.data.test_path:
        # With a test file of its own, only the development rows are rows of data.path.
        numbers = numbers[: len(reopened.development_rows)]
    if number not in numbers:
        hint = f"Rows count from 0 to {numbers.max():,}, as in predictions.csv. Those without a target are left out."
        raise UsageError(f"The run has no row {number}.", hint=hint)
    return reopened.dataset.rows.take(np.flatnonzero(numbers == number))


def _clusters(request: ExplainRequest) -> dict[str, Any]:
    meaning = "What is typical of each cluster. --method permutation says which columns decide between them."
    return {"clusters": request.run.result.clusters, "meaning": meaning, "source": "All rows."}


# Each method returns its own fields of an `Explanation`.
_METHODS: dict[str, Callable[[ExplainRequest], dict[str, Any]]] = {
    "permutation": _permutation,
    "impurity": _impurity,
    "drop-column": _drop_column,
    "coefficients": _coefficients,
    "shap": _shap,
    "partial-dependence": _partial_dependence,
    "rules": _rules,
    "selection": _selection,
    "clusters": _clusters,
}
