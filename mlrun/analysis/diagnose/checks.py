"""Tests on residuals, each with what its outcome means. They serve a table's own fit and held-out predictions alike."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.metrics.weights import drop_zero_weight_rows
from mlrun.results.diagnosis import Check

_SIGNIFICANCE_LEVEL = 0.05
_MIN_ROWS = 12
_PREDICTION_BANDS = 4
_DURBIN_WATSON_TOLERANCE = 0.5
# With more terms White's squares and products are too many, and the fitted value and its square stand in for them.
_MAX_WHITE_TERMS = 10
_MAX_WHITE_CELLS = 5_000_000
# Residuals below this share of the fitted values' standard deviation are rounding error.
_ROUNDING = 1e-9
_VARIANCE_ADVICE = "Row weights can even it out."

_MIN_GROUPS = 5
# Predictions that vary by less than this share of the errors' standard deviation show no trend.
_NEARLY_CONSTANT = 0.01

_VARIANCE_TESTS = ("breusch_pagan", "white", "goldfeld_quandt", "levene", "bartlett")


@dataclass(frozen=True)
class CheckKind:
    """One check's name, what to say when it passes and when it fails, and what to try then."""

    name: str
    passes: str
    fails: str
    advice: str

    def result(self, passed: bool, statistic: float, p: float | None = None) -> Check:
        """The check's result, with the words that go with it."""
        if passed:
            return Check(name=self.name, statistic=statistic, p=p, passed=True, meaning=self.passes, advice="")
        return Check(name=self.name, statistic=statistic, p=p, passed=False, meaning=self.fails, advice=self.advice)

    def from_test(self, statistic: float, p: float) -> list[Check]:
        """The result of a hypothesis test, or an empty list where these rows leave the test undefined."""
        return [self.result(bool(p >= _SIGNIFICANCE_LEVEL), statistic, p)] if np.isfinite(p) else []


def _variance_check(name: str, passes: str, fails: str) -> CheckKind:
    return CheckKind(name, f"No sign that the errors' size {passes}.", f"The errors' size {fails}.", _VARIANCE_ADVICE)


_BREUSCH_PAGAN = _variance_check("breusch_pagan", "follows the terms", "rises or falls with the terms")
_WHITE = _variance_check("white", "follows a curve of the terms", "follows the terms, their squares or their products")
_GOLDFELD_QUANDT = _variance_check(
    "goldfeld_quandt", "differs at the two ends", "differs between low and high predictions"
)
_LEVENE = _variance_check("levene", "depends on the prediction", "differs between the quarters of the predictions")
_BARTLETT = _variance_check(
    "bartlett", "varies, if they are normal", "varies with the prediction, or they have heavy tails"
)
_LILLIEFORS = CheckKind(
    "lilliefors",
    "The errors look normal.",
    "The errors are not normal. That matters to p-values only with few rows.",
    "Look for outliers; a robust loss such as huber resists them.",
)
_DURBIN_WATSON = CheckKind(
    "durbin_watson",
    "Neighbouring rows' errors go together weakly at most (2 is not at all).",
    "Neighbouring rows' errors go together, so standard errors that take rows as independent are wrong.",
    "If the rows are in time order, add lagged columns.",
)
_BIAS = CheckKind(
    "bias",
    "On average the predictions are neither too high nor too low.",
    "On average the predictions are off by this much (actual minus predicted).",
    "Look for drift.",
)
_TREND = CheckKind(
    "trend",
    "The errors do not rise or fall with the prediction.",
    "The errors follow the prediction: below 0 the model exaggerates differences, above 0 it understates them.",
    "Below 0, regularise more; above 0, less.",
)
_CURVATURE = CheckKind(
    "curvature",
    "The errors do not bend with the prediction.",
    "The errors bend with the prediction, so the model misses a curve.",
    "Try a transform or a more flexible model.",
)
_CONFIDENCE = CheckKind(
    "confidence",
    "The predicted class is right about as often as its probability says.",
    "The predicted class is right more (above 0) or less (below 0) often than its probability says.",
    "Set calibrate: sigmoid or isotonic.",
)


