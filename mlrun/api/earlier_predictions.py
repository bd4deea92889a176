"""Tells a file that `predict` wrote from a user's own table, by its columns and its first row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlrun.data.dataset.reading import open_with_schema
from mlrun.data.dataset.schema import Schema
from mlrun.data.io.writing import read_outline


def holds_predictions(data: Any, keep: Sequence[str], schema: Schema, path: Path) -> bool:
    """Whether `path` has columns that `keep` could have copied from `data`, and then those of some model's predictions.

    The model may have been another, with other classes or another task.
    """
    names, last_cell = read_outline(path)
    if "prediction" not in names:
        return False
    position = names.index("prediction")
    copied = set(names[:position])
    details = list(names[position + 1 :])
    # A label is followed by its probabilities, so the last column always holds numbers.
    if not _are_prediction_details(details) or not _is_number(last_cell):
        return False
    kept = {*keep, *(name.strip() for listed in keep for name in listed.split(","))}
    if copied <= kept:
        return True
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


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
