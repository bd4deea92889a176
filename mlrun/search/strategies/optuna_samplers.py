"""Optuna's samplers as strategies: TPE, and NSGA-II as the evolutionary search."""

import logging
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal

from mlrun.core.library_warnings import log_level
from mlrun.engine.candidates import Point
from mlrun.search.space import ListAxis, SearchSpace, point_key
from mlrun.search.strategies.base import Strategy

_STARTUP_TRIALS = 8
_POPULATION = 8
_MAX_REPEATS = 16


def _quiet_optuna() -> AbstractContextManager[None]:
    """Keep Optuna from logging each study and trial to the terminal."""
    return log_level("optuna", logging.ERROR)


class OptunaSearch(Strategy):
    """Asks an Optuna study. It sees ordered axes as the unit interval, and the others as indices to choose from."""

    def __init__(self, space: SearchSpace, seed: int, sampler: Literal["tpe", "evolutionary"]) -> None:
        import optuna

        super().__init__(space, seed)
        chosen: optuna.samplers.BaseSampler
        if sampler == "tpe":
            chosen = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIALS)
        else:
            chosen = optuna.samplers.NSGAIISampler(seed=seed, population_size=_POPULATION)
        with _quiet_optuna():
            self._study = optuna.create_study(sampler=chosen)
        self._distributions: dict[str, Any] = {
            name: optuna.distributions.FloatDistribution(0, 1)
            if axis.is_ordered
            else optuna.distributions.CategoricalDistribution(range(int(axis.size)))
            for name, axis in space.axes.items()
        }
        self._running: dict[str, Any] = {}
        self._losses: dict[str, float] = {}

    def proposals(self) -> Iterator[Point]:
        repeats = 0
        while repeats < _MAX_REPEATS:
            trial = self._ask_study()
            point = {name: self._decode(name, value) for name, value in trial.params.items()}
            key = point_key(point)
            if key in self._asked:
                repeats += 1
                self._tell_study(trial, self._losses.get(key, math.nan))
            else:
                self._running[key] = trial
                yield point
        yield from self.random_points()

    def tell(self, point: Point, loss: float) -> None:
        super().tell(point, loss)
        key = point_key(point)
        self._losses[key] = loss
        if key not in self._running:
            # A model's starting point, which the sampler did not propose.
            self._study.enqueue_trial(dict(zip(self.space.axes, self._encode(point), strict=True)))
            self._running[key] = self._ask_study()
            self._join_generation(self._running[key])
        self._tell_study(self._running.pop(key), loss)

    def _join_generation(self, trial: Any) -> None:
        """Give an enqueued trial a generation, without which it is never a parent. Only sampled ones get theirs."""
        from optuna.samplers import NSGAIISampler

        if isinstance(self._study.sampler, NSGAIISampler):
            self._study.sampler.get_trial_generation(self._study, self._study.get_trials(deepcopy=False)[trial.number])

    def _ask_study(self) -> Any:
        with _quiet_optuna():
            return self._study.ask(self._distributions)

    def _tell_study(self, trial: Any, loss: float) -> None:
        from optuna.trial import TrialState

        with _quiet_optuna():
            if math.isnan(loss):
                self._study.tell(trial, state=TrialState.FAIL)
            else:
                self._study.tell(trial, loss)

    def _decode(self, name: str, value: Any) -> Any:
        axis = self.space.axes[name]
        return axis.values[value] if isinstance(axis, ListAxis) and not axis.is_ordered else axis.from_unit(value)

    def _encode(self, point: Point) -> Iterator[float]:
        for axis, share in zip(self.space.axes.values(), self.space.to_unit(point).tolist(), strict=True):
            yield share if axis.is_ordered else int(share * axis.size)