def has_residuals(residuals: Array, fitted: Array) -> bool:
    """Whether there are enough residuals to test, and they are more than rounding error."""
    return len(residuals) >= _MIN_ROWS and residuals.std() > _ROUNDING * fitted.std()


def variance_by_terms(residuals: Array, fitted: Array, matrix: Array, weight: Array | None) -> list[Check]:
    """Test whether the errors' variance depends on the terms: Breusch-Pagan, White and Goldfeld-Quandt."""
    from statsmodels.stats.diagnostic import het_breuschpagan, het_goldfeldquandt, het_white

    rows, width = matrix.shape
    products = width * (width + 1) // 2
    is_full = width <= _MAX_WHITE_TERMS + 1 and 2 * products < rows and rows * products <= _MAX_WHITE_CELLS
    scale = fitted.std() if fitted.std() else 1
    summary = np.column_stack([np.ones(rows), (fitted - fitted.mean()) / scale])
    checks = _BREUSCH_PAGAN.from_test(*het_breuschpagan(residuals, matrix)[:2])
    checks += _WHITE.from_test(*het_white(residuals, matrix if is_full else summary)[:2])
    if rows // 2 > width + 2:
        order = np.argsort(fitted, kind="stable")
        weighted = matrix if weight is None else matrix * np.sqrt(weight)[:, None]
        # The residuals differ from the target by a combination of the terms, so each half's fit is the same.
        checks += _GOLDFELD_QUANDT.from_test(
            *het_goldfeldquandt(residuals[order], weighted[order], alternative="two-sided", result_object=False)[:2]
        )
    return checks


def variance_by_prediction(residuals: Array, fitted: Array) -> list[Check]:
    """Test whether the errors' variance differs between quarters of the predictions: Levene, then Bartlett."""
    from scipy.stats import bartlett, levene

    bands = np.array_split(residuals[np.argsort(fitted, kind="stable")], _PREDICTION_BANDS)
    return _LEVENE.from_test(*levene(*bands)) + _BARTLETT.from_test(*bartlett(*bands))


def normality(residuals: Array) -> list[Check]:
    """Test whether the errors are normal, by Lilliefors' test."""
    from statsmodels.stats.diagnostic import lilliefors

    return _LILLIEFORS.from_test(*lilliefors(residuals))


def autocorrelation(ordered: Array) -> list[Check]:
    """Check the Durbin-Watson statistic. It fails outside 1.5 to 2.5, unless so few rows could do that by chance."""
    from statsmodels.stats.stattools import durbin_watson

    statistic = float(durbin_watson(ordered))
    # Without autocorrelation the statistic is about 2, with this standard error.
    standard_error = 2 / len(ordered) ** 0.5
    tolerance = max(_DURBIN_WATSON_TOLERANCE, 2 * standard_error)
    return [_DURBIN_WATSON.result(abs(statistic - 2) <= tolerance, statistic)]


def held_out_checks(predictions: Predictions) -> list[Check]:
    """Check the errors of any model, on predictions for rows that it never saw."""
    predictions = drop_zero_weight_rows(predictions)
    if predictions.time is not None:
        predictions = predictions.take(np.argsort(predictions.time, kind="stable"))
    fitted, actual = _fitted_and_actual(predictions)
    residuals = actual - fitted
    has_too_few_groups = predictions.group is not None and len(set(predictions.group)) < _MIN_GROUPS
    if has_too_few_groups or not has_residuals(residuals, fitted):
        return []
    mean_residual = _test_last_term(residuals, [], predictions)
    if predictions.task.kind == "multiclass":
        found = _CONFIDENCE.from_test(*mean_residual)
    else:
        found = _BIAS.from_test(*mean_residual) + _trend_and_curvature(residuals, fitted, predictions)
    if not predictions.task.is_classification:
        # Only the first test of the variance, Levene's, since Bartlett's takes the errors to be normal.
        found += variance_by_prediction(residuals, fitted)[:1]
        found += normality(residuals)
        if predictions.time is not None:
            found += autocorrelation(residuals)
    return [check.model_copy(update={"on": "held_out"}) for check in found]


