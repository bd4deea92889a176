"""`held_out.npz`: the winner's exact test and out-of-fold predictions, from which any metric needs no model."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from mlrun.core.errors import StoredRunError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.task import Task

_PREDICTION_FIELDS = ("actual", "output", "weight", "group", "time", "threshold", "feature_count")


@dataclass(frozen=True, eq=False)
class ScoredRows:
    predictions: Predictions
    # Counted from 0 within the row's own file.
    row_numbers: Array
    # Of each row's features and target.
    hashes: Array


@dataclass(frozen=True, eq=False)
class HeldOut:
    test: ScoredRows
    out_of_fold: ScoredRows
    # For each out-of-fold prediction.
    repeats: Array
    folds: Array
    # The rows that the test predictions' model learned from, by number and by hash.
    development_rows: Array
    development_hashes: Array
    # Regression: `ErrorSizes.ascending`. Otherwise empty.
    error_sizes: Array
    # With `split.group`: the distinct `hash_groups` of the development rows and of the test rows.
    development_groups: Array | None = None
    test_groups: Array | None = None

    def save(self, file: IO[bytes]) -> None:
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        for part, scored in (("test", self.test), ("out_of_fold", self.out_of_fold)):
            own = {name: getattr(scored.predictions, name) for name in _PREDICTION_FIELDS}
            own |= {"row_numbers": scored.row_numbers, "hashes": scored.hashes}
            arrays |= {f"{part}.{name}": value for name, value in own.items() if value is not None}
        np.savez(file, **arrays)


def load_held_out(path: Path, task: Task) -> HeldOut:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: array if array.ndim else array.item() for name, array in file.items()}

        def scored(part: str) -> ScoredRows:
            own = {name: arrays.pop(f"{part}.{name}") for name in _PREDICTION_FIELDS if f"{part}.{name}" in arrays}
            return ScoredRows(Predictions(task, **own), arrays.pop(f"{part}.row_numbers"), arrays.pop(f"{part}.hashes"))

        return HeldOut(scored("test"), scored("out_of_fold"), **arrays)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        hint = "Restore the file, or fit the run again."
        raise StoredRunError(f"The run's predictions are damaged: {error}", where=str(path), hint=hint) from error
