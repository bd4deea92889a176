"""Formulas for 95% bounds. They need no SciPy, which takes longer to import than a small run takes to score."""

import math
from statistics import NormalDist

import numpy as np

from mlrun.core.rows import Array

# The standard normal quantile of a two-sided 95% interval.
Z = NormalDist().inv_cdf(0.975)

# One-sided 95% lower limits of a Poisson mean after 0 to 3 events, and Wilson's own limit after 4.
_POISSON_LIMITS = (0.0, 0.0513, 0.3554, 0.8177, 1.6)
# Without a floor, one outlier would make an interval hundreds of times the score.
_MIN_SATTERTHWAITE_DF = 6
# How much of the skewness bends the upper bound. The least matches the first term of the studentised mean's Edgeworth
# expansion. The most is for heavy tails, whose skewness a sample understates, and was found by simulation.
_SKEWNESS_MULTIPLES = (0.75, 2.0)
# Holds the upper bound of a loss that one row makes up to some 20 times the loss.
_MAX_CURVATURE = 1.25


def t_quantile(df: float) -> float:
    """Student's 97.5% point by the Cornish-Fisher series: within 1% at 2 degrees of freedom, 0.02% from 5 on."""
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term / max(df, 1) ** power for power, term in enumerate(terms, start=1))


def satterthwaite_df(influence: Array) -> float:
    """Satterthwaite's degrees of freedom for a variance: few when a handful of rows make up most of it."""
    largest = np.abs(influence).max()
    squares = np.square(influence / largest if largest else influence)
    unevenness = len(squares) * squares.var()
    df = 2 * squares.sum() ** 2 / unevenness if unevenness else math.inf
    return float(min(max(df, _MIN_SATTERTHWAITE_DF), len(squares) - 1))


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval, with Brown, Cai and DasGupta's repair of its coverage after very few events."""
    return _wilson_low(share, trials), 1 - _wilson_low(1 - share, trials)


def _wilson_low(share: float, trials: float) -> float:
    events = share * trials
    margin = Z * math.sqrt(events * (1 - share) + Z**2 / 4)
    low = (events + Z**2 / 2 - margin) / (trials + Z**2)
    if events < len(_POISSON_LIMITS) - 1:
        poisson_limit = float(np.interp(events, range(len(_POISSON_LIMITS)), _POISSON_LIMITS))
        low = min(low, poisson_limit / trials)
    return max(low, 0.0)


def loss_factors(relative_error: float, skewness: float, heaviness: float, quantile: float) -> tuple[float, float]:
    """Bounds as multiples of a positive loss, on the log scale. The upper reaches further where large losses are rare.

    `heaviness` is how much the rows' losses vary for their size, where 1 is as squared normal errors do.
    """
    from_skewness = float(np.clip(heaviness, *_SKEWNESS_MULTIPLES)) * skewness
    curvature = max(min(relative_error, 1), min(from_skewness, _MAX_CURVATURE))
    low = math.exp(-quantile * relative_error)
    high = 1 + relative_error * math.expm1(quantile * curvature) / curvature
    return low, high
