"""The ask-and-tell protocol, and the strategies that need no model of the loss."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from mlrun.engine.candidates import Point
from mlrun.search.space import SearchSpace, point_key

# After this many repeats in a row, random search lists what is left of the space, if that is not too large.
_MAX_REPEATS = 200
_MAX_LISTED_POINTS = 100_000
# The spacing of coarse-to-fine grids, as a share of each axis.
_FIRST_SPACING = 0.2
_FINEST_SPACING = 0.002
_COARSE_TRIALS_WITHOUT_A_CAP = 24


class Strategy(ABC):
    """Proposes points, and learns from their losses. A subclass implements `proposals`."""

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
        """Yield points for one batch, best first. Repeats are passed over."""

    def ask(self, count: int) -> list[Point]:
        """Return up to `count` points that were never asked for before; none when the space is used up."""
        points: list[Point] = []
        proposals = self.proposals()
        while len(points) < count and (point := next(proposals, None)) is not None:
            if self.claim(point):
                points.append(point)
        return points

    def claim(self, point: Point) -> bool:
        """Mark a point as asked for, and return whether it is new."""
        is_new = point_key(point) not in self._asked
        self._asked.add(point_key(point))
        return is_new

    def tell(self, point: Point, loss: float) -> None:
        """Record a point's loss, which is infinite if it failed."""
        self.history.append((point, loss))

    def random_points(self) -> Iterator[Point]:
        """Yield random points for as long as new ones turn up, then whatever a finite space has left."""
        repeats = 0
        while repeats < _MAX_REPEATS:
            point = self.space.from_unit(self.random.random(len(self.space.axes)))
            repeats = repeats + 1 if point_key(point) in self._asked else 0
            yield point
        if self.space.size <= _MAX_LISTED_POINTS:
            yield from self.space.grid_within(int(self.space.size))

    @property
    def scored(self) -> list[tuple[Point, float]]:
        """The points that did not fail, with their losses."""
        return [(point, loss) for point, loss in self.history if math.isfinite(loss)]


class RandomSearch(Strategy):
    """Draws points uniformly."""

    batch_size = 8

    def proposals(self) -> Iterator[Point]:
        return self.random_points()


class GridSearch(Strategy):
    """Goes through the given points in order."""

    batch_size = 8

    def __init__(self, space: SearchSpace, seed: int, points: Iterable[Point]) -> None:
        super().__init__(space, seed)
        self._points = iter(points)

    def proposals(self) -> Iterator[Point]:
        return self._points


class CoarseToFine(Strategy):
    """Searches at random, then grids the region around the best point, more finely each time."""

    def __init__(self, space: SearchSpace, seed: int, trials: int | None) -> None:
        super().__init__(space, seed)
        self._coarse_trials = max(1, trials // 2) if trials else _COARSE_TRIALS_WITHOUT_A_CAP
        self._fine = self._grids()

    def proposals(self) -> Iterator[Point]:
        for point in self.random_points():
            if len(self._asked) >= self._coarse_trials and self.scored:
                break
            yield point
        # A plain loop, since closing a `yield from` would close the grids, which go on from batch to batch.
        for point in self._fine:
            yield point
        yield from self.random_points()

    def _grids(self) -> Iterator[Point]:
        ordered = [index for index, axis in enumerate(self.space.axes.values()) if axis.is_ordered]
        spacing = _FIRST_SPACING
        while spacing > _FINEST_SPACING and self.scored:
            best_point, _ = min(self.scored, key=lambda told: told[1])
            centre = self.space.to_unit(best_point)
            # A grid of three values on each axis, nearest points first. Beyond two moves at once it would be too large.
            for moves in (1, 2):
                for axes in itertools.combinations(ordered, moves):
                    for signs in itertools.product((-1, 1), repeat=moves):
                        shares = centre.copy()
                        shares[list(axes)] += spacing * np.array(signs)
                        yield self.space.from_unit(np.clip(shares, 0, 1))
            spacing /= 2
