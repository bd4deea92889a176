"""Gates: bounds on scores that decide the exit status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mlrun.config.settings import Choice, Config, Gate
from mlrun.core.errors import ConfigError
from mlrun.core.results import GateResult
from mlrun.core.task import Task
from mlrun.engine.scoring import as_loss
from mlrun.metrics.measures import Measure, resolve_measures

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
        """`max_drop` counts only when there is a baseline. An undefined score fails."""
        results = []
        for measure, gate in self.each:
            value, max_drop = scores.get(measure.name), None if baseline is None else gate.max_drop
            before = None if baseline is None else baseline.get(measure.name)
            if gate.min is None and gate.max is None and max_drop is None:
                continue
            passed = (
                value is not None
                and (gate.min is None or value >= gate.min - _ROUNDING)
                and (gate.max is None or value <= gate.max + _ROUNDING)
                and (
                    max_drop is None
                    or (before is not None and as_loss(measure, value - before) <= max_drop + _ROUNDING)
                )
            )
            bounds = {"min": gate.min, "max": gate.max, "max_drop": max_drop, "baseline": before}
            results.append(GateResult(metric=measure.name, passed=passed, value=value, **bounds))
        return results
