"""How `auto` makes one output of its members'."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.scores import softmax
from mlrun.predictor.learners import Average, weighted_mean


@stored("blend.product")
@dataclass(frozen=True)
class Product:
    """The weighted geometric mean of probabilities, to a power. A plain mean would be less sure than it could be."""

    power: float
    # Added to each class's probability, so that no member can rule a class out by itself.
    floors: Array

    def logarithms(self, output: Array) -> Array:
        return np.log(output + self.floors)

    def combined(self, outputs: Sequence[Array], weights: Sequence[float]) -> Array:
        return softmax(self.power * weighted_mean([*map(self.logarithms, outputs)], weights))


@stored("blend.bounded_mean")
@dataclass(frozen=True)
class BoundedMean:
    """The weighted mean of values, each held within bounds: one wild feature can carry a linear model anywhere."""

    low: float
    high: float

    @classmethod
    def around(cls, targets: Array) -> "BoundedMean":
        """As far again beyond the targets as they spread, which leaves room for a trend."""
        low, high = float(targets.min()), float(targets.max())
        return cls(low - (high - low), high + (high - low))

    def combined(self, outputs: Sequence[Array], weights: Sequence[float]) -> Array:
        return weighted_mean([output.clip(self.low, self.high) for output in outputs], weights)


@stored("blend")
@dataclass(frozen=True)
class Blend(Average):
    rule: Product | BoundedMean = field(kw_only=True)

    def output(self, rows: Rows, threads: int = 1) -> Array:
        assert self.weights is not None
        return self.rule.combined([member.output(rows, threads) for member in self.members], self.weights)
