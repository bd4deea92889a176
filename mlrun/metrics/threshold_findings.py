"""Warnings about a decision threshold that may not do what the user wants of it."""

import numpy as np

from mlrun.config.threshold_settings import Percentage, ThresholdSetting, ThresholdTarget
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.curves import binary_ranking
from mlrun.metrics.tables import confusion, selection_rate_and_recall
from mlrun.metrics.thresholds import DEFAULT_THRESHOLD, ROUNDING, ThresholdGoal, choosing_rows
from mlrun.metrics.weights import drop_zero_weight_rows, effective_sample_size, row_weights

PRECISION_OUT_OF_REACH = FindingKind(
    "precision-out-of-reach",
    "warning",
    "No threshold gives the precision that was asked for, so the most precise one is used.",
    "Lower threshold.precision, or improve the model.",
)
RARE_CLASS_MISSED = FindingKind(
    "rare-class-missed",
    "warning",
    "At the threshold in use, the model finds almost none of the rows of the rare class.",
    "Set threshold: f1, threshold: cost with costs, or a number. The probabilities and the ranking are not affected.",
)
THRESHOLD_AS_PERCENTAGE = FindingKind(
    "threshold-as-percentage",
    "warning",
    "A threshold such as 5% is a probability of 0.05. It does not flag the top 5% of the rows.",
    "Write the probability as a decimal, or the share of the rows as {top: SHARE}.",
)
THRESHOLD_OFF_TARGET = FindingKind(
    "threshold-off-target",
    "warning",
    "The threshold flags another share of the rows, or finds another share of the positives, than was asked for.",
    "Where the data drifts, fit on recent rows, or sort by probability for a list of a fixed length. "
    "Where scores tie, use a model with finer ones, and no isotonic calibration.",
)

# A class is rare below this share of the rows, and missed when less than this share of it is found.
_RARE_SHARE = 0.25
_LOW_RECALL = 0.2
# A share is off target by more than this part of the target, or of what it leaves: outside 3.75% to 6.25% for 5%.
_TOLERANCE = 0.25
# The warning fails --strict, and the threshold has a sampling error of its own, so two would too often be chance.
_STANDARD_ERRORS = 3.5


def spelling_findings(threshold: ThresholdSetting) -> list[Finding]:
    """Warn of a bare percentage, and name both things that it can be taken for."""
    if not isinstance(threshold, Percentage):
        return []
    percentage = f"{threshold * 100:g}%"
    return [
        THRESHOLD_AS_PERCENTAGE(
            f"threshold: {percentage} flags every row with a probability above {threshold:g}, as threshold: "
            f"{threshold:g} does. To flag the top {percentage} of the rows, write threshold: {{top: {percentage}}}."
        )
    ]


def threshold_findings(predictions: Predictions, goal: ThresholdGoal) -> list[Finding]:
    """Warn if the threshold misses its target on the predictions that it was chosen on."""
    if not isinstance(goal, ThresholdTarget):
        return []
    if goal.precision is not None:
        best = binary_ranking(drop_zero_weight_rows(predictions)).precision.max()
        if best >= goal.precision - ROUNDING:
            return []
        problem = f"The best precision at any threshold is {best:.3f}, below {goal.precision:g}."
        return [PRECISION_OUT_OF_REACH(problem)]
    chosen_on = choosing_rows(predictions, goal)
    if not _misses(chosen_on, goal):
        return []
    flagged, found = selection_rate_and_recall(chosen_on)
    outcome = f"it flags {flagged:.1%} of the out-of-fold rows and finds {found:.1%} of the positives"
    return [THRESHOLD_OFF_TARGET(f"Rows with one score are flagged together, so {goal} cannot be met: {outcome}.")]


def off_target_findings(predictions: Predictions, goal: ThresholdGoal, rows: str) -> list[Finding]:
    """Warn if rows that did not choose the threshold miss its share or its recall, by more than chance explains.

    `rows` names them. They count as independent, since a change between periods or groups is what to warn of.
    """
    if not isinstance(goal, ThresholdTarget) or goal.precision is not None or not _misses(predictions, goal):
        return []
    target, share, weights = _delivered(predictions, goal)
    return _unless_by_chance(goal, target, share, effective_sample_size(weights), rows)


def flagged_share_findings(flagged: int, row_count: int, goal: ThresholdSetting) -> list[Finding]:
    """`off_target_findings` for rows that have no labels and no weights, of which `flagged` were predicted positive."""
    if not isinstance(goal, ThresholdTarget) or goal.top is None:
        return []
    share = flagged / row_count
    if not _is_off(share, goal.top, step=1 / row_count):
        return []
    return _unless_by_chance(goal, goal.top, share, row_count, "the predicted rows")


def _unless_by_chance(goal: ThresholdTarget, target: float, share: float, size: float, rows: str) -> list[Finding]:
    standard_error = np.sqrt(target * (1 - target) / size)
    if abs(share - target) <= _STANDARD_ERRORS * standard_error:
        return []
    outcome = f"flags {share:.1%} of" if goal.top else f"finds {share:.1%} of the positives in"
    return [THRESHOLD_OFF_TARGET(f"The threshold for {goal} {outcome} {rows}.")]


def _delivered(predictions: Predictions, goal: ThresholdTarget) -> tuple[float, float, Array]:
    """The share or recall that is asked for, the one that is delivered, and the weights of the rows that it is of."""
    flagged, found = selection_rate_and_recall(predictions)
    weights = row_weights(predictions)
    if goal.top is not None:
        return goal.top, flagged, weights
    assert goal.recall is not None
    return goal.recall, found, weights[predictions.actual == 1]


def _misses(predictions: Predictions, goal: ThresholdTarget) -> bool:
    target, share, weights = _delivered(predictions, goal)
    return bool(weights.any()) and _is_off(share, target, step=weights.max() / weights.sum())


def _is_off(share: float, target: float, step: float) -> bool:
    """Whether the target is missed by more than the tolerance, and by more than the `step` that one row makes."""
    allowed = max(_TOLERANCE * min(target, 1 - target), step)
    return bool(abs(share - target) > allowed + ROUNDING)


def missed_class_findings(predictions: Predictions, goal: ThresholdGoal) -> list[Finding]:
    """Warn if the model finds almost none of a rare class.

    A threshold other than 0.5 was chosen on purpose, so it is questioned only where it finds nothing.
    """
    if predictions.task.kind != "binary" or not isinstance(goal, float):
        return []
    counts = np.array(confusion(predictions).counts)
    sizes = counts.sum(axis=1)
    rare = int(sizes.argmin())
    if not 0 < sizes[rare] < _RARE_SHARE * sizes.sum():
        return []
    share = sizes[rare] / sizes.sum()
    recall = counts[rare, rare] / sizes[rare]
    if recall >= _LOW_RECALL or (recall > 0 and goal != DEFAULT_THRESHOLD):
        return []
    label = predictions.task.classes[rare]
    found = f"At threshold {predictions.threshold:.3g} the model finds {recall:.0%} of the held-out '{label}' rows"
    return [RARE_CLASS_MISSED(f"{found}, which are {share:.1%} of all.")]
