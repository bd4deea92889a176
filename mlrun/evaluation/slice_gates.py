"""Judges the slices of one column against a gate, allowing for noise in the smaller ones. See docs/slices.md."""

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
# A large slice has this many rows, and no end of its interval is further from its score than this share of it.
_LARGE_ROWS = 400
_LARGE_PRECISION = 0.1


def judge_slices(measure: Measure, gate: Gate, slices: Sequence[Slice]) -> tuple[list[SliceVerdict], float | None]:
    """A verdict for each slice of one column, and the gap between those that could be judged."""
    name = measure.name
    verdicts = {each.value: reason for each in slices if (reason := _why_not_judged(name, gate, each))}
    judged = [each for each in slices if each.value not in verdicts]
    if judged:
        verdicts |= zip([each.value for each in judged], _judge(measure, gate, judged), strict=True)
    gap = float(np.ptp([each.score(name) for each in judged])) if len(judged) > 1 else None
    return [
        SliceVerdict(column=each.column, value=each.value, score=each.score(name), verdict=verdicts[each.value])
        for each in slices
    ], gap


def _why_not_judged(metric: str, gate: Gate, each: Slice) -> Verdict | None:
    if gate.min_rows is not None and each.rows < gate.min_rows:
        return "exempt"
    if metric in each.small:
        return "small"
    return "undefined" if each.score(metric) is None else None


def _judge(measure: Measure, gate: Gate, slices: Sequence[Slice]) -> list[Verdict]:
    estimates = [each.metrics[measure.name] for each in slices]
    low, score, high = np.array([(each.low, each.value, each.high) for each in estimates], float).T
    rows = np.array([each.rows for each in slices])
    typical = float(np.average(score, weights=rows))
    # A missing end of an interval is NaN, with which no comparison is clear. Many rows are taken at their score.
    margins = np.array([score - low, high - score])
    below, above = np.where(np.isnan(margins) & (rows >= _LARGE_ROWS), 0, margins)
    is_large = (rows >= _LARGE_ROWS) & (np.maximum(below, above) <= _LARGE_PRECISION * np.abs(score))

    # A large slice is held to min and max as the overall score is. A gap always allows for noise, which widens it.
    checks = []
    if gate.min is not None:
        checks.append(_check_minimum(score, np.where(is_large, 0, above), gate.min, typical))
    if gate.max is not None:
        checks.append(_check_minimum(-score, np.where(is_large, 0, below), -gate.max, -typical))
    if gate.max_gap is not None and measure.higher_is_better is False:
        checks.append(_check_gap(-score, above, below, gate.max_gap))
    elif gate.max_gap is not None:
        checks.append(_check_gap(score, below, above, gate.max_gap))
    is_outside, is_clear = np.any(checks, axis=0)
    return [
        "failed" if clear else "uncertain" if outside else "passed"
        for outside, clear in zip(is_outside, is_clear, strict=True)
    ]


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
    return np.any(is_outside, axis=1), np.any(is_outside & (lag > margin), axis=1)


def _widening(comparisons: int) -> float:
    """Bonferroni's factor for one side of a 95% interval, since among many slices some look bad by chance."""
    return NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(comparisons, 2)) / Z
