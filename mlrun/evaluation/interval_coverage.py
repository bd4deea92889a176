"""How a run's prediction intervals did on labelled rows, from the stored arrays alone."""

import math
from statistics import NormalDist

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.weights import effective_count, mean, row_weights, weighed_rows
from mlrun.predictor.conformal import USUAL_LEVEL, interval_bounds
from mlrun.results.run import IntervalQuality
from mlrun.store.held_out import HeldOut

INTERVALS_COVER_TOO_FEW = FindingKind(
    "intervals-cover-too-few",
    "warning",
    "The prediction intervals held the true value less often than their level says, by more than chance explains.",
    "These rows differ from the development rows. Train on rows more like them, or ask for a higher --interval.",
)

_FIFTHS = ("lowest", "second lowest", "middle", "second highest", "highest")
# The misses must pass their allowed share by this factor: at a level of 90%, coverage must be under 87% or 85%.
_TOLERANCE_OVERALL, _TOLERANCE_IN_A_FIFTH = 1.3, 1.5
# One-sided, and for six tests together about 1%.
_SIGNIFICANT = NormalDist().inv_cdf(1 - 0.01 / 6)


def interval_coverage(
    held_out: HeldOut, scored: Predictions, level: float | None = None
) -> tuple[IntervalQuality | None, list[Finding]]:
    """Without a `level`: at 90%, or nothing where the run cannot give such intervals."""
    errors, p = held_out.errors, weighed_rows(scored)
    if level is None and (errors is None or len(errors) * (1 - USUAL_LEVEL) < 1):
        return None, []
    level = USUAL_LEVEL if level is None else level
    low, high = interval_bounds(errors, p.output, p.error_scales, level)
    if errors is None or not len(p):
        return None, []
    covered = (low <= p.actual) & (p.actual <= high)
    quality = IntervalQuality(level=level, coverage=mean(covered, p), mean_width=mean(high - low, p))
    return quality, _shortfall(covered, p, level, len(errors))


def _shortfall(covered: Array, p: Predictions, level: float, calibration_rows: int) -> list[Finding]:
    said = f"The {level * 100:g}% prediction intervals covered {mean(covered, p):.0%} of the scored rows"
    if _is_short(covered, p, level, _TOLERANCE_OVERALL, calibration_rows):
        return [INTERVALS_COVER_TOO_FEW(f"{said}.")]
    # By value, so that equal predictions stay together whatever the order of the rows.
    fifths = np.searchsorted(np.quantile(p.output, [0.2, 0.4, 0.6, 0.8]), p.output)
    short = []
    for fifth in np.unique(fifths):
        hits, rows = covered[fifths == fifth], p.take(fifths == fifth)
        if _is_short(hits, rows, level, _TOLERANCE_IN_A_FIFTH, calibration_rows / len(_FIFTHS)):
            short.append((mean(hits, rows), _FIFTHS[fifth]))
    if not short:
        return []
    coverage, name = min(short)
    return [INTERVALS_COVER_TOO_FEW(f"{said}, but {coverage:.0%} in the {name} fifth of the predictions.")]


def _is_short(covered: Array, p: Predictions, level: float, tolerance: float, calibration_rows: float) -> bool:
    missed, allowed = 1 - mean(covered, p), 1 - level
    # The intervals came from a sample too. On the arcsine scale a share of n rows has a variance of 1 / 4n.
    error = math.sqrt(1 / effective_count(row_weights(p)) + 1 / calibration_rows) / 2
    excess = math.asin(math.sqrt(min(max(missed, 0), 1))) - math.asin(math.sqrt(allowed))
    return missed > tolerance * allowed and excess > _SIGNIFICANT * error
