"""Tells a file that `predict` wrote from a user's own table, by its stamp or else by its content."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlrun.data.dataset.new_rows import split_kept
from mlrun.data.dataset.reading import open_with_schema
from mlrun.data.io.writing import read_outline
from mlrun.predictor.predictor import Predictor
from mlrun.predictor.reasons.explainer import without_reason_columns
from mlrun.store.stamps import has_stamp

# A model's numbers have 15 to 17 significant digits. People, and the spreadsheets that they edit in, write fewer.
_MOST_ROUNDED_DIGITS = 13


def holds_predictions(data: Any, keep: Sequence[str], predictor: Predictor, path: Path) -> bool:
    """Whether `predict` wrote `path`."""
    return has_stamp(path) or _looks_like_predictions(data, keep, predictor, path)


def _looks_like_predictions(data: Any, keep: Sequence[str], predictor: Predictor, path: Path) -> bool:
    """Whether `path` has columns that `keep` could have copied from `data`, and then those of some model's predictions.

    The model may have been another, with other classes or another task.
    """
    names, last_cell = read_outline(path)
    if "prediction" not in names:
        return False
    position = names.index("prediction")
    copied = set(names[:position])
    details = list(names[position + 1 :])
    if not (_are_prediction_details(without_reason_columns(details)) if details else _is_unrounded(last_cell)):
        return False
    kept = {predictor.schema.id, *keep, *(name.strip() for listed in keep for name in listed.split(","))}
    if copied <= kept:
        return True
    schema = predictor.schema
    with open_with_schema(data, schema, schema.inputs, [], labelled=False) as reader:
        copied_names, made_names = split_kept(keep, schema)
        kept.update(reader.keep_as_written(copied_names), made_names)
        no_longer_kept = copied - kept
        if not no_longer_kept <= set(reader.source.names):
            return False
    # What is left looks the same as a user's data with predictions added. The fewer the signs, the less may be lost.
    if details:
        return not no_longer_kept >= set(schema.raw_inputs)
    return no_longer_kept.isdisjoint([*schema.raw_inputs, schema.target])


def _are_prediction_details(names: list[str]) -> bool:
    """Whether these columns can follow `prediction`: none, an interval, or each class's probability."""
    are_probabilities = len(names) > 1 and all(name.startswith("probability_") for name in names)
    return are_probabilities or names in ([], ["low", "high"])


def _is_unrounded(cell: Any) -> bool:
    """Whether a cell is a number as a model computes it, and not a user's label, estimate or placeholder."""
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return math.isfinite(number) and number != float(f"{number:.{_MOST_ROUNDED_DIGITS}g}")
