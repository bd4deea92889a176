"""Checks on the fit behind an inference table: its residuals, collinear terms and influential rows."""

import numpy as np

from mlrun.analysis.diagnose import checks
from mlrun.analysis.diagnose.checks import CheckKind
from mlrun.analysis.diagnose.design import Design
from mlrun.analysis.diagnose.estimation import Estimation
from mlrun.analysis.diagnose.weighted_fit import FULL_LEVERAGE, left_out_residuals
from mlrun.core.rows import Array
from mlrun.core.wording import first_few
from mlrun.results.diagnosis import Check, GlmFamily, InfluentialRow

_HIGH_VIF = 10
_HIGH_LEVERAGE = 0.5
_HIGH_COOK = 0.5
_HIGH_DISPERSION = 1.5
_MAX_ROWS = 5
_DISPERSION = CheckKind(
    "dispersion",
    "The counts vary about as much as a Poisson model expects (1).",
    "The counts vary more than a Poisson model expects, so classical standard errors are too small.",
    "Keep to robust errors, which are the default for this model.",
)


def fit_checks(design: Design, fit: Estimation, family: GlmFamily) -> tuple[list[Check], list[InfluentialRow]]:
    """The checks that suit this kind of model, and the rows with the largest Cook's distances."""
    numbers = design.numbers
    found = [_collinearity(design)]
    residuals = fit.residuals
    fitted = fit.fitted
    leverage = fit.leverage
    if residuals is None or fitted is None or leverage is None or fit.separated.all():
        return found, []
    if not checks.has_residuals(residuals, fitted):
        return found, []
    dispersion = residuals @ residuals / (len(residuals) - len(design.terms))
    if family == "least squares":
        time = numbers if design.rows.time is None else design.rows.time
        in_order = np.lexsort([numbers, time])
        found += checks.variance_by_terms(residuals, fitted, design.matrix, design.rows.weight)
        found += checks.variance_by_prediction(residuals, fitted)
        found += checks.normality(residuals) + checks.autocorrelation(residuals[in_order])
    elif family == "Poisson":
        found.append(_DISPERSION.result(bool(dispersion < _HIGH_DISPERSION), dispersion))
    cook = left_out_residuals(residuals, leverage) ** 2 * leverage / (len(design.terms) * dispersion)
    rows = [
        InfluentialRow(
            row=int(numbers[index]),
            cooks_distance=cook[index],
            leverage=leverage[index],
            residual=design.rows.y[index] - fitted[index],
        )
        for index in np.argsort(-cook, kind="stable")[:_MAX_ROWS]
    ]
    return [*found, _leverage(leverage, numbers, len(design.terms)), _influence(cook, numbers)], rows


def _collinearity(design: Design) -> Check:
    high = [design.terms[index] for index in np.argsort(-design.vif) if design.vif[index] > _HIGH_VIF]
    return CheckKind(
        "vif",
        "No term is close to a combination of the others.",
        f"The other terms nearly determine {first_few(high)}, so their separate effects are uncertain.",
        "Predictions are not harmed. To read the coefficients, drop or combine such columns, or use select: vif.",
    ).result(not high, np.nanmax(design.vif))


def _leverage(leverage: Array, numbers: Array, terms: int) -> Check:
    mean_leverage = terms / len(leverage)
    limit = max(_HIGH_LEVERAGE, 2 * mean_leverage)
    high = leverage > min(limit, FULL_LEVERAGE)
    rows = _list_rows(leverage, high, numbers)
    return CheckKind(
        "leverage",
        "No row is so unusual that it decides its own fitted value.",
        f"Some rows are so unusual that they mostly decide their own fitted value: {rows}.",
        "Check them for mistakes, and pool rare levels. A term that rests on one row has no trustworthy error.",
    ).result(not high.any(), leverage.max())


def _influence(cook: Array, numbers: Array) -> Check:
    high = cook > _HIGH_COOK
    return CheckKind(
        "cooks_distance",
        "Leaving out any one row would move the fit little.",
        f"Leaving out one of these rows would move the fit a lot: {_list_rows(cook, high, numbers)}.",
        "Check them for mistakes, and see whether your conclusions hold without them.",
    ).result(not high.any(), cook.max())


def _list_rows(sizes: Array, marked: Array, numbers: Array) -> str:
    largest_first = np.argsort(-sizes[marked], kind="stable")
    return first_few(str(number) for number in numbers[marked][largest_first])
