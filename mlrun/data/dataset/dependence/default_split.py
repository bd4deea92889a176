"""Chooses how to split when the config does not say."""

from dataclasses import dataclass, field

from mlrun.config.settings import Config, Split
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.task import Task
from mlrun.data.dataset.dependence.statistics import Survey
from mlrun.data.dataset.dependence.subjects import Subjects, find_subjects
from mlrun.data.dataset.dependence.times import Drift, find_drift

LOOKS_GROUPED = FindingKind(
    "looks-grouped",
    "warning",
    "Several rows share a subject and have similar targets, but the given test set, folds or cv.strategy rule out "
    "a default split by subject. Scores may be for subjects that the model has already met.",
    "If the model will meet new ones, set split.group to that column.",
)
LOOKS_TIME_ORDERED = FindingKind(
    "looks-time-ordered",
    "warning",
    "Rows close in time have similar targets, but the given test set, folds or cv settings rule out a default split "
    "by time. The model may train on the future of the rows that score it.",
    "If the model will predict later rows, set split.time to that column.",
)

_FEWEST_ROWS = 40


@dataclass(frozen=True)
class SplitChoice:
    # Complete, so that a run with these settings chooses nothing.
    settings: Split
    # Why a group or time was chosen, and which question the scores answer. Empty if none was.
    reason: str = ""
    findings: list[Finding] = field(default_factory=list)


def plain_strategy(task: Task) -> str:
    """The value of `split.strategy` that splits by neither group nor time."""
    return "stratified" if task.is_classification else "random"


def choose_split(config: Config, survey: Survey) -> SplitChoice:
    """For a config that leaves the split open: by subject or by time where a random split would flatter the score."""
    plain = config.split.model_copy(update={"strategy": plain_strategy(survey.task)})
    if len(survey) < _FEWEST_ROWS:
        return SplitChoice(plain)
    # With no other column, a model of new subjects would have nothing to go by.
    subjects = find_subjects(survey) if len(survey.columns) > 1 else None
    drift = find_drift(survey)
    if subjects and drift and subjects.column == drift.column:
        drift = None
    can_group, can_order = subjects and _allows_groups(config), drift and _allows_time(config)
    # Splitting by both would drop half of a panel's rows. The longer side leaves more to train on and to score.
    if drift and can_order and not (subjects and can_group and subjects.count >= drift.count):
        return _by_time(config.split, drift, subjects)
    if subjects and can_group:
        return _by_subject(config.split, subjects, drift)
    findings = []
    if subjects:
        findings.append(LOOKS_GROUPED(f"Rows that share a value of '{subjects.column}' have similar targets."))
    if drift:
        findings.append(LOOKS_TIME_ORDERED(f"The target drifts with '{drift.column}'."))
    return SplitChoice(plain, findings=findings)


def _by_time(split: Split, drift: Drift, subjects: Subjects | None) -> SplitChoice:
    time = f"{drift.column},{drift.within}" if drift.within else drift.column
    known = f" of a known {subjects.column}" if subjects else ""
    reason = f"the target drifts with {time}, so scores are for later rows{known}"
    return SplitChoice(split.model_copy(update={"strategy": "structured", "time": time}), reason)


def _by_subject(split: Split, subjects: Subjects, drift: Drift | None) -> SplitChoice:
    period = f", not a later {drift.column}" if drift else ""
    reason = f"rows of one {subjects.column} are alike, so scores are for a new {subjects.column}{period}"
    return SplitChoice(split.model_copy(update={"strategy": "structured", "group": subjects.column}), reason)


def _is_given(config: Config) -> bool:
    return bool(config.data.test_path or config.split.column or config.cv.fold_column)


def _allows_groups(config: Config) -> bool:
    return not _is_given(config) and config.cv.strategy != "oob"


def _allows_time(config: Config) -> bool:
    return not _is_given(config) and config.cv.strategy in ("kfold", "holdout", "none") and config.cv.repeats == 1
