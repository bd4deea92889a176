"""Metrics as configured: found in the catalogue or in the user's code, checked against the task, and given options."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Choice, Costs
from mlrun.config.spelling import Invalid, read_number
from mlrun.core.errors import ConfigError, suggest, under_key
from mlrun.core.options import FLAG, check_options
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task, TaskName
from mlrun.core.user_code import import_user_object, is_mlruns_own, is_user_name
from mlrun.metrics.declaration import METRICS, Metric, Reads, Undefined
from mlrun.metrics.weights import drop_zero_weight_rows

# Names under `metrics` that ask for a table and not for a score.
TABLES = ("confusion", "calibration", "gains")

_DEFAULT_READS: dict[TaskName, Reads] = {"classification": "decision", "regression": "value", "clustering": "clusters"}
# How many values or clusters the sample predictions have on which a user's function is tried.
_SAMPLE_LEVELS = 4


@dataclass(frozen=True)
class Measure:
    """A metric as one run uses it: with its task and its options. It names its `Metric`, so that it can be pickled."""

    name: str
    higher_is_better: bool | None
    reads: Reads
    task: Task
    metric_name: str
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def metric(self) -> Metric:
        """The declaration that this measure scores by."""
        if is_user_name(self.metric_name):
            return user_metric(self.metric_name, self.task, self.options)
        return METRICS.get(self.metric_name)

    @property
    def is_built_in(self) -> bool:
        """Whether it runs no code of the user's."""
        return not is_user_name(self.metric_name) and is_mlruns_own(self.metric.function)

    def score(self, predictions: Predictions) -> float:
        """The score of these predictions, or NaN where it is undefined."""
        return self._score_or_reason(predictions)[0]

    def why_undefined(self, predictions: Predictions) -> str:
        """Why there is no score, as a clause such as "the rows hold only one class". Empty if there is one."""
        return self._score_or_reason(predictions)[1]

    def _score_or_reason(self, predictions: Predictions) -> tuple[float, str]:
        predictions = drop_zero_weight_rows(predictions)
        if not len(predictions):
            return math.nan, "there are no rows to score"
        if not np.isfinite(predictions.output).all():
            return math.nan, "some predictions are not finite numbers"
        metric = self.metric
        try:
            value = metric.function(predictions, **self.options)
        except Undefined as reason:
            return math.nan, str(reason)
        if not math.isfinite(value):
            return math.nan, "its value is not a finite number"
        # Rounding in weighted sums can pass a bound by a hair.
        least, most = metric.bounds
        return float(min(max(value, least), most)), ""


def resolve_measures(choices: Sequence[Choice], task: Task, costs: Costs | None = None) -> list[Measure]:
    """The measures in order, without tables or repeats; the task's default ones when there are no choices.

    A metric given again with other options is named after them: `pinball`, then `pinball_0.9`. A bare name after one
    with options means that same measure, as it does in a gate.
    """
    if not choices:
        choices = [Choice(name=name) for name in task.default_metrics]
    measures: list[Measure] = []
    with under_key("metrics"):
        for choice in choices:
            if choice.name in TABLES:
                if not task.is_classification:
                    raise ConfigError(f"The table '{choice.name}' needs classes, and this is {task.name}.")
                if choice.name == "gains" and task.kind != "binary":
                    raise ConfigError(f"The table 'gains' needs two classes, and there are {len(task.classes)}.")
                continue
            if not choice.options and any(other.name == choice.name for other in measures):
                continue
            measure = _resolve(choice, task, costs)
            alike = [other for other in measures if other.metric_name == measure.metric_name]
            if not alike:
                measures.append(measure)
            elif choice.options and all(other.options != measure.options for other in alike):
                name = "_".join([measure.name, *map(str, choice.options.values())])
                measures.append(replace(measure, name=name))
    return measures


def choosing_measure_first(measures: Sequence[Measure]) -> list[Measure]:
    """The measures, led by the first that has a better direction and so can choose a winner."""
    first = next(measure for measure in measures if measure.higher_is_better is not None)
    return [first, *(measure for measure in measures if measure is not first)]


def _resolve(choice: Choice, task: Task, costs: Costs | None) -> Measure:
    if is_user_name(choice.name):
        metric = user_metric(choice.name, task, choice.options)
        options = {**choice.options, "higher_is_better": metric.higher_is_better}
    else:
        metric = _find(choice.name, task)
        options = _checked_options(metric, choice.options)
        if metric.needs_costs:
            options |= _checked_costs(costs)
    return Measure(metric.name, metric.higher_is_better, metric.reads, task, metric.name, options)


def _find(name: str, task: Task) -> Metric:
    suited = [metric.name for metric in METRICS if task.name in metric.tasks]
    try:
        metric = METRICS.get(name)
    except ConfigError as error:
        spellings = [alias for alias, meant in METRICS.aliases.items() if meant in suited]
        tables = TABLES if task.is_classification else ()
        error.hint = suggest(name, [*suited, *tables, *spellings], most_listed=len(suited))
        raise
    if task.name not in metric.tasks:
        raise ConfigError(
            f"The metric '{name}' is for {' or '.join(metric.tasks)}, and this is {task.name}.",
            hint=f"Set task if that was guessed wrongly, or choose from: {', '.join(suited)}.",
        )
    if metric.is_binary_only and task.kind != "binary":
        raise ConfigError(f"The metric '{name}' needs two classes, and there are {len(task.classes)}.")
    return metric


