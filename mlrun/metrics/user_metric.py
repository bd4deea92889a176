"""A user's own function as a metric, called as scikit-learn calls its own: `function(actual, predicted)`."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.core.user_code import import_user_object
from mlrun.metrics.declaration import Metric, Undefined


def user_metric(name: str, task: Task, options: Mapping[str, Any]) -> Metric:
    """`higher_is_better` and `probabilities` are ours. Every other option is a keyword of the function."""
    keywords = dict(options)
    higher, probabilities = keywords.pop("higher_is_better", None), keywords.pop("probabilities", False)
    if not isinstance(higher, bool | None) or not isinstance(probabilities, bool):
        raise ConfigError(f"The options higher_is_better and probabilities of '{name}' must be true or false.")
    if probabilities and not task.is_classification:
        raise ConfigError(f"'{name}' cannot be given probabilities: this is {task.name}.", hint="Remove the option.")
    function = _scorer(name, probabilities, keywords)
    if higher is None:
        higher = _rewards_the_truth(name, function, task)
    plain = "decision" if task.is_classification else "value" if task.is_supervised else "clusters"
    reads: Any = "probability" if probabilities else plain
    return Metric(name, "Your own function.", (task.name,), reads, higher, function, bounds=(-math.inf, math.inf))


def _scorer(name: str, probabilities: bool, keywords: Mapping[str, Any]) -> Callable[..., float]:
    own = import_user_object(name)
    try:
        signature = inspect.signature(own)
        signature.bind("actual", "predicted", **keywords)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"'{name}' cannot be called as a metric: {error}.",
            hint="It must take the actual and the predicted values, and any options by keyword.",
        ) from error
    takes_weights = "sample_weight" in signature.parameters

    def score(p: Predictions, **_: Any) -> float:
        weights = {"sample_weight": p.weight} if takes_weights and p.weight is not None else {}
        given = (p.output[:, 1] if p.task.kind == "binary" else p.output) if probabilities else p.predicted
        truth: Any = p.actual if p.task.is_supervised else p.points
        try:
            # Copies, since other metrics read the same arrays.
            return float(own(truth.copy(), given.copy(), **weights, **keywords))
        except Exception as error:
            raise Undefined(f"it raised {type(error).__name__}: {error}") from error

    return score


def _rewards_the_truth(name: str, score: Callable[..., float], task: Task) -> bool:
    """Finds the direction by scoring good and bad predictions, since a wrong guess would pick the worst model."""
    hint = f"Write it as {{name: {name}, higher_is_better: true}} or false."
    try:
        good, bad = (score(p) for p in _good_and_bad(task))
    except Undefined as reason:
        raise ConfigError(f"Cannot tell which way '{name}' improves: on trial values {reason}.", hint=hint) from reason
    if not (good > bad or good < bad):
        raise ConfigError(f"Cannot tell which way '{name}' improves: it scores good and bad values alike.", hint=hint)
    return good > bad


def _good_and_bad(task: Task) -> list[Predictions]:
    kinds = len(task.classes) or 4
    truth = np.arange(10 * kinds) % kinds
    guesses = truth, np.where(np.arange(len(truth)) < kinds, truth, (truth + 1) % kinds)
    if task.is_classification:
        return [Predictions(task, truth, 0.9 * np.eye(kinds)[guess] + 0.1 / kinds) for guess in guesses]
    if task.is_supervised:
        return [Predictions(task, truth + 1.0, guess + 1.0) for guess in guesses]
    points = np.column_stack([truth, np.linspace(0, 0.1, len(truth))])
    return [Predictions(task, truth, guess, points=points) for guess in (truth, np.sort(truth))]
