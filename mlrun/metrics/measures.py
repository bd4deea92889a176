"""Metrics as configured: looked up, checked against the task, and bound to their options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Choice, Costs
from mlrun.core.errors import ConfigError, suggest, under_key
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.core.user_code import is_user_name
from mlrun.metrics.declaration import METRICS, Metric, Reads, Undefined
from mlrun.metrics.user_metric import user_metric
from mlrun.metrics.weights import weighed_rows

TABLES = ("confusion", "calibration")


@dataclass(frozen=True)
class Measure:
    """Holds its metric by name, so that it can be pickled."""

    name: str
    higher_is_better: bool
    reads: Reads
    task: Task
    metric_name: str
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def metric(self) -> Metric:
        if is_user_name(self.metric_name):
            return user_metric(self.metric_name, self.task, self.options)
        return METRICS.get(self.metric_name)

    def score(self, p: Predictions) -> float:
        """NaN where it is undefined."""
        return self._attempt(p)[0]

    def why_undefined(self, p: Predictions) -> str:
        """A clause such as "the rows hold only one class"; empty where the score is defined."""
        return self._attempt(p)[1]

    def _attempt(self, p: Predictions) -> tuple[float, str]:
        p = weighed_rows(p)
        if not len(p):
            return math.nan, "there are no rows to score"
        if not np.isfinite(p.output).all():
            return math.nan, "some predictions are not finite numbers"
        metric = self.metric
        try:
            value = metric.function(p, **self.options)
        except Undefined as reason:
            return math.nan, str(reason)
        if not math.isfinite(value):
            return math.nan, "its value is not a finite number"
        # Rounding in weighted sums can pass a bound by a hair.
        return float(min(max(value, metric.bounds[0]), metric.bounds[1])), ""


def resolve_measures(choices: Sequence[Choice], task: Task, costs: Costs | None = None) -> list[Measure]:
    """The measures in order, without tables or repeats; the task's default ones when there are no choices.

    A metric given again with other options is named after them: `pinball`, then `pinball_0.9`. A bare name after one
    with options means that same measure, as it does in a gate.
    """
    measures: list[Measure] = []
    with under_key("metrics"):
        for choice in choices or [Choice(name=name) for name in task.default_metrics]:
            if choice.name in TABLES:
                if not task.is_classification:
                    raise ConfigError(f"The table '{choice.name}' needs classes, and this is {task.name}.")
                continue
            if not choice.options and any(other.name == choice.name for other in measures):
                continue
            measure = _resolve(choice, task, costs)
            alike = [other for other in measures if other.metric_name == measure.metric_name]
            if not alike:
                measures.append(measure)
            elif choice.options and all(other.options != measure.options for other in alike):
                measures.append(replace(measure, name="_".join([measure.name, *map(str, choice.options.values())])))
    return measures


def _resolve(choice: Choice, task: Task, costs: Costs | None) -> Measure:
    if is_user_name(choice.name):
        metric = user_metric(choice.name, task, choice.options)
        options = {**choice.options, "higher_is_better": metric.higher_is_better}
    else:
        metric = _find(choice.name, task)
        options = _checked_options(metric, choice.options) | (_checked_costs(costs, task) if metric.needs_costs else {})
    return Measure(metric.name, metric.higher_is_better, metric.reads, task, metric.name, options)


def _find(name: str, task: Task) -> Metric:
    suited = [metric.name for metric in METRICS if task.name in metric.tasks]
    try:
        metric = METRICS.get(name)
    except ConfigError as error:
        spellings = [alias for alias, meant in METRICS.aliases.items() if meant in suited]
        error.hint = suggest(name, [*suited, *TABLES * task.is_classification, *spellings], most_listed=len(suited))
        raise
    if task.name not in metric.tasks:
        raise ConfigError(
            f"The metric '{name}' is for {' or '.join(metric.tasks)}, and this is {task.name}.",
            hint=f"Set task if that was guessed wrongly, or choose from: {', '.join(suited)}.",
        )
    return metric


def _checked_options(metric: Metric, given: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in given.items():
        option = metric.options.get(key)
        if option is None:
            raise ConfigError(f"The metric '{metric.name}' has no option '{key}'.", hint=suggest(key, metric.options))
        whole = isinstance(option.default, int)
        if type(value) not in (int, type(option.default)) or not option.above < value < option.below:
            raise ConfigError(
                f"The {key} of '{metric.name}' cannot be {value!r}.",
                hint=f"Give a {'whole ' * whole}number above {option.above:g} and below {option.below:g}.",
            )
    return {key: given.get(key, option.default) for key, option in metric.options.items()}


def _checked_costs(costs: Costs | None, task: Task) -> dict[str, float]:
    if task.kind != "binary":
        raise ConfigError(f"The metric 'cost' needs two classes, and there are {len(task.classes)}.")
    if costs is None or costs.fp == costs.fn == 0:
        raise ConfigError(
            "The metric 'cost' needs the cost of each kind of mistake, and not both 0.",
            hint="Add, for example, costs: {fp: 1, fn: 5}.",
        )
    return {"fp": costs.fp, "fn": costs.fn}
