"""Judges the slices of one column against a gate, so that noise alone seldom fails it. See docs/slices.md."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from mlrun.config.settings import Gate
from mlrun.core.rows import Array
from mlrun.metrics.bounds import Z
from mlrun.metrics.measures import Measure
from mlrun.results.run import Slice
from mlrun.results.slices import SliceVerdict, Verdict

# A score that equals its bound but for rounding passes.
ROUNDING = 1e-12
# How often one bound may fail among the slices of one column, when they are all alike and good enough.
_FALSE_ALARMS = 0.05


def judge_slices(measure: Measure, gate: Gate, slices: Sequence[Slice]) -> tuple[list[SliceVerdict], float | None]:
    """A verdict for each slice of one column, and the gap between those that are large enough to be judged."""
    name = measure.name
    verdicts: dict[str | None, Verdict] = {
        each.value: "small" if name in each.small else "undefined" for each in slices
    }
    judged = [each for each in slices if name not in each.small and each.score(name) is not None]
    gap = None
    if judged:
        # A missing end of an interval becomes NaN, and then no comparison with it is clear.
        ends = [(each.metrics[name].low, each.metrics[name].value, each.metrics[name].high) for each in judged]
        low, score, high = np.array(ends, float).T
        typical = float(np.average(score, weights=[each.rows for each in judged]))
        below, above = score - low, high - score
        checks = []
        if gate.min is not None:
            checks.append(_check_minimum(score, above, gate.min, typical))
        if gate.max is not None:
            checks.append(_check_minimum(-score, below, -gate.max, -typical))
        if gate.max_gap is not None and measure.higher_is_better:
            checks.append(_check_gap(score, below, above, gate.max_gap))
        elif gate.max_gap is not None:
            checks.append(_check_gap(-score, above, below, gate.max_gap))
        is_outside, is_clear = np.any(checks, axis=0)
        for each, outside, clear in zip(judged, is_outside, is_clear, strict=True):
            verdicts[each.value] = "failed" if clear else "uncertain" if outside else "passed"
        gap = float(np.ptp(score)) if len(judged) > 1 else None
    return [
        SliceVerdict(column=each.column, value=each.value, score=each.score(name), verdict=verdicts[each.value])
        for each in slices
    ], gap


def _check_minimum(score: Array, above: Array, minimum: float, typical: float) -> tuple[Array, Array]:
    """Which slices are under the minimum, and which of those are clearly under it or clearly under the typical one.

    `above` is how far each interval reaches above its score.
    """
    is_outside = score < minimum - ROUNDING
    reach = score + above * _widening(len(score))
    return is_outside, is_outside & (reach < max(minimum, typical))


def _check_gap(score: Array, below: Array, above: Array, max_gap: float) -> tuple[Array, Array]:
    """Which slices lie more than `max_gap` under another, and which of those are clearly under that other one."""
    # A row for each slice, and a column for each slice that it may lag behind.
    lag = score - score[:, None]
    # Newcombe's margin for a difference, from the two intervals' sides that face each other.
    margin = np.hypot(below, above[:, None]) * _widening(len(score) * (len(score) - 1))
    is_outside = lag > max_gap + ROUNDING
    return is_outside.sum(axis=1) > 0, (is_outside & (lag > margin)).sum(axis=1) > 0


def _widening(comparisons: int) -> float:
    """Bonferroni's factor for one side of a 95% interval, since among many slices some look bad by chance."""
    return NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(comparisons, 2)) / Z
