"""Chooses the columns that become features, and lays them out as `Rows.values`."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlrun.core.errors import DataError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.wording import listed
from mlrun.data.dataset.checks.counters import check_counters
from mlrun.data.dataset.identifiers import has_id_name, is_identifier
from mlrun.data.dataset.roles import Roles
from mlrun.data.types.column import Column
from mlrun.data.types.distinct import Distinct, NearlyUnique

IDENTIFIER_COLUMN = FindingKind(
    "identifier-column",
    "info",
    "A column that names or numbers the rows was left out: a model could only memorise it.",
    "To use it anyway, list it in data.features or give it a type under data.types.",
)
CONSTANT_COLUMN = FindingKind(
    "constant-column",
    "info",
    "A column that is empty, or the same in every row, was left out.",
    "Nothing needs doing, unless you expected it to vary.",
)
INFINITE_VALUES = FindingKind(
    "infinite-values",
    "info",
    "Infinite values in a feature were read as missing.",
    "They often come from a division by zero. Replace them if they have a meaning.",
)

_BLOCK_CELLS = 100_000


def is_constant(column: Column) -> bool:
    """Empty or the same throughout. One value with gaps is not constant: the gaps can mean something."""
    if isinstance(column.contents, NearlyUnique):
        return False
    if isinstance(column.contents, Distinct):
        return column.distinct == 0 or (column.distinct == 1 and not column.missing)
    numbers = column.contents
    if not np.isfinite(numbers[0]):
        return not np.isfinite(numbers).any()
    return bool(numbers[0] == numbers[-1] and (numbers == numbers[0]).all())


def choose_inputs(columns: Mapping[str, Column], roles: Roles) -> tuple[list[str], list[Finding]]:
    """The candidates that can tell a model something."""
    constant = [name for name in roles.candidates if is_constant(columns[name])]
    varying = [name for name in roles.candidates if name not in constant]
    identifiers = [name for name in varying if name not in roles.insisted and is_identifier(columns[name])]
    if identifiers == varying:
        # A lone 1, 2, 3... is the x of a curve.
        identifiers = [name for name in identifiers if columns[name].type != "numeric" or has_id_name(name)]
    inputs = [name for name in varying if name not in identifiers]
    findings = [
        kind(f"Left out {listed(names, 20)}: {reason}.")
        for kind, names, reason in (
            (
                IDENTIFIER_COLUMN,
                identifiers,
                "different in nearly every row, like an identifier (data.types keeps one)",
            ),
            (CONSTANT_COLUMN, constant, "empty or constant"),
        )
        if names
    ]
    if not inputs:
        raise DataError(
            " ".join(["No column is left to learn from.", *(finding.message for finding in findings)]),
            hint="Check data.features and data.drop. If the file was read as one column, set data.delimiter.",
            key="data.features",
        )
    return inputs, findings + check_counters(columns, roles, inputs)


def as_feature(column: Column) -> Feature:
    if column.type == "categorical":
        return Feature(column.name, "categorical", column.levels, ordered=bool(column.form.ordered_levels))
    return Feature(column.name, "date" if column.type == "date" else "numeric")


def lay_out(
    parts: Sequence[tuple[Mapping[str, Column], Array]], features: tuple[Feature, ...], text_columns: Sequence[str]
) -> tuple[Rows, list[Finding]]:
    """The rows at some positions of each table, one table after the other."""
    values = np.empty((sum(len(positions) for _, positions in parts), len(features)))
    has_infinity = np.zeros(len(features), bool)
    start, step = 0, max(_BLOCK_CELLS // max(len(features), 1), 256)
    for columns, positions in parts:
        arrays = [
            columns[feature.name].codes_in(feature.levels)
            if feature.type == "categorical"
            else columns[feature.name].values
            for feature in features
        ]
        # In blocks that fit the cache: filling whole columns of a row-major matrix is several times slower.
        for first in range(0, len(positions) if features else 0, step):
            picked = positions[first : first + step]
            is_run = picked[-1] - picked[0] + 1 == len(picked)
            rows = slice(picked[0], picked[-1] + 1) if is_run else picked
            block = np.array([array[rows] for array in arrays])
            if (infinite := np.isinf(block)).any():
                has_infinity |= infinite.any(axis=1)
                block[infinite] = np.nan
            values[start + first : start + first + len(picked)] = block.T
        start += len(positions)
    text = {
        name: np.concatenate([columns[name].strings[positions] for columns, positions in parts])
        for name in text_columns
    }
    names = [feature.name for feature, flagged in zip(features, has_infinity, strict=True) if flagged]
    findings = [INFINITE_VALUES(f"Infinite values in {listed(names)} were read as missing.")] if names else []
    return Rows(values, features, text), findings