def _fitted_and_actual(predictions: Predictions) -> tuple[Array, Array]:
    """A value, or the probability of the positive or else the likeliest class, and what it estimates."""
    if predictions.task.kind == "multiclass":
        return predictions.output.max(axis=1), predictions.output.argmax(axis=1) == predictions.actual
    if predictions.task.kind == "binary":
        return predictions.output[:, 1], predictions.actual
    return predictions.output, predictions.actual


def _trend_and_curvature(residuals: Array, fitted: Array, predictions: Predictions) -> list[Check]:
    if len(np.unique(fitted)) < 3 or fitted.std() < _NEARLY_CONSTANT * residuals.std():
        return []
    centred = fitted - fitted.mean()
    trend = _TREND.from_test(*_test_last_term(residuals, [centred], predictions))
    squared = (centred / centred.std()) ** 2
    return trend + _CURVATURE.from_test(*_test_last_term(residuals, [centred, squared], predictions))


def _test_last_term(residuals: Array, terms: list[Array], predictions: Predictions) -> tuple[float, float]:
    """Regress the residuals on an intercept and `terms`, and return the last coefficient with its p-value.

    The test allows for unequal variance, and for groups or time where the split has them.
    """
    from statsmodels.regression.linear_model import WLS

    robust: dict[str, Any] = {"cov_type": "HC3"}
    if predictions.time is not None:
        robust = {"cov_type": "HAC", "cov_kwds": {"maxlags": round(len(predictions) ** 0.5)}}
    elif predictions.group is not None:
        robust = {"cov_type": "cluster", "cov_kwds": {"groups": np.unique(predictions.group, return_inverse=True)[1]}}
    matrix = np.column_stack([np.ones(len(predictions)), *terms])
    fit = WLS(residuals, matrix, 1.0 if predictions.weight is None else predictions.weight).fit(use_t=True, **robust)
    coefficient = float(fit.params[-1])
    p_value = float(fit.pvalues[-1])
    if predictions.task.is_classification:
        # A few rows that are all predicted rightly show less variance than their probabilities imply.
        probability = predictions.output.max(axis=1)
        sensitivity = np.linalg.pinv(fit.model.wexog)[-1] * np.sqrt(fit.model.weights)
        implied_variance = sensitivity**2 @ (probability * (1 - probability))
        if implied_variance:
            implied_p_value = math.erfc(abs(coefficient) / math.sqrt(2 * implied_variance))
            p_value = max(p_value, implied_p_value)
    return coefficient, p_value


def add_advice(check: Check, config: Config, task: Task, *, has_classical_errors: bool) -> Check:
    """Add to a failed check the advice that suits this run, so that none is told to do what it does already.

    `config` has the winner as its only model.
    """
    if check.passed:
        return check
    steps = config.preprocessing.overridden_by(config.model[0].preprocessing)
    has_time = bool(config.split.time)
    is_untransformed = not task.is_classification and steps.target_transform.name == "none"
    is_uncalibrated = task.is_classification and config.calibrate in ("auto", "none")
    affects_the_table = has_classical_errors and check.on != "held_out"
    # The checks that each suggestion is for, whether it suits this run, and its text.
    suggestions = [
        (("bias",), not task.is_classification, "A target_transform or a robust loss also shifts predictions."),
        (("bias", "trend"), is_uncalibrated, "Or set calibrate: sigmoid."),
        (("curvature",), is_uncalibrated, "Or set calibrate: isotonic."),
        ((*_VARIANCE_TESTS, "lilliefors"), is_untransformed, "For a skewed target, try target_transform: log."),
        (_VARIANCE_TESTS, affects_the_table, "--errors hc3 allows for it in the table."),
        (("durbin_watson",), affects_the_table, "--errors hac allows for it."),
        (("durbin_watson",), not has_time, "Set split.time for such rows, or split.group if they come in groups."),
    ]
    fitting = [suggestion for names, holds, suggestion in suggestions if holds and check.name in names]
    return check.model_copy(update={"advice": " ".join([check.advice, *fitting])})