def _checked_options(metric: Metric, given: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return check_options(metric.name, metric.options, {name: _as_number(value) for name, value in given.items()})
    except ConfigError as error:
        # `metrics` is a list, so an option's name does not continue its key. The message names the option.
        error.key = ""
        raise


def _as_number(value: Any) -> Any:
    """The number that text such as `5%` spells. Anything else is left for the option to refuse."""
    try:
        return read_number(value)
    except Invalid:
        return value


def _checked_costs(costs: Costs | None) -> dict[str, float]:
    if costs is None or costs.fp == costs.fn == 0:
        raise ConfigError(
            "The metric 'cost' needs the cost of each kind of mistake, and not both 0.",
            hint="Add, for example, costs: {fp: 1, fn: 5}.",
        )
    return {"fp": costs.fp, "fn": costs.fn}


def user_metric(name: str, task: Task, options: Mapping[str, Any]) -> Metric:
    """Declare a user's own function as a metric. It is called as scikit-learn's are: `function(actual, predicted)`.

    The options `higher_is_better` and `probabilities` are mlrun's. Every other one is a keyword of the function.
    """
    keywords = dict(options)
    higher = keywords.pop("higher_is_better", None)
    probabilities = keywords.pop("probabilities", False)
    if higher is not None:
        FLAG.check(higher, key="", purpose=f"'higher_is_better' of {name}")
    FLAG.check(probabilities, key="", purpose=f"'probabilities' of {name}")
    if probabilities and not task.is_classification:
        raise ConfigError(f"'{name}' cannot be given probabilities: this is {task.name}.", hint="Remove the option.")
    function = _wrap_user_function(name, probabilities, keywords)
    if higher is None:
        higher = _infer_higher_is_better(name, function, task)
    reads: Reads = "probability" if probabilities else _DEFAULT_READS[task.name]
    return Metric(name, "Your own function.", (task.name,), reads, higher, function, bounds=(-math.inf, math.inf))


def _wrap_user_function(name: str, probabilities: bool, keywords: Mapping[str, Any]) -> Callable[..., float]:
    user_function = import_user_object(name)
    try:
        signature = inspect.signature(user_function)
        signature.bind("actual", "predicted", **keywords)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"'{name}' cannot be called as a metric: {error}.",
            hint="It must take the actual and the predicted values, and any options by keyword.",
        ) from error
    takes_weights = "sample_weight" in signature.parameters

    def score(predictions: Predictions, **_: Any) -> float:
        weights = {"sample_weight": predictions.weight} if takes_weights and predictions.weight is not None else {}
        if not probabilities:
            given = predictions.predicted
        elif predictions.task.kind == "binary":
            given = predictions.output[:, 1]
        else:
            given = predictions.output
        truth: Any = predictions.actual if predictions.task.is_supervised else predictions.points
        try:
            # Copies, since other metrics read the same arrays.
            return float(user_function(truth.copy(), given.copy(), **weights, **keywords))
        except Exception as error:
            raise Undefined(f"it raised {type(error).__name__}: {error}") from error

    return score


def _infer_higher_is_better(name: str, score: Callable[..., float], task: Task) -> bool:
    """Finds the direction by scoring good and bad predictions, since a wrong guess would pick the worst model."""
    hint = f"Write it as {{name: {name}, higher_is_better: true}} or false."
    try:
        good, bad = (score(predictions) for predictions in _good_and_bad(task))
    except Undefined as reason:
        raise ConfigError(f"Cannot tell which way '{name}' improves: on trial values {reason}.", hint=hint) from reason
    if not (good > bad or good < bad):
        raise ConfigError(f"Cannot tell which way '{name}' improves: it scores good and bad values alike.", hint=hint)
    return good > bad


def _good_and_bad(task: Task) -> list[Predictions]:
    """Perfect predictions, and mostly wrong ones that are still right once for each class."""
    levels = len(task.classes) if task.is_classification else _SAMPLE_LEVELS
    positions = np.arange(10 * levels)
    truth = positions % levels
    mostly_wrong = np.where(positions < levels, truth, (truth + 1) % levels)
    if task.is_classification:
        # No probability is 0, so that a logarithm of it is finite.
        probabilities = 0.9 * np.eye(levels) + 0.1 / levels
        return [Predictions(task, truth, probabilities[guess]) for guess in (truth, mostly_wrong)]
    if task.is_supervised:
        # No value is 0, so that a relative error is finite.
        return [Predictions(task, truth + 1.0, guess + 1.0) for guess in (truth, mostly_wrong)]
    points = np.column_stack([truth, np.linspace(0, 0.1, len(truth))])
    return [Predictions(task, truth, guess, points=points) for guess in (truth, np.sort(truth))]
