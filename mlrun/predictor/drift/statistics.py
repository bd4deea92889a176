"""The population stability index, and the tests that tell a real difference from sampling error."""

from math import exp, lgamma

import numpy as np

from mlrun.core.rows import Array
from mlrun.predictor.drift.tally import BINS

# With fewer rows on either side, the index is only noise.
_FEWEST_ROWS = 30
# The usual bound for a major shift in the population stability index.
_MAJOR_SHIFT = 0.25
# Chi-squared with one degree of freedom for each bin exceeds this about once in 10,000 times.
_CHI_SQUARED_BOUND = 3.5 * BINS
# What an empty bin is taken to hold, so that it has a logarithm.
_ROWS_OF_AN_EMPTY_BIN = 0.5


def stability_index(before: Array, after: Array) -> Array:
    """The population stability index of each row of two tables of counts by bin."""
    old, new = _shares(before, after), _shares(after, before)
    is_used = old > 0
    ratios = np.divide(new, old, out=np.ones(old.shape), where=is_used)
    return ((new - old) * np.log(ratios)).sum(axis=1)


def _shares(counts: Array, other: Array) -> Array:
    """An empty bin gets half a row, but no more than its share on the other side: it may be empty by chance."""
    total = counts.sum(axis=1, keepdims=True)
    if_empty = np.minimum(_ROWS_OF_AN_EMPTY_BIN / total, other / other.sum(axis=1, keepdims=True))
    return np.where(counts > 0, counts / total, if_empty)


def major_shift_bound(rows_before: int, rows_after: int, columns: int) -> float:
    """The index above which a shift is major by more than sampling error, in any of so many columns."""
    if min(rows_before, rows_after) < _FEWEST_ROWS:
        return np.inf
    # Between samples of one population, the index is about this times a chi-squared variable.
    noise_scale = 1 / rows_before + 1 / rows_after
    return _MAJOR_SHIFT + noise_scale * (_CHI_SQUARED_BOUND + 2 * np.log(max(columns, 1)))


def chance_of_at_least(count: int, total: int, count_before: float, total_before: float) -> float:
    """About how likely `count` or more of `total` rows are to be of a kind that an earlier sample had so many of.

    This is the upper tail of a beta-binomial, for a count well above its mean. It is summed as a geometric series,
    which is close there and takes the same time for any count. Importing SciPy's would slow every `predict`.
    """
    alpha, beta = count_before, max(total_before - count_before, 0) + 1
    rest = total - count
    log_ways = lgamma(total + 1) - lgamma(count + 1) - lgamma(rest + 1)
    first_term = exp(log_ways + _log_beta(count + alpha, rest + beta) - _log_beta(alpha, beta))
    ratio = rest * (count + alpha) / ((count + 1) * (rest - 1 + beta)) if rest else 0
    return min(first_term / (1 - ratio), 1) if ratio < 1 else 1


def _log_beta(first: float, second: float) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)
