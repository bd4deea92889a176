"""Gates: bounds on scores that decide the exit status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mlrun.config.settings import Choice, Config, Gate
from mlrun.core.errors import ConfigError
from mlrun.core.task import Task
from mlrun.data.names import Names
from mlrun.engine.scoring import as_loss
from mlrun.evaluation.slice_gates import ROUNDING, judge_slices
from mlrun.evaluation.slices import by_column
from mlrun.metrics.measures import Measure, resolve_measures
from mlrun.results.run import GateResult, Slice
from mlrun.results.slices import SliceVerdict

Scores = Mapping[str, float | None]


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
                measure = _find_measure(name, listed, config, task)
                if gate.max_drop is not None and measure.higher_is_better is None:
                    raise ConfigError(f"'{name}' has no better direction, so it cannot drop.", hint="Give min or max.")
                gates.append((measure, gate))
            except ConfigError as error:
                error.key = f"gates.{name}"
                raise
        return cls(tuple(gates))

    @property
    def measures(self) -> list[Measure]:
        """The measures that must be scored for the gates to be checked."""
        return [measure for measure, _ in self.each]

    def added_to(self, measures: Sequence[Measure]) -> list[Measure]:
        """`measures`, and then the gates' own that are not among them."""
        names = {measure.name for measure in measures}
        return [*measures, *(measure for measure in self.measures if measure.name not in names)]

    def apply(self, scores: Scores, baseline: Scores | None = None, slices: Sequence[Slice] = ()) -> list[GateResult]:
        """Check each gate against the scores, and against the `slices` of its columns.

        An undefined score fails. Without a baseline, a `max_drop` is not checked, and so has not passed.
        Nor has a gate with a slice that could not be judged, unless its `min_rows` exempts that slice.
        """
        results = []
        for measure, gate in self.each:
            overall = _check_gate(measure, gate, scores.get(measure.name), baseline)
            results.append(_check_slices(overall, measure, gate, slices) if gate.by and slices else overall)
        return results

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
        passed = drop <= gate.max_drop + ROUNDING
    return GateResult(
        metric=measure.name,
        passed=passed,
        checked=checked,
        value=value,
        min=gate.min,
        max=gate.max,
        max_drop=gate.max_drop,
        baseline=baseline_value,
        by=gate.by,
        max_gap=gate.max_gap,
        min_rows=gate.min_rows,
    )


def _check_slices(overall: GateResult, measure: Measure, gate: Gate, slices: Sequence[Slice]) -> GateResult:
    of_column = by_column(slices)
    columns = Names(of_column).split(gate.by)
    judged = [judge_slices(measure, gate, of_column[column]) for column in columns]
    verdicts = [each for of_one, _ in judged for each in of_one]
    gaps = [gap for _, gap in judged if gap is not None]
    passed = overall.passed and all(_column_passes(gate, *each) for each in judged)
    failed = (overall.checked and not overall.passed) or any(each.verdict == "failed" for each in verdicts)
    outcome = {"passed": passed, "checked": passed or failed}
    return overall.model_copy(update=outcome | {"by": columns, "gap": max(gaps, default=None), "slices": verdicts})


def _column_passes(gate: Gate, verdicts: Sequence[SliceVerdict], gap: float | None) -> bool:
    """Whether there are slices that count, enough for a gap if one is bounded, and all of them passed."""
    outcomes = {each.verdict for each in verdicts} - {"exempt"}
    return outcomes == {"passed"} and (gate.max_gap is None or gap is not None)


def _is_within_bounds(value: float, gate: Gate) -> bool:
    is_high_enough = gate.min is None or value >= gate.min - ROUNDING
    is_low_enough = gate.max is None or value <= gate.max + ROUNDING
    return is_high_enough and is_low_enough
