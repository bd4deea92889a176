"""A search space as axes that every strategy can sample, list and place on the unit interval."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.config.settings import Dimension, Range
from mlrun.core.rows import Array
from mlrun.engine.candidates import Point

_CONTINUOUS_GRID_POINTS = 5


def point_key(point: Point) -> str:
    return json.dumps(point, sort_keys=True, default=repr)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Listed:
    values: tuple[Any, ...]

    @property
    def size(self) -> float:
        return len(self.values)

    @property
    def is_ordered(self) -> bool:
        return all(map(_is_number, self.values))

    @property
    def _placed(self) -> Sequence[Any]:
        return sorted(self.values) if self.is_ordered else self.values

    def at(self, share: float) -> Any:
        return self._placed[min(int(share * len(self.values)), len(self.values) - 1)]

    def share(self, value: Any) -> float:
        placed = self._placed
        if self.is_ordered:
            position = min(range(len(placed)), key=lambda index: abs(placed[index] - value))
        else:
            position = placed.index(value) if value in placed else 0
        return (position + 0.5) / len(placed)

    def grid(self, points: int | None = None) -> list[Any]:
        if points is None or points >= len(self.values):
            return list(self.values)
        return [self.at((index + 0.5) / points) for index in range(points)]


@dataclass(frozen=True)
class Bounded:
    low: float
    high: float
    log: bool
    step: float | None
    is_whole: bool
    is_ordered = True

    @property
    def size(self) -> float:
        if self.step:
            return math.floor((self.high - self.low) / self.step + 1e-9) + 1
        return 1 if self.low == self.high else math.inf

    def _scaled_ends(self) -> tuple[float, float]:
        # Half a step beyond each bound gives the end values as large a share as the others.
        reach = (self.step or 0) / 2
        low, high = self.low - reach, self.high + reach
        return (math.log(max(low, self.low / 2)), math.log(high)) if self.log else (low, high)

    def at(self, share: float) -> Any:
        start, end = self._scaled_ends()
        scaled = start + share * (end - start)
        value = math.exp(scaled) if self.log else scaled
        if self.step:
            return self._nth(min(max(round((value - self.low) / self.step), 0), int(self.size) - 1))
        # Four digits are finer than any search can tell apart, and read well in best.yaml.
        return float(min(max(float(f"{value:.{self._digits}g}"), self.low), self.high))

    @property
    def _digits(self) -> int:
        width = (self.high - self.low) / max(abs(self.high), abs(self.low), 1e-300)
        return 4 + (max(0, math.floor(-math.log10(width))) if width else 13)

    def _nth(self, index: int) -> Any:
        value = self.low + index * (self.step or 0)
        return round(value) if self.is_whole else float(f"{value:.12g}")

    def share(self, value: Any) -> float:
        start, end = self._scaled_ends()
        value = min(max(value, self.low), self.high)
        return ((math.log(value) if self.log else value) - start) / (end - start) if end > start else 0.5

    def grid(self, points: int | None = None) -> list[Any]:
        points = points or self.grid_size
        if points >= self.size:
            return [self._nth(index) for index in range(int(self.size))]
        return list(dict.fromkeys(self.at(share) for share in np.linspace(0, 1, points).tolist()))

    @property
    def grid_size(self) -> int:
        """A grid takes every step of a stepped range, and a few points of a continuous or logarithmic one."""
        stepped = self.step and not (self.log and self.is_whole and self.size > _CONTINUOUS_GRID_POINTS)
        return int(self.size) if stepped else _CONTINUOUS_GRID_POINTS


Axis = Listed | Bounded


def _axis(dimension: Dimension) -> Axis:
    if not isinstance(dimension, Range):
        return Listed(tuple({point_key({"": value}): value for value in dimension}.values()))
    is_whole = all(isinstance(bound, int) for bound in (dimension.low, dimension.high, dimension.step or 1))
    return Bounded(dimension.low, dimension.high, dimension.log, dimension.step or (1 if is_whole else None), is_whole)


class SearchSpace:
    def __init__(self, dimensions: Mapping[str, Dimension]) -> None:
        self.axes = {name: _axis(dimension) for name, dimension in dimensions.items()}

    @property
    def size(self) -> float:
        return math.prod(axis.size for axis in self.axes.values())

    @property
    def grid_size(self) -> int:
        return math.prod(int(axis.size) if isinstance(axis, Listed) else axis.grid_size for axis in self.axes.values())

    def at(self, shares: Sequence[float] | Array) -> Point:
        return {name: axis.at(float(share)) for (name, axis), share in zip(self.axes.items(), shares, strict=True)}

    def shares(self, point: Point) -> Array:
        return np.array([axis.share(point[name]) if name in point else 0.5 for name, axis in self.axes.items()])

    def grid(self) -> Iterator[Point]:
        return product({name: axis.grid() for name, axis in self.axes.items()})

    def grid_within(self, budget: int) -> Iterator[Point]:
        """The finest grid of at most `budget` points. Axes for which there is no room are left at their defaults."""
        points = dict.fromkeys(self.axes, 1)
        while growable := [
            name
            for name, count in points.items()
            if count < self.axes[name].size and math.prod(points.values()) // count * (count + 1) <= budget
        ]:
            points[min(growable, key=points.__getitem__)] += 1
        return product({name: self.axes[name].grid(count) for name, count in points.items() if count > 1})


def product(values: Mapping[str, Sequence[Any]]) -> Iterator[Point]:
    return (dict(zip(values, combination, strict=True)) for combination in itertools.product(*values.values()))
