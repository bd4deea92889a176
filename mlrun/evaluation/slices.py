"""Scores by slice: each metric with its interval on the rows of each value of a column, and the gaps between them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.slice_column import FOLD, AskedColumns
from mlrun.core.wording import first_few, quoted
from mlrun.data.names import Names
from mlrun.evaluation.scored_rows import EvaluationRows
from mlrun.evaluation.slicing import Slicing, slice_folds, slice_rows
from mlrun.metrics.intervals import estimate
from mlrun.metrics.measures import Measure
from mlrun.metrics.new_classes import prepare_new_classes
from mlrun.metrics.weights import drop_zero_weight_rows, effective_sample_size, row_weights
from mlrun.results.run import Slice
from mlrun.results.slices import SliceGap
from mlrun.store.held_out import HeldOut

_FEWEST_ROWS = 30
# The fewest rows that a score may rest on, such as the positives for recall.
_FEWEST_TRIALS = 10

SMALL_SLICES = FindingKind(
    "small-slices",
    "info",
    "Some slices have too few rows, or too few of a class, for a score to mean much. No gate judges them.",
    "Score more rows, group rare values with data.derive, or exempt them from a gate with its min_rows.",
)
FOLDS_SLICED = FindingKind(
    "folds-sliced",
    "info",
    "Only the out-of-fold predictions have folds, so the slices by fold are of other rows than the overall scores.",
    "Read them for the spread between folds. After a search they are optimistic.",
)


def asked_columns(by: str | Sequence[str], config: Config) -> dict[str, list[str]]:
    """The columns of a verb's `by` argument or by default the gates', under the flag or key that names them."""
    written = [by] if isinstance(by, str) else list(by)
    return {"--by": written} if written else config.gate_columns


def score_slices(
    rows: EvaluationRows, held_out: HeldOut, by: AskedColumns, measures: Sequence[Measure], seed: int
) -> list[Slice]:
    """Score every slice of each column in `by`: those of `rows`, or `fold`, which slices the out-of-fold rows."""
    names = Names([*rows.columns, FOLD]).split(chain(*by.values()))
    if names and not measures:
        raise UsageError("Only scores can be sliced, and these metrics are tables.", hint="Add one such as recall.")
    # All columns are sliced before any is scored, so that one with too many values is refused at once.
    sliced = {name: _slice(rows, held_out, name) for name in names}
    return [each for name, parts in sliced.items() for each in _score_column(name, *parts, measures, seed)]


def _slice(rows: EvaluationRows, held_out: HeldOut, name: str) -> tuple[Slicing, Predictions, Array | None]:
    if name in rows.columns:
        return slice_rows(name, rows.columns[name]), rows.predictions, rows.new_class
    if not len(held_out.folds):
        raise UsageError("The run has no folds to slice by.", hint="Fit it with cross-validation, or name a column.")
    return slice_folds(held_out.repeats, held_out.folds), held_out.out_of_fold.predictions, None


def _score_column(
    column: str,
    slicing: Slicing,
    predictions: Predictions,
    new_class: Array | None,
    measures: Sequence[Measure],
    seed: int,
) -> Iterable[Slice]:
    group = predictions.group
    if group is not None and not any(np.ptp(group[positions]) for positions in slicing.values()):
        # The slices are the groups themselves, so each interval is for more rows of that one group.
        predictions = replace(predictions, group=None)
    for value, positions in slicing.items():
        taken = predictions.take(positions)
        metrics = {}
        small = []
        for measure in measures:
            scored = prepare_new_classes(measure, taken, None if new_class is None else new_class[positions])
            metrics[measure.name] = estimate(measure, scored, seed)
            if _is_small(measure, drop_zero_weight_rows(scored), metrics[measure.name].value is not None):
                small.append(measure.name)
        yield Slice(column=column, value=value, rows=len(positions), metrics=metrics, small=small)


def _is_small(measure: Measure, predictions: Predictions, has_score: bool) -> bool:
    """Whether there are few rows, or few of those that this metric rests on. Uneven weights count as fewer rows."""
    if not len(predictions) or round(effective_sample_size(row_weights(predictions))) < _FEWEST_ROWS:
        return True
    influence = measure.metric.influence
    if not has_score:
        return False
    if influence is not None:
        return round(influence(predictions, **measure.options).trials) < _FEWEST_TRIALS
    if not predictions.task.is_classification:
        return False
    # A metric that does not say what it rests on may rest on the rarest class.
    return bool(np.unique(predictions.actual, return_counts=True)[1].min() < _FEWEST_TRIALS)


def by_column(slices: Iterable[Slice]) -> dict[str, list[Slice]]:
    """The slices of each column."""
    grouped: dict[str, list[Slice]] = {}
    for each in slices:
        grouped.setdefault(each.column, []).append(each)
    return grouped


def slice_gaps(slices: Sequence[Slice], measures: Sequence[Measure]) -> list[SliceGap]:
    """Each metric's distance between the best and the worst slice of each column, where two slices have a score.

    Where a metric has no better direction, the highest score counts as the best.
    """
    gaps = []
    for column, of_column in by_column(slices).items():
        for measure in measures:
            scores = {each.value: score for each in of_column if (score := each.score(measure.name)) is not None}
            if len(scores) < 2:
                continue
            worst, *_, best = sorted(scores, key=scores.__getitem__, reverse=measure.higher_is_better is False)
            gap = abs(scores[best] - scores[worst])
            gaps.append(SliceGap(column=column, metric=measure.name, gap=gap, best=best, worst=worst))
    return gaps


def slice_findings(slices: Sequence[Slice], rows: EvaluationRows) -> list[Finding]:
    """Which slices are small, and whether some are of other rows than `rows`."""
    findings = []
    for column, of_column in by_column(slices).items():
        if small := [each.label for each in of_column if each.small]:
            noisy = dict.fromkeys(name for each in of_column for name in each.small)
            scores = "scores" if len(noisy) == len(of_column[0].metrics) else f"scores in {', '.join(noisy)}"
            message = f"Small slices of {quoted(column)}, whose {scores} are mostly noise: {first_few(small)}."
            findings.append(SMALL_SLICES(message, columns=[column]))
        if column not in rows.columns and not rows.is_out_of_fold:
            findings.append(FOLDS_SLICED(f"The slices by fold are of the out-of-fold rows, not {rows.description}."))
    return findings
