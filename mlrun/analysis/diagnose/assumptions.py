"""Checks on the fit behind an inference table: its residuals, collinear terms and influential rows."""

import numpy as np

from mlrun.analysis.diagnose import checks
from mlrun.analysis.diagnose.checks import Verdicts
from mlrun.analysis.diagnose.design import Design
from mlrun.analysis.diagnose.estimation import Estimation
from mlrun.analysis.diagnose.weighted_fit import FULL_LEVERAGE, left_out_residuals
from mlrun.core.rows import Array
from mlrun.core.wording import first_few
from mlrun.results.diagnosis import Check, Family, InfluentialRow

_HIGH_VIF = 10
_HIGH_LEVERAGE = 0.5
_HIGH_COOK = 0.5
_HIGH_DISPERSION = 1.5
_MOST_ROWS = 5
_DISPERSION = Verdicts(
    "dispersion",
    "The counts vary about as much as a Poisson model expects (1).",
    "The counts vary more than a Poisson model expects, so classical standard errors are too small.",
    "Keep to robust errors, which are the default for this model.",
)


def fit_checks(design: Design, fit: Estimation, family: Family) -> tuple[list[Check], list[InfluentialRow]]:
    numbers = design.numbers
    found, residuals, fitted, leverage = [_collinearity(design)], fit.residuals, fit.fitted, fit.leverage
    if residuals is None or fitted is None or leverage is None or fit.separated.all():
        return found, []
    if not checks.has_residuals(residuals, fitted):
        return found, []
    dispersion = residuals @ residuals / (len(residuals) - len(design.terms))
    if family == "least squares":
        in_order = np.lexsort([numbers, numbers if design.rows.time is None else design.rows.time])
        found += checks.spread_by_terms(residuals, fitted, design.matrix, design.rows.weight)
        found += checks.spread_by_prediction(residuals, fitted)
        found += checks.normality(residuals) + checks.autocorrelation(residuals[in_order])
    elif family == "Poisson":
        found.append(_DISPERSION.given(bool(dispersion < _HIGH_DISPERSION), dispersion))
    cook = left_out_residuals(residuals, leverage) ** 2 * leverage / (len(design.terms) * dispersion)
    rows = [
        InfluentialRow(
            row=int(numbers[at]),
            cooks_distance=cook[at],
            leverage=leverage[at],
            residual=design.rows.y[at] - fitted[at],
        )
        for at in np.argsort(-cook, kind="stable")[:_MOST_ROWS]
    ]
    return [*found, _leverage(leverage, numbers, len(design.terms)), _influence(cook, numbers)], rows


def _collinearity(design: Design) -> Check:
    high = [design.terms[at] for at in np.argsort(-design.vif) if design.vif[at] > _HIGH_VIF]
    return Verdicts(
        "vif",
        "No term is close to a combination of the others.",
        f"The other terms nearly determine {first_few(high)}, so their separate effects are uncertain.",
        "Predictions are not harmed. To read the coefficients, drop or combine such columns, or use select: vif.",
    ).given(not high, np.nanmax(design.vif))


def _leverage(leverage: Array, numbers: Array, terms: int) -> Check:
    high = leverage > min(max(_HIGH_LEVERAGE, 2 * terms / len(leverage)), FULL_LEVERAGE)
    return Verdicts(
        "leverage",
        "No row is so unusual that it decides its own fitted value.",
        f"Some rows are so unusual that they mostly decide their own fitted value: {_rows(leverage, high, numbers)}.",
        "Check them for mistakes, and pool rare levels. A term that rests on one row has no trustworthy error.",
    ).given(not high.any(), leverage.max())


def _influence(cook: Array, numbers: Array) -> Check:
    high = cook > _HIGH_COOK
    return Verdicts(
        "cooks_distance",
        "Leaving out any one row would move the fit little.",
        f"Leaving out one of these rows would move the fit a lot: {_rows(cook, high, numbers)}.",
        "Check them for mistakes, and see whether your conclusions hold without them.",
    ).given(not high.any(), cook.max())


def _rows(sizes: Array, marked: Array, numbers: Array) -> str:
    return first_few([str(number) for number in numbers[marked][np.argsort(-sizes[marked], kind="stable")]])
