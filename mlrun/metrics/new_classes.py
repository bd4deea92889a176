"""Scores rows of a class that training lacked. The model gives such a class no probability, so they are all wrong."""

from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.user_code import is_user_name
from mlrun.metrics.measures import Measure

# Of two classes, these are about the positive class against everything else, as every ranking metric is.
_OF_THE_POSITIVE_CLASS = ("precision", "recall", "f1", "ece", "selection_rate")
# These exist only for two classes, or mean something else for more.
_OF_TWO_CLASSES = ("specificity", "npv", "cost")


def prepare_new_classes(measure: Measure, predictions: Predictions, new_class: Array | None) -> Predictions:
    """The predictions in the form in which `measure` counts the rows of new classes.

    `new_class` has the label of each such row and "" for the others. In `predictions` those rows have the first class.
    """
    if new_class is None:
        return predictions
    if predictions.task.kind != "binary":
        return append_new_classes(predictions, new_class)
    if measure.reads == "ranking" or measure.metric_name in _OF_THE_POSITIVE_CLASS:
        return predictions
    if measure.reads == "probability" or measure.metric_name in _OF_TWO_CLASSES or is_user_name(measure.metric_name):
        return _as_certain_mistakes(predictions, new_class != "")
    return append_new_classes(predictions, new_class)


def append_new_classes(predictions: Predictions, new_class: Array | None) -> Predictions:
    """Append the new classes to the known ones, at probability 0. Of two classes only the decisions are kept."""
    if new_class is None:
        return predictions
    is_new = new_class != ""
    labels, codes = np.unique(new_class[is_new], return_inverse=True)
    if not len(labels):
        return predictions
    actual = predictions.actual.copy()
    actual[is_new] = len(predictions.task.classes) + codes
    # With a third class the likeliest one is predicted, which would ignore the threshold.
    output = np.eye(2)[predictions.predicted] if predictions.task.kind == "binary" else predictions.output
    task = replace(predictions.task, classes=(*predictions.task.classes, *labels))
    padded = np.pad(output, ((0, 0), (0, len(labels))))
    return replace(predictions, task=task, actual=actual, output=padded)


def _as_certain_mistakes(predictions: Predictions, is_new: Array) -> Predictions:
    """Two classes still: each marked row is of the class that was not predicted, and that class has probability 0."""
    actual = np.where(is_new, 1 - predictions.predicted, predictions.actual)
    output = np.where(is_new[:, None], np.eye(2)[predictions.predicted], predictions.output)
    return replace(predictions, actual=actual, output=output)
