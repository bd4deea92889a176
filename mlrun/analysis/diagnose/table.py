"""The table of coefficients in the data's own units, and what stands in its way."""

from collections.abc import Sequence

import numpy as np

from mlrun.analysis.diagnose.design import Design
from mlrun.analysis.diagnose.estimation import Estimation
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.core.wording import first_few
from mlrun.results.diagnosis import Coefficient

SEPARATION = FindingKind(
    "perfect-separation",
    "warning",
    "Some terms predict the outcome of some rows perfectly, so their unpenalised coefficients grow without bound.",
    "Check them for a leak, pool rare levels, or drop them. `explain --method coefficients` has the penalised values.",
)
ALIASED_TERMS = FindingKind(
    "aliased-terms",
    "info",
    "Some terms are constant or exact combinations of earlier ones, so the table leaves them out.",
    "The terms that stay carry their effect too. Use data.drop to choose which go.",
)


def coefficient_table(design: Design, fit: Estimation, labels: Sequence[str | None], odds: bool) -> list[Coefficient]:
    """`labels` names each equation."""
    from scipy.stats import t

    table = []
    equations = zip(labels, fit.coefficients, fit.uncertainties, fit.separated, strict=True)
    for label, standardised, uncertainty, separated in equations:
        estimate = np.where(separated, np.nan, design.to_units @ standardised)
        se = np.where(separated, np.nan, np.sqrt(uncertainty.variances))
        freedom = np.where(np.isnan(se), np.nan, uncertainty.degrees_of_freedom)
        quantile = t.ppf(0.975, freedom)
        low, high = estimate - quantile * se, estimate + quantile * se
        columns = {"estimate": estimate, "se": se, "statistic": estimate / se, "low": low, "high": high}
        columns |= {"p": 2 * t.sf(np.abs(estimate / se), freedom), "df": freedom, "vif": design.vif}
        if odds:
            columns |= {"odds_ratio": np.exp(estimate), "odds_low": np.exp(low), "odds_high": np.exp(high)}
        table += [Coefficient(term=term, label=label, **_defined(columns, at)) for at, term in enumerate(design.terms)]
    return table


def _defined(columns: dict[str, Array], at: int) -> dict[str, float]:
    return {name: float(column[at]) for name, column in columns.items() if np.isfinite(column[at])}


def table_findings(design: Design, fit: Estimation, labels: Sequence[str | None]) -> list[Finding]:
    findings = [ALIASED_TERMS(f"Aliased, and left out: {first_few(design.aliased)}.")] if design.aliased else []
    runaway = fit.separated[:, 1:].sum(axis=0) > 0
    if runaway.any():
        by_size = np.argsort(-np.abs(fit.coefficients[:, 1:]).max(axis=0))
        terms = first_few([design.terms[at + 1] for at in by_size if runaway[at]])
        classes = [label for label, marks in zip(labels, fit.separated, strict=True) if label and marks.any()]
        where = f" Classes affected: {first_few(classes)}." if classes else ""
        findings.append(
            SEPARATION(f"Perfect separation leaves no finite estimate for, strongest first: {terms}.{where}")
        )
    return findings
