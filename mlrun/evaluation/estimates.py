"""Scores with their intervals, and the reason for each that is undefined."""

from collections.abc import Sequence

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.intervals import estimate
from mlrun.metrics.measures import Measure
from mlrun.metrics.new_classes import as_scored_by
from mlrun.results.run import Estimate

UNDEFINED_METRIC = FindingKind(
    "undefined-metric",
    "warning",
    "A metric has no value on these rows, and is null. A gate on it fails.",
    "Score more or other rows, or choose a metric that suits them.",
)
NO_UPPER_BOUND = FindingKind(
    "no-upper-bound",
    "info",
    "The errors have so long a tail that one more row can multiply the score. Its interval has no upper end.",
    "Read mae or rmsle, which a few large errors move less, and check the rows with the largest errors.",
)
ADJUSTED_R2_OF_FIT = FindingKind(
    "adjusted-r2-of-fit",
    "info",
    "A linear model's adjusted_r2 is the textbook figure of its fit to the development rows, and has no interval.",
    "Read r2 for the score on held-out rows.",
)


def estimates(
    measures: Sequence[Measure],
    predictions: Predictions,
    seed: int,
    rows: str,
    out_of_fold: Predictions | None = None,
    new_class: Array | None = None,
) -> tuple[dict[str, Estimate], list[Finding]]:
    """`rows` names what was scored, as in "the test rows".

    `out_of_fold` is as for `estimate`, and `new_class` as for `as_scored_by`.
    """
    scored = {measure.name: as_scored_by(measure, predictions, new_class) for measure in measures}
    found = {measure.name: estimate(measure, scored[measure.name], seed, out_of_fold) for measure in measures}
    findings = [
        UNDEFINED_METRIC(f"{measure.name} is undefined on {rows}: {measure.why_undefined(scored[measure.name])}.")
        for measure in measures
        if found[measure.name].value is None
    ]
    reason = "a few rows make up most of the error, and larger ones are likely among more rows"
    findings += [
        NO_UPPER_BOUND(f"{name} has no upper bound: {reason}.")
        for name, each in found.items()
        if each.low is not None and each.high is None
    ]
    if predictions.adjusted_r2 is not None and "adjusted_r2" in found:
        findings.append(ADJUSTED_R2_OF_FIT(f"adjusted_r2 is that of the fit to the development rows, not of {rows}."))
    return found, findings


def values(found: dict[str, Estimate]) -> dict[str, float | None]:
    return {name: each.value for name, each in found.items()}
