"""Advice on a failed check that holds only for some runs, so that none is told to do what it does already."""

from mlrun.config.settings import Config
from mlrun.core.task import Task
from mlrun.results.diagnosis import Check

_SPREAD = ("breusch_pagan", "white", "goldfeld_quandt", "levene", "bartlett")


def with_remedies(check: Check, config: Config, task: Task, *, has_classical_errors: bool) -> Check:
    """`config` has the winner as its only model."""
    if check.passed:
        return check
    steps, split = config.preprocessing.overridden_by(config.model[0].preprocessing), config.split
    is_raw = not task.is_classification and steps.target_transform.name == "none"
    is_uncalibrated = task.is_classification and config.calibrate in ("auto", "none")
    remedies = [
        (("bias",), not task.is_classification, "A target_transform or a robust loss also shifts predictions."),
        (("bias", "trend"), is_uncalibrated, "Or set calibrate: sigmoid."),
        (("curvature",), is_uncalibrated, "Or set calibrate: isotonic."),
        ((*_SPREAD, "lilliefors"), is_raw, "For a skewed target, try target_transform: log."),
        (_SPREAD, has_classical_errors and check.on != "held_out", "--errors hc3 allows for it in the table."),
        (("durbin_watson",), has_classical_errors and check.on != "held_out", "--errors hac allows for it."),
        (("durbin_watson",), not split.time, "Set split.time for such rows, or split.group if they come in groups."),
    ]
    fitting = [remedy for names, holds, remedy in remedies if holds and check.name in names]
    return check.model_copy(update={"advice": " ".join([check.advice, *fitting])})
