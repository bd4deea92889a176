"""`held_out.npz`: the winner's exact test and out-of-fold predictions, from which any metric needs no model."""

import zipfile
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from mlrun.core.errors import StoredRunError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.slice_column import SliceColumn
from mlrun.core.task import Task
from mlrun.core.wording import bounded
from mlrun.predictor.conformal import ErrorQuantiles, ErrorSizes, RangeScores

_PREDICTION_FIELDS = (
    "actual",
    "output",
    "weight",
    "group",
    "time",
    "threshold",
    "feature_count",
    "error_scales",
    "adjusted_r2",
)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Predictions, with what identifies the rows that they are for."""

    predictions: Predictions
    # Counted from 0 within the row's own file.
    row_numbers: Array
    # The hash of each row's features and target.
    hashes: Array


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A run's predictions for rows that their model had not seen, and a record of the rows that it had."""

    test: ScoredRows
    out_of_fold: ScoredRows
    # The repeat and the fold of each out-of-fold prediction.
    repeats: Array
    folds: Array
    # The rows that the test predictions' model learned from, by number and by hash.
    development_rows: Array
    development_hashes: Array
    # Regression runs of version 0.2.0: `ErrorSizes.ascending`. Otherwise empty.
    error_sizes: Array
    # With `split.group`: the distinct `hash_groups` of the development rows and of the test rows.
    development_groups: Array | None = None
    test_groups: Array | None = None
    # Later regression runs. With the predictions' `error_scales`, these give their intervals.
    error_quantiles: ErrorQuantiles | None = None
    # Binary runs: the label of each test row whose class training lacked, and "" for the others. In `test` those
    # rows have the first class.
    test_new_class: Array | None = None
    # The columns that the gates slice by: of the test rows or, without any, of the out-of-fold rows.
    slice_columns: dict[str, SliceColumn] = field(default_factory=dict)

    @property
    def errors(self) -> ErrorQuantiles | ErrorSizes | None:
        """What the run's prediction intervals come from."""
        return ErrorSizes(self.error_sizes) if len(self.error_sizes) else self.error_quantiles

    @cached_property
    def out_of_fold_once(self) -> Predictions:
        """The out-of-fold predictions with each row once, which show what a few scored rows may lack."""
        _, first_positions = np.unique(self.out_of_fold.row_numbers, return_index=True)
        return self.out_of_fold.predictions.take(first_positions)

    def save(self, file: IO[bytes]) -> None:
        """Write the arrays as an .npz file, which `load_held_out` reads."""
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        arrays |= _scored_arrays("test", self.test)
        arrays |= _scored_arrays("out_of_fold", self.out_of_fold)
        if self.error_quantiles is not None:
            arrays |= _quantile_arrays(self.error_quantiles)
        arrays |= _column_arrays(self.slice_columns)
        np.savez(file, **arrays)


def _scored_arrays(prefix: str, scored: ScoredRows) -> dict[str, Any]:
    values = {name: getattr(scored.predictions, name) for name in _PREDICTION_FIELDS}
    values |= {"row_numbers": scored.row_numbers, "hashes": scored.hashes}
    return {f"{prefix}.{name}": value for name, value in values.items() if value is not None}


def _pop_scored(arrays: dict[str, Any], prefix: str, task: Task) -> ScoredRows:
    present = [name for name in _PREDICTION_FIELDS if f"{prefix}.{name}" in arrays]
    predictions = Predictions(task, **{name: arrays.pop(f"{prefix}.{name}") for name in present})
    return ScoredRows(predictions, arrays.pop(f"{prefix}.row_numbers"), arrays.pop(f"{prefix}.hashes"))


def _quantile_arrays(quantiles: ErrorQuantiles) -> dict[str, Any]:
    arrays: dict[str, Any] = {"quantiles.edges": quantiles.edges}
    if quantiles.floor is not None:
        arrays["quantiles.floor"] = quantiles.floor
    for index, scores in enumerate(quantiles.ranges):
        arrays |= {f"quantiles.{index}.{name}": value for name, value in vars(scores).items()}
    return arrays


def _pop_quantiles(arrays: dict[str, Any]) -> ErrorQuantiles | None:
    edges = arrays.pop("quantiles.edges", None)
    if edges is None:
        return None
    ranges = tuple(
        RangeScores(*(arrays.pop(f"quantiles.{index}.{each.name}") for each in fields(RangeScores)))
        for index in range(len(edges) + 1)
    )
    return ErrorQuantiles(edges, ranges, arrays.pop("quantiles.floor", None))


def _column_arrays(columns: dict[str, SliceColumn]) -> dict[str, Any]:
    """The arrays are numbered, since a column's name need not suit a file in an archive."""
    arrays: dict[str, Any] = {"slices.names": np.array(list(columns), str)} if columns else {}
    for index, column in enumerate(columns.values()):
        used = column.without_unused_levels()
        levels = np.array([bounded(level) for level in used.levels], str)
        arrays |= {f"slices.{index}.{name}": value for name, value in (vars(used) | {"levels": levels}).items()}
    return arrays


def _pop_columns(arrays: dict[str, Any]) -> dict[str, SliceColumn]:
    return {
        str(name): SliceColumn(*(arrays.pop(f"slices.{index}.{each.name}") for each in fields(SliceColumn)))
        for index, name in enumerate(arrays.pop("slices.names", ()))
    }


def load_held_out(path: Path, task: Task) -> HeldOut:
    """Read what `HeldOut.save` wrote."""
    try:
        with np.load(path, allow_pickle=False) as file:
            # Single numbers were saved as arrays without dimensions.
            arrays = {name: array if array.ndim else array.item() for name, array in file.items()}
        test = _pop_scored(arrays, "test", task)
        out_of_fold = _pop_scored(arrays, "out_of_fold", task)
        quantiles = _pop_quantiles(arrays)
        columns = _pop_columns(arrays)
        return HeldOut(test, out_of_fold, error_quantiles=quantiles, slice_columns=columns, **arrays)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        hint = "Restore the file, or fit the run again."
        raise StoredRunError(f"The run's predictions are damaged: {error}", where=str(path), hint=hint) from error
