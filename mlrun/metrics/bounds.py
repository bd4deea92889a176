"""Formulas for 95% bounds. They need no SciPy, which takes longer to import than a small run takes to score."""

import math
from statistics import NormalDist

import numpy as np

from mlrun.core.rows import Array

Z = NormalDist().inv_cdf(0.975)

# One-sided 95% lower limits of a Poisson mean after 0 to 3 events, and Wilson's own limit after 4.
_POISSON_LIMITS = (0.0, 0.0513, 0.3554, 0.8177, 1.6)
# Without a floor, one outlier would make an interval hundreds of times the score.
_FEWEST_TAIL_FREEDOM = 6
# How much of the skewness bends the upper bound. The least matches the first term of the studentised mean's Edgeworth
# expansion. The most is for heavy tails, whose skewness a sample understates, and was found by simulation.
_SKEWNESS_MULTIPLES = (0.75, 2.0)
# Holds the upper bound of a loss that one row makes up to some 20 times the loss.
_MOST_CURVATURE = 1.25


def t_quantile(freedom: float) -> float:
    """Student's 97.5% point by the Cornish-Fisher series: within 1% at 2 degrees of freedom, 0.02% from 5 on."""
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term / max(freedom, 1) ** power for power, term in enumerate(terms, start=1))


def tail_freedom(influence: Array) -> float:
    """Satterthwaite's degrees of freedom for a variance: few when a handful of rows make up most of it."""
    squares = np.square(influence / (np.abs(influence).max() or 1))
    unevenness = len(squares) * squares.var()
    freedom = 2 * squares.sum() ** 2 / unevenness if unevenness else math.inf
    return float(min(max(freedom, _FEWEST_TAIL_FREEDOM), len(squares) - 1))


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval, with Brown, Cai and DasGupta's repair of its coverage after very few events."""
    return _wilson_low(share, trials), 1 - _wilson_low(1 - share, trials)


def _wilson_low(share: float, trials: float) -> float:
    events = share * trials
    low = (events + Z**2 / 2 - Z * math.sqrt(events * (1 - share) + Z**2 / 4)) / (trials + Z**2)
    if events < len(_POISSON_LIMITS) - 1:
        low = min(low, float(np.interp(events, range(len(_POISSON_LIMITS)), _POISSON_LIMITS)) / trials)
    return max(low, 0.0)


def loss_factors(relative_error: float, skewness: float, heaviness: float, quantile: float) -> tuple[float, float]:
    """Bounds as multiples of a positive loss, on the log scale. The upper reaches further where large losses are rare.

    `heaviness` is how much the rows' losses vary for their size, where 1 is as squared normal errors do.
    """
    from_skewness = float(np.clip(heaviness, *_SKEWNESS_MULTIPLES)) * skewness
    curvature = max(min(relative_error, 1), min(from_skewness, _MOST_CURVATURE))
    return math.exp(-quantile * relative_error), 1 + relative_error * math.expm1(quantile * curvature) / curvature
