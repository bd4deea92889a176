"""Tells a file that `predict` wrote from a user's own table, by its columns and its first row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlrun.core.task import Task
from mlrun.data.dataset.reading import open_with_schema
from mlrun.data.io.writing import read_outline
from mlrun.predictor.predictor import Predictor

# People round their numbers to fewer decimals than this, and a model seldom does.
_COMPUTED_DECIMALS = 6


def holds_predictions(data: Any, keep: Sequence[str], predictor: Predictor, path: Path) -> bool:
    """Whether `path` has columns that `keep` could have copied from `data`, and then those of some model's predictions.

    The model may have been another, with other classes or another task.
    """
    names, last_cell = read_outline(path)
    if "prediction" not in names:
        return False
    position = names.index("prediction")
    copied = set(names[:position])
    details = list(names[position + 1 :])
    if not _are_prediction_details(details):
        return False
    if not details and not _is_lone_prediction(last_cell, predictor.task):
        return False
    kept = {*keep, *(name.strip() for listed in keep for name in listed.split(","))}
    if copied <= kept:
        return True
    schema = predictor.schema
    with open_with_schema(data, schema, schema.inputs, [], labelled=False) as reader:
        kept.update(reader.keep_as_written(keep))
        no_longer_kept = copied - kept
        if not no_longer_kept <= set(reader.source.names):
            return False
    # What is left looks the same as a user's data with predictions added. The fewer the signs, the less may be lost.
    if details:
        return not no_longer_kept >= set(schema.inputs)
    return no_longer_kept.isdisjoint([*schema.inputs, schema.target])


def _are_prediction_details(names: list[str]) -> bool:
    """Whether these columns can follow `prediction`: none, an interval, or each class's probability."""
    are_probabilities = len(names) > 1 and all(name.startswith("probability_") for name in names)
    return are_probabilities or names in ([], ["low", "high"])


def _is_lone_prediction(cell: Any, task: Task) -> bool:
    """Whether a cell without probabilities after it is a model's, and not a user's label or placeholder."""
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    # A tree or a clustering may predict a round number. A classifier never writes one alone, so it keeps such a file.
    return not task.is_classification or number != round(number, _COMPUTED_DECIMALS)
