"""Optuna's samplers as strategies: TPE, and NSGA-II as the evolutionary search."""

import math
from collections.abc import Iterator
from typing import Any, Literal

from mlrun.engine.candidates import Point
from mlrun.search.space import Listed, SearchSpace, point_key
from mlrun.search.strategies.base import Strategy

_STARTUP_TRIALS = 8
_POPULATION = 8
_MOST_REPEATS = 16


class OptunaSearch(Strategy):
    """Ordered axes are given to Optuna as the unit interval, and the others as indices to choose from."""

    def __init__(self, space: SearchSpace, seed: int, sampler: Literal["tpe", "evolutionary"]) -> None:
        import optuna

        super().__init__(space, seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIALS)
            if sampler == "tpe"
            else optuna.samplers.NSGAIISampler(seed=seed, population_size=_POPULATION)
        )
        self._distributions: dict[str, Any] = {
            name: optuna.distributions.FloatDistribution(0, 1)
            if axis.is_ordered
            else optuna.distributions.CategoricalDistribution(range(int(axis.size)))
            for name, axis in space.axes.items()
        }
        self._open: dict[str, Any] = {}
        self._losses: dict[str, float] = {}

    def proposals(self) -> Iterator[Point]:
        repeats = 0
        while repeats < _MOST_REPEATS:
            trial = self._study.ask(self._distributions)
            point = {name: self._decoded(name, value) for name, value in trial.params.items()}
            key = point_key(point)
            if key in self._asked:
                repeats += 1
                self._close(trial, self._losses.get(key, math.nan))
            else:
                self._open[key] = trial
                yield point
        yield from self.random_points()

    def tell(self, point: Point, loss: float) -> None:
        super().tell(point, loss)
        key = point_key(point)
        self._losses[key] = loss
        if key not in self._open:
            # A point from elsewhere, such as the portfolio, goes through the sampler so that it joins the population.
            self._study.enqueue_trial(dict(zip(self.space.axes, self._encoded(point), strict=True)))
            self._open[key] = self._study.ask(self._distributions)
        self._close(self._open.pop(key), loss)

    def _close(self, trial: Any, loss: float) -> None:
        from optuna.trial import TrialState

        if math.isnan(loss):
            self._study.tell(trial, state=TrialState.FAIL)
        else:
            self._study.tell(trial, loss)

    def _decoded(self, name: str, value: Any) -> Any:
        axis = self.space.axes[name]
        return axis.values[value] if isinstance(axis, Listed) and not axis.is_ordered else axis.at(value)

    def _encoded(self, point: Point) -> Iterator[float]:
        for axis, share in zip(self.space.axes.values(), self.space.shares(point).tolist(), strict=True):
            yield share if axis.is_ordered else int(share * axis.size)
