"""Gates: bounds on scores that decide the exit status."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mlrun.config.settings import Choice, Config, Gate
from mlrun.core.errors import ConfigError
from mlrun.core.task import Task
from mlrun.engine.scoring import as_loss
from mlrun.metrics.measures import Measure, resolve_measures
from mlrun.results.run import GateResult

Scores = Mapping[str, float | None]

# A score that equals its bound but for rounding passes.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Gates:
    each: tuple[tuple[Measure, Gate], ...]

    @classmethod
    def resolve(cls, config: Config, choices: Sequence[Choice], task: Task) -> Self:
        """A gate on a metric that `choices` gives with options means the metric with those options."""
        listed = resolve_measures(choices, task, config.costs)
        gates = []
        for name, gate in config.gates.items():
            try:
                named = [each for each in listed if each.name == name]
                named = named or resolve_measures([Choice(name=name)], task, config.costs)
                if not named:
                    raise ConfigError(f"'{name}' is a table, and a gate needs a number.")
            except ConfigError as error:
                error.key = f"gates.{name}"
                raise
            gates.append((next((each for each in listed if each.name == named[0].name), named[0]), gate))
        return cls(tuple(gates))

    @property
    def measures(self) -> list[Measure]:
        return [measure for measure, _ in self.each]

    def apply(self, scores: Scores, baseline: Scores | None = None) -> list[GateResult]:
        """An undefined score fails. Without a baseline, a `max_drop` is not checked, and so has not passed."""
        results = []
        for measure, gate in self.each:
            value = scores.get(measure.name)
            before = None if baseline is None else baseline.get(measure.name)
            passed, checked = value is not None and _is_within_bounds(value, gate), True
            if passed and gate.max_drop is not None:
                checked = baseline is not None
                drop = math.inf if value is None or before is None else as_loss(measure, value - before)
                passed = drop <= gate.max_drop + _ROUNDING
            bounds = {"min": gate.min, "max": gate.max, "max_drop": gate.max_drop, "baseline": before}
            results.append(GateResult(metric=measure.name, passed=passed, checked=checked, value=value, **bounds))
        return results

    def unchecked(self) -> list[GateResult]:
        """The results when there are no rows that a gate may read."""
        return [result.model_copy(update={"checked": False}) for result in self.apply({})]


def _is_within_bounds(value: float, gate: Gate) -> bool:
    is_high_enough = gate.min is None or value >= gate.min - _ROUNDING
    is_low_enough = gate.max is None or value <= gate.max + _ROUNDING
    return is_high_enough and is_low_enough
