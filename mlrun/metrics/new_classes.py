"""Scores rows of a class that training lacked. The model gives such a class no probability, so they are all wrong."""

from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.user_code import is_user_name
from mlrun.metrics.measures import Measure

# Of two classes, these are about the positive class against everything else, as every ranking metric is.
_OF_THE_POSITIVE_CLASS = ("precision", "recall", "f1", "ece")
# These exist only for two classes, or mean something else for more.
_OF_TWO_CLASSES = ("specificity", "cost")


def as_scored_by(measure: Measure, p: Predictions, new_class: Array | None) -> Predictions:
    """The predictions in the form in which `measure` counts the rows of new classes.

    `new_class` has the label of each such row and "" for the others. In `p` those rows have the first class.
    """
    if new_class is None:
        return p
    if p.task.kind != "binary":
        return with_new_classes(p, new_class)
    if measure.reads == "ranking" or measure.metric_name in _OF_THE_POSITIVE_CLASS:
        return p
    if measure.reads == "probability" or measure.metric_name in _OF_TWO_CLASSES or is_user_name(measure.metric_name):
        return _as_certain_mistakes(p, new_class != "")
    return with_new_classes(p, new_class)


def with_new_classes(p: Predictions, new_class: Array | None) -> Predictions:
    """With the new classes after the known ones, at probability 0. Of two classes only the decisions are kept."""
    if new_class is None:
        return p
    is_new = new_class != ""
    labels, codes = np.unique(new_class[is_new], return_inverse=True)
    if not len(labels):
        return p
    actual = p.actual.copy()
    actual[is_new] = len(p.task.classes) + codes
    # With a third class the likeliest one is predicted, which would ignore the threshold.
    output = np.eye(2)[p.predicted] if p.task.kind == "binary" else p.output
    task = replace(p.task, classes=(*p.task.classes, *labels))
    return replace(p, task=task, actual=actual, output=np.pad(output, ((0, 0), (0, len(labels)))))


def _as_certain_mistakes(p: Predictions, is_new: Array) -> Predictions:
    """Two classes still: each marked row is of the class that was not predicted, and that class has probability 0."""
    actual = np.where(is_new, 1 - p.predicted, p.actual)
    output = np.where(is_new[:, None], np.eye(2)[p.predicted], p.output)
    return replace(p, actual=actual, output=output)
