"""Joins, derives and filters typed rows, whole or batch by batch, and counts what happened to them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mlrun.core.errors import DataError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.core.wording import counted, listed
from mlrun.data.table.evaluation import FALSE_AND_TRUE, evaluate
from mlrun.data.table.joining import Lookup, describe_key
from mlrun.data.table.plan import Expression
from mlrun.data.table.typed import TypedFile
from mlrun.data.types.cells import is_among, look_up

UNMATCHED_ROWS = FindingKind(
    "unmatched-rows",
    "warning",
    "Some rows have no partner in a joined table. They are kept, with missing values in its columns.",
    "Check that the joined table is complete, and writes the keys as the data does.",
)
FILTERED_ROWS = FindingKind(
    "filtered-rows",
    "info",
    "data.where left out some rows. Scores speak only for rows like those that it keeps.",
    "`predict` answers every row, also those that the filter would leave out.",
)
UNDECIDED_FILTER = FindingKind(
    "undecided-filter",
    "warning",
    "data.where was neither true nor false for some rows, because a value is missing. They were left out.",
    "Add OR x IS NULL to keep them, or AND x IS NOT NULL to leave them out without this warning.",
)


class TableStage:
    """Carries out the steps on the rows of one source."""

    def __init__(self) -> None:
        self._filter_findings: list[Finding] = []
        # By the config key of each join.
        self._rows: Counter[str] = Counter()
        self._unmatched: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    @property
    def findings(self) -> list[Finding]:
        """What happened to all the rows so far."""
        unmatched = [
            UNMATCHED_ROWS(f"{self._unmatched[key]:,} of {counted(self._rows[key], 'row')} found no partner {example}.")
            for key, example in self._examples.items()
        ]
        return unmatched + self._filter_findings

    def join(self, file: TypedFile, lookup: Lookup) -> Array:
        """Add the joined columns to the file. Returns each row's partner, or -1."""
        rows = lookup.match(file.columns)
        file.columns |= lookup.columns(rows)
        key = lookup.join.key
        is_unmatched = rows < 0
        self._rows[key] += file.size
        self._unmatched[key] += int(is_unmatched.sum())
        if key not in self._examples and is_unmatched.any():
            example = describe_key([file.columns[name] for name in lookup.join.keys], int(is_unmatched.argmax()))
            self._examples[key] = f"in {lookup.file.label}, such as {example} in {listed(lookup.join.keys)}"
        return rows

    def derive(self, file: TypedFile, expression: Expression) -> None:
        """Add a derived column to the file, or replace the column of that name."""
        file.columns[expression.name] = evaluate(expression, file.columns, file.size)

    def filter(self, file: TypedFile, where: Expression) -> TypedFile:
        """The rows for which the condition is true."""
        outcomes = evaluate(where, file.columns, file.size)
        kept = np.flatnonzero(look_up(is_among(outcomes.cells.values, FALSE_AND_TRUE[1:]), outcomes.cells.codes, False))
        is_undecided = outcomes.is_missing
        if not len(kept):
            held = [f"'{each.name}' holds {listed(each.levels, 5)}." for each in where.inputs if each.levels]
            raise DataError(f"No row of {file.label} meets it.", hint=" ".join(held), key=where.key)
        message = f"{file.label}: data.where keeps {len(kept):,} of {counted(file.size, 'row')}."
        self._filter_findings.append(FILTERED_ROWS(message))
        if is_undecided.any():
            rows = counted(int(is_undecided.sum()), "row")
            first = file.locate(int(is_undecided.argmax()))
            message = f"data.where left out {rows} for which a missing value leaves it undecided, first at {first}."
            self._filter_findings.append(UNDECIDED_FILTER(message))
        locate = file.locate
        filtered = replace(file, size=len(kept), locate=lambda row: locate(int(kept[row])), kept=kept)
        return replace(filtered, columns=filtered.of_kept_columns(file.columns))
