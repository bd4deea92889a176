"""The inference table of a linear, logistic or Poisson model, with a full account of how it was made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.analysis.diagnose.assumptions import fit_checks
from mlrun.analysis.diagnose.design import Design, NoTable, build_design
from mlrun.analysis.diagnose.estimation import Estimation, Family, estimate
from mlrun.analysis.diagnose.table import coefficient_table, table_findings
from mlrun.config.settings import Config, ModelEntry, Preprocessing
from mlrun.core.diagnosis import Basis, Errors
from mlrun.core.findings import FindingKind
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task
from mlrun.pipeline.declaration import StepContext

SELECTED_TERMS = FindingKind(
    "selected-terms",
    "warning",
    "The table's terms were selected on the rows that it is fitted on, so p-values and intervals are too small.",
    "For p-values that hold, name the columns in data.features beforehand and leave out preprocessing.select.",
)
FEW_CLUSTERS = FindingKind(
    "few-clusters",
    "warning",
    "Clustered standard errors from few groups tend to be too small.",
    "Trust only p-values far below your limit, or gather more groups.",
)

_FEWEST_CLUSTERS = 20
_UNPENALISED = (
    "The table comes from an unpenalised refit, so it differs from the saved model, which may have a penalty."
)
_REFIT_NOTES = {
    "linear": "",
    **dict.fromkeys(("ridge", "lasso", "elastic_net", "sgd", "logistic", "poisson"), _UNPENALISED),
    **dict.fromkeys(("huber", "quantile"), "The table comes from an unpenalised least-squares refit, not this loss."),
}


def family_of(model: str, task: Task) -> Family | None:
    if model not in _REFIT_NOTES:
        return None
    if task.is_classification:
        return "logistic" if task.kind == "binary" else "multinomial logistic"
    return "Poisson" if model == "poisson" else "least squares"


@dataclass(frozen=True)
class Inference:
    # The rows that the saved model learned from, and their places in the file.
    rows: Rows
    numbers: Array
    which_rows: str
    # With the winner as its only model.
    config: Config
    context: StepContext
    family: Family
    # What reaches the saved model.
    features: tuple[Feature, ...]

    @property
    def _entry(self) -> ModelEntry:
        return self.config.model[0]

    @property
    def _steps(self) -> Preprocessing:
        return self.config.preprocessing.overridden_by(self._entry.preprocessing)

    @property
    def _default_errors(self) -> Errors:
        if self.config.split.group:
            return "clustered"
        # Classical errors would take weights for counts of rows, and few counts vary as little as Poisson's do.
        is_weighted_likelihood = self.rows.weight is not None and self.family != "least squares"
        return "hc3" if is_weighted_likelihood or self.family == "Poisson" else "classical"

    def fields(self, errors: Errors | None) -> dict[str, Any]:
        """Those of a `Diagnosis`. Raises `NoTable`."""
        errors, selects = errors or self._default_errors, self._steps.select.name != "none"
        design = build_design(self.rows, self._steps, self.context, self.features if selects else None)
        fit = estimate(design, self.family, errors)
        if self.family == "least squares":
            fit.statistics.mallows_cp = self._mallows_cp(design, fit) if selects else len(design.terms)
        task = self.context.task
        classes = [task.classes[at] for at in np.unique(design.rows.y)] if task.classes else []
        labels = classes[1:] if task.kind == "multiclass" else [None]
        tests, influential = fit_checks(design, fit, self.family, self.numbers[design.positions])
        findings = table_findings(design, fit, labels)
        if selects:
            findings.append(SELECTED_TERMS(f"select: {self._steps.select.name} chose the terms on these rows."))
        if errors == "clustered" and (groups := len(np.unique(np.asarray(design.rows.group)))) < _FEWEST_CLUSTERS:
            findings.append(FEW_CLUSTERS(f"The standard errors rest on only {groups} groups."))
        return {
            "basis": self._basis(design, errors, classes[0] if classes else None),
            "coefficients": coefficient_table(design, fit, labels, odds=task.is_classification),
            "fit": fit.statistics,
            "tests": tests,
            "influential_rows": influential,
            "findings": findings,
        }

    def _mallows_cp(self, design: Design, fit: Estimation) -> float | None:
        """Against the model with every term, where there are rows enough for that one."""
        try:
            full = estimate(build_design(self.rows, self._steps, self.context), self.family, "classical")
        except NoTable:
            return None
        squares = np.square(np.asarray(fit.residuals)).sum()
        return float(
            squares / np.square(full.statistics.residual_sd or np.nan) - len(design.rows) + 2 * len(design.terms)
        )

    def _basis(self, design: Design, errors: Errors, reference_class: str | None) -> Basis:
        steps, left_out = self._steps, len(self.rows) - len(design.rows)
        is_multinomial = self.family == "multinomial logistic"
        notes = {
            _REFIT_NOTES[self._entry.name]: True,
            f"The target is on its {steps.target_transform.name} scale.": steps.target_transform.name != "none",
            "The classes are not balanced here, as they were for the saved model.": steps.balance.name != "none",
            "The table has an intercept, unlike the saved model.": self._entry.params.get("fit_intercept") is False,
            "Filled-in values count as observed, which makes errors a little too small.": bool(design.imputed),
            "Standard errors take no account of time order.": design.rows.time is not None,
            "A multinomial model's robust errors are HC1, not HC3.": errors == "hc3" and is_multinomial,
        }
        return Basis(
            method=self.family if design.rows.weight is None else f"weighted {self.family}",
            errors=errors,
            rows=len(design.rows),
            which_rows=self.which_rows + (f", less {left_out:,} with gaps or no weight" if left_out else ""),
            steps=design.steps,
            imputed=design.imputed,
            reference_levels=design.reference_levels,
            reference_class=reference_class,
            aliased=design.aliased,
            notes=[note for note, applies in notes.items() if note and applies],
        )
