"""Bayesian search with a Gaussian process and expected improvement."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mlrun.core.cache import NO_CACHE, Cache
from mlrun.core.rows import Array
from mlrun.core.threads import limit_threads
from mlrun.engine.candidates import Point
from mlrun.search.space import SearchSpace, point_key
from mlrun.search.strategies.base import Strategy

_STARTUP_TRIALS = 8
# The fit is cubic in the points that it sees, so a long search models only its best.
_MAX_MODELLED_POINTS = 150
# Expected improvement is compared on random points, and on points scattered around the best few.
_RANDOM_OPTIONS = 400
_NEARBY_OPTIONS = 400
_N_CENTRES = 3
_NEARBY_SPREAD = 0.15


class GaussianProcessSearch(Strategy):
    """Starts at random, and then proposes the points with the highest expected improvement."""

    def __init__(self, space: SearchSpace, seed: int, cache: Cache = NO_CACHE) -> None:
        super().__init__(space, seed)
        self._cache = cache

    def proposals(self) -> Iterator[Point]:
        if len(self.scored) >= _STARTUP_TRIALS:
            yield from self._by_expected_improvement()
        yield from self.random_points()

    def _by_expected_improvement(self) -> list[Point]:
        best_first = sorted(self.history, key=lambda told: told[1])[:_MAX_MODELLED_POINTS]
        seen = self._inputs([point for point, _ in best_first])
        losses = [loss for _, loss in best_first]
        options = self._options([point for point, _ in best_first[:_N_CENTRES]])
        arguments = (seen, losses, self._inputs(options), min(self.batch_size, len(options)))
        chosen = self._cache.remembered(lambda: _choose_batch(*arguments), "expected improvement", *arguments)
        return [options[position] for position in chosen]

    def _options(self, best_points: list[Point]) -> list[Point]:
        width = len(self.space.axes)
        centres = np.array([self.space.to_unit(point) for point in best_points])
        nearby = centres[self.random.integers(len(centres), size=_NEARBY_OPTIONS)]
        nearby = np.clip(nearby + self.random.normal(0, _NEARBY_SPREAD, nearby.shape), 0, 1)
        points = map(self.space.from_unit, np.vstack([self.random.random((_RANDOM_OPTIONS, width)), nearby]))
        distinct = {point_key(point): point for point in points}
        return [point for key, point in distinct.items() if key not in self._asked]

    def _inputs(self, points: list[Point]) -> Array:
        """Ordered axes as their share of the way, the others one-hot."""
        shares = np.array([self.space.to_unit(point) for point in points]).reshape(len(points), len(self.space.axes))
        return np.column_stack([
            column if axis.is_ordered else np.eye(int(axis.size))[(column * axis.size).astype(int)]
            for axis, column in zip(self.space.axes.values(), shares.T, strict=True)
        ])  # fmt: skip


def _choose_batch(seen: Array, seen_losses: list[float], options: Array, count: int) -> list[int]:
    """Return the positions of the `count` options with the highest expected improvement, given the points seen."""
    from scipy.special import ndtr, ndtri
    from scipy.stats import rankdata
    from sklearn.gaussian_process import GaussianProcessRegressor

    # Ranks, made normal, keep a few terrible or failed points from flattening the differences among the good ones.
    losses = ndtri((rankdata(seen_losses) - 0.5) / len(seen_losses))
    # On matrices this small threads only cost time, and they could change the last digits of a replayed search.
    with limit_threads(1):
        process = GaussianProcessRegressor(_kernel(seen.shape[1])).fit(seen, losses)
    left = list(range(len(options)))
    chosen = []
    for _ in range(count):
        mean, spread = process.predict(options[left], return_std=True)
        spread = np.sqrt(np.maximum(spread**2 - process.kernel_.k2.noise_level, 1e-12))
        gain = (process.predict(seen).min() - mean) / spread
        density = np.exp(-(gain**2) / 2) / np.sqrt(2 * np.pi)
        expected_improvement = spread * (gain * ndtr(gain) + density)
        best = int(np.argmax(expected_improvement))
        chosen.append(left.pop(best))
        # The rest of the batch is chosen as if this point had turned out as predicted.
        seen = np.vstack([seen, options[chosen[-1]]])
        losses = np.append(losses, mean[best])
        process = GaussianProcessRegressor(process.kernel_, optimizer=None).fit(seen, losses)
    return chosen


def _kernel(width: int) -> Any:
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    shape = Matern(np.full(width, 0.7), length_scale_bounds=(0.1, 10), nu=2.5)
    return ConstantKernel(1.0, (0.3, 10)) * shape + WhiteKernel(0.05, (1e-4, 1))
