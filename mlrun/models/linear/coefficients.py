"""What all linear models share: they are stored as coefficient arrays, and predict with numpy alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.declaration import Fitted, FittedPath
from mlrun.models.scikit import ScikitModel
from mlrun.models.scores import Scoring, shares, sigmoid, softmax, squash

# From scores to the task's output. The names are part of the run format.
LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda scores: scores[:, 0],
    "exp": lambda scores: np.exp(scores[:, 0]),
    "softmax": softmax,
    "sigmoids": lambda scores: shares(sigmoid(scores)),
    "modified_huber": lambda scores: shares((np.clip(scores, -1, 1) + 1) / 2),
    "squash": squash,
}


@stored("linear")
@dataclass(frozen=True)
class Coefficients(Scoring):
    # Shapes (outputs, features) and (outputs,).
    weights: Array
    intercepts: Array
    link: str

    def scores(self, rows: Rows) -> Array:
        return rows.values @ self.weights.T + self.intercepts

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return LINKS[self.link](self.scores(rows))

    def coefficients(self) -> tuple[Array, Array]:
        return self.weights, self.intercepts


def coefficients_of(estimator: Any, link: str) -> Coefficients:
    weights = np.array(estimator.coef_, dtype=np.float64, ndmin=2)
    return Coefficients(weights, np.zeros(len(weights)) + estimator.intercept_, link)


@dataclass(frozen=True)
class CoefficientPath(FittedPath):
    models: dict[Any, Coefficients]

    def at(self, value: Any) -> Fitted:
        return self.models[value]

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        models = [self.models[value] for value in values]
        if len(models[0].weights) > 1:
            return super().predict_each(rows, values, threads)
        # One pass over the features for the whole path.
        scores = np.vstack([model.weights for model in models]) @ rows.values.T
        return (LINKS[model.link](row[:, None] + model.intercepts) for model, row in zip(models, scores, strict=True))


def penalties(low: float, high: float, count: int = 25) -> list[float]:
    """Evenly spaced on a log scale, and short enough to read in a table."""
    return [float(f"{value:.3g}") for value in np.geomspace(low, high, count)]


class LinearModel(ScikitModel):
    takes = Capabilities(sparse=True, needs_scaling=True)
    complexity = {"alpha": -1}
    complexity_rank = 1
    in_units = {"weights": ("alpha", "C")}
    instead = "Use logistic for classes."

    def link(self, estimator: Any, task: Task) -> str:
        return "squash" if task.is_classification else "identity"

    def keep(self, estimator: Any, task: Task) -> Coefficients:
        return coefficients_of(estimator, self.link(estimator, task))
