"""Tests on residuals, each with what its outcome means. They serve a table's own fit and held-out predictions alike."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.results.diagnosis import Check

_LEVEL = 0.05
_FEWEST_ROWS = 12
_BANDS = 4
# With more terms White's squares and products are too many, and the fitted value and its square stand in for them.
_MOST_WHITE_TERMS = 10
_MOST_WHITE_CELLS = 5_000_000
_SPREAD_ADVICE = "Row weights can even it out."


@dataclass(frozen=True)
class Verdicts:
    """What to say when a check passes, what when it fails, and what to try then."""

    name: str
    passes: str
    fails: str
    advice: str

    def given(self, passed: bool, statistic: float, p: float | None = None) -> Check:
        meaning, advice = (self.passes, "") if passed else (self.fails, self.advice)
        return Check(name=self.name, statistic=statistic, p=p, passed=passed, meaning=meaning, advice=advice)

    def tested(self, statistic: float, p: float) -> list[Check]:
        """Nothing, where these rows leave the test undefined."""
        return [self.given(bool(p >= _LEVEL), statistic, p)] if np.isfinite(p) else []


def _spread(name: str, passes: str, fails: str) -> Verdicts:
    return Verdicts(name, f"No sign that the errors' size {passes}.", f"The errors' size {fails}.", _SPREAD_ADVICE)


_BREUSCH_PAGAN = _spread("breusch_pagan", "follows the terms", "rises or falls with the terms")
_WHITE = _spread("white", "follows a curve of the terms", "follows the terms, their squares or their products")
_GOLDFELD_QUANDT = _spread("goldfeld_quandt", "differs at the two ends", "differs between low and high predictions")
_LEVENE = _spread("levene", "depends on the prediction", "differs between the quarters of the predictions")
_BARTLETT = _spread("bartlett", "varies, if they are normal", "varies with the prediction, or they have heavy tails")
_LILLIEFORS = Verdicts(
    "lilliefors",
    "The errors look normal.",
    "The errors are not normal. That matters to p-values only with few rows.",
    "Look for outliers; a robust loss such as huber resists them.",
)
_DURBIN_WATSON = Verdicts(
    "durbin_watson",
    "Neighbouring rows' errors go together weakly at most (2 is not at all).",
    "Neighbouring rows' errors go together, so standard errors that take rows as independent are wrong.",
    "If the rows are in time order, add lagged columns.",
)


def has_residuals(residuals: Array, fitted: Array) -> bool:
    """Whether there are enough, and more than rounding error."""
    return len(residuals) >= _FEWEST_ROWS and residuals.std() > 1e-9 * fitted.std()


def spread_by_terms(residuals: Array, fitted: Array, matrix: Array, weight: Array | None) -> list[Check]:
    from statsmodels.stats.diagnostic import het_breuschpagan, het_goldfeldquandt, het_white

    rows, width = matrix.shape
    products = width * (width + 1) // 2
    is_full = width <= _MOST_WHITE_TERMS + 1 and 2 * products < rows and rows * products <= _MOST_WHITE_CELLS
    summary = np.column_stack([np.ones(rows), (fitted - fitted.mean()) / (fitted.std() or 1)])
    checks = _BREUSCH_PAGAN.tested(*het_breuschpagan(residuals, matrix)[:2])
    checks += _WHITE.tested(*het_white(residuals, matrix if is_full else summary)[:2])
    if rows // 2 > width + 2:
        order = np.argsort(fitted, kind="stable")
        weighted = matrix if weight is None else matrix * np.sqrt(weight)[:, None]
        # The residuals differ from the target by a combination of the terms, so each half's fit is the same.
        checks += _GOLDFELD_QUANDT.tested(
            *het_goldfeldquandt(residuals[order], weighted[order], alternative="two-sided", result_object=False)[:2]
        )
    return checks


def spread_by_prediction(residuals: Array, fitted: Array) -> list[Check]:
    from scipy.stats import bartlett, levene

    bands = np.array_split(residuals[np.argsort(fitted, kind="stable")], _BANDS)
    return _LEVENE.tested(*levene(*bands)) + _BARTLETT.tested(*bartlett(*bands))


def normality(residuals: Array) -> list[Check]:
    from statsmodels.stats.diagnostic import lilliefors

    return _LILLIEFORS.tested(*lilliefors(residuals))


def autocorrelation(ordered: Array) -> list[Check]:
    """It fails outside 1.5 to 2.5, unless the rows are so few that chance would do that."""
    from statsmodels.stats.stattools import durbin_watson

    statistic = float(durbin_watson(ordered))
    return [_DURBIN_WATSON.given(abs(statistic - 2) <= max(0.5, 4 / len(ordered) ** 0.5), statistic)]
