"""Chooses the standard errors under which a table's p-values hold. Classical ones stay where nothing speaks against."""

import math
from dataclasses import dataclass

import numpy as np

from mlrun.analysis.diagnose.design import Design
from mlrun.analysis.diagnose.standard_errors import periods_of
from mlrun.analysis.diagnose.weighted_fit import WeightedFit, left_out_residuals
from mlrun.core.rows import Array
from mlrun.results.diagnosis import Errors, Family

# Robust errors cost little where they are needless, so weak evidence of unequal spread or shared shocks is enough.
_LEVEL = 0.05
# Groups that could raise a variance by no more than this factor, such as a few copied rows, are ignored.
_HARMLESS_DESIGN_EFFECT = 1.05
# The file's order is taken for time only on clear evidence: this autocorrelation, and this many standard errors.
_CLEAR_AUTOCORRELATION = 0.25
_CLEAR_Z = 3


@dataclass(frozen=True)
class ChosenErrors:
    """A kind of standard errors."""

    kind: Errors
    # Whether they get the small-sample correction.
    corrected: bool = False
    # Why the default chose them. Empty for classical errors and for those that were asked for.
    reason: str = ""


CLASSICAL = ChosenErrors("classical")


def asked_errors(kind: Errors) -> ChosenErrors:
    """The textbook formula, except that Newey-West errors are always corrected."""
    return ChosenErrors(kind, corrected=kind == "hac")


def default_errors(design: Design, family: Family, fits: list[WeightedFit]) -> ChosenErrors:
    """`fits` has one for each equation."""
    rows = design.rows
    groups = design.clusters if _has_repeats(design.clusters) else None
    if rows.time is not None and np.ptp(rows.time):
        if groups is None or not groups.any():
            return ChosenErrors("hac", True, "The rows are ordered in time")
        if any(_shares_shocks(fit.residuals, groups, periods_of(rows.time)) for fit in fits):
            return ChosenErrors("hac", True, "The rows come in groups, whose errors move together over time")
    if groups is not None:
        return ChosenErrors("clustered", True, "The rows come in groups or copies")
    if family in ("least squares", "Poisson") and _follows_file_order(design, fits[0].residuals):
        return ChosenErrors("hac", True, "The errors of neighbouring rows go together")
    if rows.weight is not None and (family != "least squares" or np.ptp(rows.weight)):
        return ChosenErrors("hc3", True, "The rows are weighted")
    if family == "Poisson":
        return ChosenErrors("hc3", True, "Counts often vary more than a Poisson model expects")
    if family == "least squares" and _has_unequal_spread(fits[0]):
        return ChosenErrors("hc3", True, "The errors' spread is unequal")
    return CLASSICAL


def _has_repeats(clusters: Array | None) -> bool:
    return clusters is not None and np.square(np.bincount(clusters)).sum() > _HARMLESS_DESIGN_EFFECT * len(clusters)


def _shares_shocks(residuals: Array, groups: Array, periods: Array) -> bool:
    """Whether the periods' mean errors differ. The groups' own levels can hide that, and so can removing them."""
    from scipy.stats import f_oneway

    if len(residuals) == periods.max() + 1:
        return True
    within_groups = residuals - (np.bincount(groups, residuals) / np.bincount(groups))[groups]
    both = np.column_stack([residuals, within_groups])
    by_period = np.split(both[np.argsort(periods, kind="stable")], np.cumsum(np.bincount(periods))[:-1])
    return bool((f_oneway(*by_period).pvalue < _LEVEL).any())


def _follows_file_order(design: Design, residuals: Array) -> bool:
    order = np.argsort(design.numbers, kind="stable")
    steps = np.diff(design.rows.y[order])
    # Sorting a file by its target makes neighbouring errors alike without making them dependent.
    if (steps >= 0).all() or (steps <= 0).all():
        return False
    ordered = residuals[order]
    limit = max(_CLEAR_AUTOCORRELATION, _CLEAR_Z / math.sqrt(len(ordered)))
    return bool(ordered[1:] @ ordered[:-1] > limit * (ordered @ ordered))


def _has_unequal_spread(fit: WeightedFit) -> bool:
    """Whether the errors' sizes follow the terms (Breusch-Pagan), or the weight that a coefficient gives the rows.

    The second is the part of White's test that decides whether that coefficient's classical error is wrong.
    """
    from scipy.stats import chi2, norm

    # Absolute errors (Glejser) show unequal spread in fewer rows than their squares do.
    sizes = np.sqrt(fit.residuals * left_out_residuals(fit.residuals, fit.leverage))
    if not np.ptp(sizes):
        return False
    sizes = (sizes - sizes.mean()) / sizes.std()
    slopes = fit.basis.shape[1] - 1
    if chi2.sf(np.square(sizes @ fit.basis).sum(), slopes) < _LEVEL:
        return True
    weights = np.abs(fit.sensitivity[:, 1:])
    centred = weights - weights.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    # In a balanced design every row has the same weight, up to rounding.
    varies = lengths > 1e-8 * np.linalg.norm(weights, axis=0)
    z = np.abs(sizes @ centred[:, varies]) / lengths[varies]
    return bool((2 * norm.sf(z) < _LEVEL / slopes).any())
