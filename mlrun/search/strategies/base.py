"""The ask-and-tell protocol, and the strategies that need no feedback."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from mlrun.engine.candidates import Point
from mlrun.search.space import SearchSpace, point_key

_ATTEMPTS = 200
_LARGEST_LISTED_SPACE = 100_000


class Strategy(ABC):
    # Fixed, never taken from the number of workers, so that `--jobs` changes no result.
    batch_size = 4

    def __init__(self, space: SearchSpace, seed: int) -> None:
        self.space = space
        self.random = np.random.default_rng(seed)
        # A failed point has an infinite loss.
        self.history: list[tuple[Point, float]] = []
        self._asked: set[str] = set()

    @abstractmethod
    def proposals(self) -> Iterator[Point]:
        """Points for one batch, best first. Repeats are passed over."""

    def ask(self, count: int) -> list[Point]:
        """Up to `count` points that were never asked for before; none when the space is used up."""
        points: list[Point] = []
        proposals = self.proposals()
        while len(points) < count and (point := next(proposals, None)) is not None:
            if self.claim(point):
                points.append(point)
        return points

    def claim(self, point: Point) -> bool:
        """Mark a point as asked for; False if it already was."""
        is_new = point_key(point) not in self._asked
        self._asked.add(point_key(point))
        return is_new

    def tell(self, point: Point, loss: float) -> None:
        self.history.append((point, loss))

    def random_points(self) -> Iterator[Point]:
        """Random points for as long as new ones turn up, then whatever a finite space has left."""
        misses = 0
        while misses < _ATTEMPTS:
            point = self.space.at(self.random.random(len(self.space.axes)))
            misses = misses + 1 if point_key(point) in self._asked else 0
            yield point
        if self.space.size <= _LARGEST_LISTED_SPACE:
            yield from self.space.grid_within(int(self.space.size))

    @property
    def scored(self) -> list[tuple[Point, float]]:
        return [(point, loss) for point, loss in self.history if math.isfinite(loss)]


class RandomSearch(Strategy):
    batch_size = 8

    def proposals(self) -> Iterator[Point]:
        return self.random_points()


class GridSearch(Strategy):
    batch_size = 8

    def __init__(self, space: SearchSpace, seed: int, points: Iterable[Point]) -> None:
        super().__init__(space, seed)
        self._points = iter(points)

    def proposals(self) -> Iterator[Point]:
        return self._points
