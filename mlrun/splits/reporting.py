"""Findings about splits that came out other than as asked."""

from collections.abc import Sequence

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.core.wording import counted, listed

ROWS_KEPT_APART = FindingKind(
    "rows-kept-apart",
    "info",
    "Rows are neither trained on nor tested, so that no group, copy or time crosses into the test set.",
    "Nothing, unless they are many: then check split.group, split.gap and the given test rows.",
)
UNEVEN_TEST_SET = FindingKind(
    "uneven-test-set",
    "info",
    "Large groups or many equal times made the test set much larger or smaller than asked.",
    "Use finer groups or times, or read the cross-validated score as well.",
)
FEWER_FOLDS = FindingKind(
    "fewer-folds",
    "info",
    "There are too few rows of a class, groups or times for the folds that were asked for.",
    "Add data, or use cv.repeats to steady the score.",
)
RARE_CLASS = FindingKind(
    "rare-class",
    "warning",
    "A class is missing from the test set, the development rows or some folds, so scores say little about it.",
    "Collect more rows of it, or merge it with another class.",
)
COPIES_OUT_OF_BAG = FindingKind(
    "copies-out-of-bag",
    "warning",
    "Out-of-bag scoring cannot keep copies of a row together, so it is optimistic.",
    "Use cv.strategy: kfold, or data.duplicates: drop.",
)


def split_findings(rows: Rows, split: Fold, task: Task, config: Config) -> list[Finding]:
    tested, used = len(split.valid), len(split.train) + len(split.valid)
    if not tested:
        return []
    findings = []
    if used < len(rows):
        reasons = ["are too close in time"] * (rows.time is not None)
        if rows.group is not None:
            reasons.append("share a group" if config.split.group else "are copies")
        message = f"Left out {counted(len(rows) - used, 'row')}: across the test split they {' or '.join(reasons)}."
        findings.append(ROWS_KEPT_APART(message))
    size = config.split.test_size
    asked = size * len(rows) if size < 1 else size
    if not (config.split.column or config.data.test_path) and abs(tested - asked) > asked / 3 + 1:
        findings.append(UNEVEN_TEST_SET(f"The test set has {counted(tested, 'row')}, not the {asked:,.0f} asked for."))
    if task.is_classification:
        for name, side in (("development rows", split.train), ("test set", split.valid)):
            findings += _rare(_absent(rows.y[side], task) & ~_absent(rows.y, task), task, f"the {name}")
    return findings


def fold_findings(rows: Rows, folds: Sequence[Fold], task: Task, config: Config) -> list[Finding]:
    cv = config.cv
    if cv.strategy == "oob" and rows.group is not None and (copies := len(rows) - len(np.unique(rows.group))):
        return [COPIES_OUT_OF_BAG(f"The development rows hold {counted(copies, 'repeated row')}.")]
    if not folds or cv.strategy == "loo":
        return []
    findings = []
    count = len(folds) // cv.repeats
    if cv.strategy == "kfold" and not cv.fold_column and count < cv.folds:
        findings.append(
            FEWER_FOLDS(f"Using {counted(count, 'fold')}, not {cv.folds}: {_scarcity(rows, count, task, config)}.")
        )
    if task.is_classification:
        sides = [_absent(rows.y[side], task) for fold in folds for side in (fold.train, fold.valid)]
        findings += _rare(np.any(sides, axis=0) & ~_absent(rows.y, task), task, "some folds")
    return findings


def _scarcity(rows: Rows, count: int, task: Task, config: Config) -> str:
    if rows.time is not None:
        return "there are too few times with earlier rows to train on"
    units = len(rows) if rows.group is None else len(np.unique(rows.group))
    noun = "group" if config.split.group else "distinct row"
    if units == count:
        return f"there are only {counted(units, noun)}"
    labels, sizes = np.unique(rows.y, return_counts=True)
    return f"class '{task.classes[labels[sizes.argmin()]]}' is in too few {noun}s"


def _absent(classes: Array, task: Task) -> Array:
    return np.bincount(classes, minlength=len(task.classes)) == 0


def _rare(is_absent: Array, task: Task, place: str) -> list[Finding]:
    names = [task.classes[label] for label in np.flatnonzero(is_absent)]
    if not names:
        return []
    subject = f"Class {listed(names)} is" if len(names) == 1 else f"Classes {listed(names)} are"
    return [RARE_CLASS(f"{subject} missing from {place}.")]
