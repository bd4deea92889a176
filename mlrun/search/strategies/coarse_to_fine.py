"""Searches at random, then grids the region around the best point, more finely each time."""

import itertools
from collections.abc import Iterator

import numpy as np

from mlrun.engine.candidates import Point
from mlrun.search.space import SearchSpace
from mlrun.search.strategies.base import Strategy

_FIRST_REACH = 0.2
_FINEST_REACH = 0.002
_COARSE_TRIALS_WITHOUT_A_CAP = 24


class CoarseToFine(Strategy):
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
        reach = _FIRST_REACH
        while reach > _FINEST_REACH and self.scored:
            centre = self.space.shares(min(self.scored, key=lambda told: told[1])[0])
            # A grid of three values on each axis, nearest points first. Beyond two moves at once it would be too large.
            for moves in (1, 2):
                for axes in itertools.combinations(ordered, moves):
                    for signs in itertools.product((-1, 1), repeat=moves):
                        shares = centre.copy()
                        shares[list(axes)] += reach * np.array(signs)
                        yield self.space.at(np.clip(shares, 0, 1))
            reach /= 2
