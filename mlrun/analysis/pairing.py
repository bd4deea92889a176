"""Finds what two runs were both scored on: the same test rows, the same folds or outer folds, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.data.dataset.overlap import earlier_copies
from mlrun.results.comparison import Basis
from mlrun.results.run import FoldScores
from mlrun.store.held_out import ScoredRows
from mlrun.store.stored_run import StoredRun


@dataclass(frozen=True)
class Pairing:
    basis: Basis
    # Both runs' predictions for the same rows in the same order: one pair, or one for each fold.
    parts: list[tuple[Predictions, Predictions]] = field(default_factory=list)
    # Nested runs store no predictions for their outer folds, only each one's scores: both runs', by metric.
    nested: list[dict[str, FoldScores]] = field(default_factory=list)

    @property
    def count(self) -> int:
        if self.nested:
            return len(next(iter(self.nested[0].values())).folds)
        return len(self.parts) if self.basis == "folds" else sum(len(first) for first, _ in self.parts)


def as_task(p: Predictions, task: Task) -> Predictions:
    """The same predictions with the classes in the order of `task`, and so with its positive class."""
    if p.task.classes == task.classes:
        return p
    order = np.array([p.task.classes.index(label) for label in task.classes])
    # Thresholds that keep every decision as it was, even for a probability exactly at the old threshold.
    threshold = np.where(p.predicted == order[1], -1.0, 2.0) if task.kind == "binary" else p.threshold
    if np.ndim(threshold) == 2:
        threshold = np.take(threshold, order, axis=1)
    return replace(p, task=task, actual=np.argsort(order)[p.actual], output=p.output[:, order], threshold=threshold)


def scoring_parts(run: StoredRun) -> list[Array]:
    """The positions of the out-of-fold predictions that are scored together: each fold's, or all where pooled."""
    repeats, folds = run.held_out.repeats, run.held_out.folds
    if not len(folds):
        return []
    if run.config.cv.strategy in ("loo", "oob"):
        return [np.arange(len(folds))]
    keys = repeats * (folds.max() + 1) + folds
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def nested_scores(run: StoredRun, first: StoredRun, metrics: Sequence[str]) -> dict[str, FoldScores] | None:
    """The run's nested scores, if it has all of `metrics` and they mean what they do in `first`."""
    own, wanted = ((each.task.positive, each.config.costs, each.config.data.weight) for each in (run, first))
    return run.result.nested if own == wanted and {*metrics} <= {*(run.result.nested or ())} else None


def pair_runs(first: StoredRun, second: StoredRun, metrics: Sequence[str]) -> Pairing:
    if not first.task.is_supervised:
        return Pairing("nothing")
    same_file = first.result.data.hash == second.result.data.hash
    tested = _shared_rows(_test_rows(first), _test_rows(second), same_file)
    if len(tested[0]):
        return Pairing("test rows", [tested])
    mine, theirs = scoring_parts(first), scoring_parts(second)
    if not mine or len(mine) != len(theirs):
        return Pairing("nothing")
    parts = []
    for own, other in zip(mine, theirs, strict=True):
        fold = _taken(first.held_out.out_of_fold, own), _taken(second.held_out.out_of_fold, other)
        parts.append(_shared_rows(*fold, same_file))
        if not len(parts[-1][0]) == len(own) == len(other):
            return Pairing("nothing")
    nested = [scores for run in (first, second) if (scores := nested_scores(run, first, metrics))]
    # Equal inner folds show that the rows and their groups are the same, so equal rules give equal outer folds.
    rules = [(run.config.seed, run.config.split, run.config.cv) for run in (first, second)]
    if len(nested) == 2 and same_file and rules[0] == rules[1]:
        return Pairing("outer folds", nested=nested)
    return Pairing("folds" if len(parts) > 1 else "validation rows", parts)


def valid_to_train_ratio(run: StoredRun, pairing: Pairing) -> float:
    """Of the mean fold. A sliding window trains on fewer rows than the fold leaves."""
    parts, time, window = scoring_parts(run), run.held_out.out_of_fold.predictions.time, run.config.cv.window
    rows = len(run.held_out.development_rows)
    valid = rows / pairing.count if pairing.nested else float(np.mean([len(part) for part in parts]))
    train = rows - valid
    if isinstance(window, int):
        train = min(train, window)
    elif window is not None and time is not None:
        start = time[parts[-1]].min()
        train = float(np.count_nonzero((time >= start - window.seconds) & (time < start)))
    return valid / max(train, 1)


def _test_rows(run: StoredRun) -> ScoredRows:
    """Without those of a class that training lacked: every model gets them wrong, so they tell none apart."""
    test, new_class = run.held_out.test, run.held_out.test_new_class
    return test if new_class is None else _taken(test, np.flatnonzero(new_class == ""))


def _taken(scored: ScoredRows, positions: Array) -> ScoredRows:
    return ScoredRows(scored.predictions.take(positions), scored.row_numbers[positions], scored.hashes[positions])


def _shared_rows(first: ScoredRows, second: ScoredRows, same_file: bool) -> tuple[Predictions, Predictions]:
    mine, theirs = first.predictions, as_task(second.predictions, first.predictions.task)
    own, other = _matches(first.row_numbers, second.row_numbers)
    # One file can hold several tables, as a workbook does, and then equal numbers are not equal rows.
    if not same_file or not np.array_equal(mine.actual[own], theirs.actual[other]):
        own, other = _matches(_numbered_copies(first.hashes), _numbered_copies(second.hashes))
    mine, theirs = mine.take(own), theirs.take(other)
    # Rows that either run knows to depend on each other are no independent evidence for the test.
    known = {name: getattr(theirs, name) for name in ("group", "time") if getattr(mine, name) is None}
    return replace(mine, **known), replace(theirs, weight=mine.weight)


def _matches(first: Array, second: Array) -> tuple[Array, Array]:
    """The positions of the keys that both hold, in the order of `first`."""
    _, own, other = np.intersect1d(first, second, return_indices=True)
    order = np.argsort(own)
    return own[order], other[order]


def _numbered_copies(hashes: Array) -> Array:
    """Distinct keys, so that the nth copy of a row pairs with the other run's nth copy."""
    return hashes + earlier_copies(hashes).astype(np.uint64)
