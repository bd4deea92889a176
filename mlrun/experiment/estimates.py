"""Scores with their intervals, and the reason for each that is undefined."""

from collections.abc import Sequence

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.results import Estimate
from mlrun.metrics.intervals import estimate
from mlrun.metrics.measures import Measure

UNDEFINED_METRIC = FindingKind(
    "undefined-metric",
    "warning",
    "A metric has no value on these rows, and is null. A gate on it fails.",
    "Score more or other rows, or choose a metric that suits them.",
)


def estimates(
    measures: Sequence[Measure], predictions: Predictions, seed: int, rows: str
) -> tuple[dict[str, Estimate], list[Finding]]:
    """`rows` names what was scored, as in "the test rows"."""
    found = {measure.name: estimate(measure, predictions, seed) for measure in measures}
    return found, [
        UNDEFINED_METRIC(f"{measure.name} is undefined on {rows}: {measure.why_undefined(predictions)}.")
        for measure in measures
        if found[measure.name].value is None
    ]


def values(found: dict[str, Estimate]) -> dict[str, float | None]:
    return {name: each.value for name, each in found.items()}
