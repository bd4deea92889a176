"""Gates: bounds on scores that decide the exit status."""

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
    """A config's gates, each with the measure whose score it bounds."""

    each: tuple[tuple[Measure, Gate], ...]

    @classmethod
    def resolve(cls, config: Config, choices: Sequence[Choice], task: Task) -> Self:
        """Find each gate's measure. A gate on a metric that `choices` gives with options uses those options."""
        listed = resolve_measures(choices, task, config.costs)
        gates = []
        for name, gate in config.gates.items():
            try:
                gates.append((_find_measure(name, listed, config, task), gate))
            except ConfigError as error:
                error.key = f"gates.{name}"
                raise
        return cls(tuple(gates))

    @property
    def measures(self) -> list[Measure]:
        """The measures that must be scored for the gates to be checked."""
        return [measure for measure, _ in self.each]

    def apply(self, scores: Scores, baseline: Scores | None = None) -> list[GateResult]:
        """Check each gate against the scores.

        An undefined score fails. Without a baseline, a `max_drop` is not checked, and so has not passed.
        """
        return [_check_gate(measure, gate, scores.get(measure.name), baseline) for measure, gate in self.each]

    def unchecked(self) -> list[GateResult]:
        """The results when there are no rows that a gate may read."""
        return [result.model_copy(update={"checked": False}) for result in self.apply({})]


def _find_measure(name: str, listed: Sequence[Measure], config: Config, task: Task) -> Measure:
    # Reversed, so that the first of several measures with one name wins.
    listed_by_name = {measure.name: measure for measure in reversed(listed)}
    if name in listed_by_name:
        return listed_by_name[name]
    resolved = resolve_measures([Choice(name=name)], task, config.costs)
    if not resolved:
        raise ConfigError(f"'{name}' is a table, and a gate needs a number.")
    # `name` may be an alias of a listed measure.
    return listed_by_name.get(resolved[0].name, resolved[0])


def _check_gate(measure: Measure, gate: Gate, value: float | None, baseline: Scores | None) -> GateResult:
    baseline_value = None if baseline is None else baseline.get(measure.name)
    checked = True
    if value is None or not _is_within_bounds(value, gate):
        passed = False
    elif gate.max_drop is None:
        passed = True
    elif baseline_value is None:
        passed = False
        checked = baseline is not None
    else:
        drop = as_loss(measure, value - baseline_value)
        passed = drop <= gate.max_drop + _ROUNDING
    return GateResult(
        metric=measure.name,
        passed=passed,
        checked=checked,
        value=value,
        min=gate.min,
        max=gate.max,
        max_drop=gate.max_drop,
        baseline=baseline_value,
    )


def _is_within_bounds(value: float, gate: Gate) -> bool:
    is_high_enough = gate.min is None or value >= gate.min - _ROUNDING
    is_low_enough = gate.max is None or value <= gate.max + _ROUNDING
    return is_high_enough and is_low_enough
