"""The columns that say how rows count and how they are split: weights, groups, times, test rows and folds."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import ConfigError, DataError, suggest
from mlrun.core.rows import Array
from mlrun.data.types.cells import Distinct
from mlrun.data.types.column import Column
from mlrun.data.types.levels import level_positions, sorted_levels


def checked_weights(column: Column, positions: Array, locate: Callable[[int], str]) -> Array:
    weights = column.values[positions]
    is_bad = ~(np.isfinite(weights) & (weights >= 0))
    if is_bad.any():
        first = weights[is_bad.argmax()]
        raise DataError(
            f"The weight in column '{column.name}' is {'missing' if np.isnan(first) else f'{first:g}'}.",
            hint="Every row needs a finite weight of 0 or more.",
            where=locate(int(positions[is_bad.argmax()])),
        )
    if len(weights) and not weights.any():
        raise DataError(f"Every weight in '{column.name}' is 0.", hint="Name another column.", key="data.weight")
    return weights


def group_codes(parts: Sequence[tuple[Column, Array]]) -> Array:
    """Codes in order of appearance, shared between files. Rows without a group might belong together, so they do."""
    chunks = []
    for column, positions in parts:
        cells = column.cells
        keys = pc.replace_substring_regex(pc.utf8_lower(cells.values), r"^(-?\d+)\.0+$", r"\1")
        chunks.append(pa.concat_arrays([pa.array([""]), keys]).take(cells.codes[positions] + 1))
    return Distinct.from_chunks(chunks).codes.astype(np.intp)


def is_test_row(column: Column, test: str) -> Array:
    levels = sorted_levels(column.cells.values.to_pylist())
    position = level_positions(pa.array([test.strip()]), levels)[0]
    if not position < len(levels):
        problem = f"No row has '{test}' in column '{column.name}'."
        raise ConfigError(problem, hint=suggest(test, levels), key="split.column.test")
    return column.codes_in(levels) == position


def fold_numbers(column: Column, needed: Array, locate: Callable[[int], str]) -> Array:
    """From 0, in the order of the column's values, for the rows at the positions `needed`; -1 for the others."""
    values = column.values[needed]
    if np.isnan(values).any():
        raise DataError(
            f"This row has no fold in column '{column.name}'.",
            hint="Give every row outside the test set a fold, or remove cv.fold_column.",
            where=locate(int(needed[np.isnan(values).argmax()])),
        )
    folds = np.full(len(column), -1)
    folds[needed] = np.unique(values, return_inverse=True)[1]
    return folds
