"""Runs a compiled expression on typed columns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import DataError
from mlrun.data.table.duck import Refused, aliases, run
from mlrun.data.table.plan import Expression, Input, SqlType, describe_types
from mlrun.data.types.cells import Distinct, to_floats
from mlrun.data.types.column import Column, ColumnFormat
from mlrun.data.types.levels import level_positions

# A condition's values are spelled as pandas writes them.
FALSE_AND_TRUE = ("False", "True")
_MICROSECONDS = 1e6
SECONDS_PER_DAY = 86_400
_CAST_HINT = "TRY_CAST(x AS DOUBLE) and try_strptime(x, format) give a missing value where a value does not convert."


def evaluate(expression: Expression, columns: Mapping[str, Column], rows: int) -> Column:
    """The expression's value for each row. It must have passed `check_expressions`."""
    try:
        _, values = run(expression.sql, input_table(expression.inputs, columns, rows))
    except Refused as refusal:
        hint = f"{describe_types(expression.inputs)} {_CAST_HINT}".strip()
        raise DataError(refusal.problem, hint=hint, key=expression.key) from refusal
    return _as_column(expression, values)


def result_type(sql: str, table: pa.Table) -> str:
    """DuckDB's name for the type that a checked expression gives on this table. Raises `Refused`."""
    return run(sql, table)[0]


def input_table(inputs: Sequence[Input], columns: Mapping[str, Column], rows: int) -> pa.Table:
    """The columns that an expression reads, in their SQL types."""
    names = aliases([each.name for each in inputs])
    arrays = {names[each.name]: _input_array(each, columns[each.name]) for each in inputs}
    return pa.table(arrays or {"rows": pa.nulls(rows, pa.bool_())})


def as_arrow(column: Column, sql_type: SqlType) -> pa.Array:
    """A column's values in an SQL type, with null for missing and for infinity."""
    if sql_type in ("text", "boolean"):
        cells = column.cells
        values = pc.equal(cells.values, FALSE_AND_TRUE[1]) if sql_type == "boolean" else cells.values
        return values.take(pa.array(cells.codes, mask=cells.codes < 0))
    is_missing = ~np.isfinite(column.values)
    mask = is_missing if is_missing.any() else None
    if sql_type == "number":
        return pa.array(column.values, mask=mask)
    seconds = column.values if mask is None else np.where(mask, 0, column.values)
    if sql_type == "date":
        return pa.array(np.floor(seconds / SECONDS_PER_DAY).astype(np.int32), pa.date32(), mask=mask)
    return pa.array(np.round(seconds * _MICROSECONDS).astype(np.int64), pa.timestamp("us"), mask=mask)


def as_cells(column: Column) -> pa.Array:
    """A column's values as an output file gets them."""
    sql_types: dict[str, SqlType] = {"numeric": "number", "date": "timestamp"}
    return as_arrow(column, sql_types.get(column.type, "text"))


def _input_array(used: Input, column: Column) -> pa.Array:
    if used.levels:
        cells = _spelled_as(column.cells, used.levels)
        # DuckDB then examines each level once.
        return pa.DictionaryArray.from_arrays(cells.codes, cells.values, mask=cells.codes < 0)
    return as_arrow(column.without_sentinels(used.sentinels), used.type)


def _spelled_as(cells: Distinct, levels: tuple[str, ...]) -> Distinct:
    """The cells with the spelling of the level that each stands for. Others stay as they are."""
    positions = level_positions(cells.values, levels)
    is_missing = np.isnan(positions)
    cells = cells.without(is_missing)
    positions = positions[~is_missing].astype(np.int32)
    spellings = pa.array(levels, pa.string()).take(pa.array(positions, mask=positions == len(levels)))
    return cells.rename(pc.coalesce(spellings, cells.values))


def _as_column(expression: Expression, values: pa.ChunkedArray) -> Column:
    name = expression.name
    if expression.type in ("text", "boolean"):
        if expression.type == "text":
            cells = Distinct.from_chunks(values.chunks)
            cells = cells.without(pc.equal(cells.values, "").to_numpy(zero_copy_only=False))
        else:
            is_unused = np.array([pc.all(values).as_py() is not False, pc.any(values).as_py() is not True])
            cells = Distinct(pa.array(FALSE_AND_TRUE), values.cast(pa.int32()).fill_null(-1).to_numpy())
            cells = cells.without(is_unused)
        column_type = expression.format.type or "categorical"
        return Column(name, column_type, cells, ColumnFormat(column_type, expression.format.ordered_levels))
    if expression.type == "number":
        numbers = to_floats(values)
        return Column(name, "numeric", np.where(np.isfinite(numbers), numbers, np.nan), ColumnFormat("numeric"))
    seconds = to_floats(values.cast(pa.timestamp("us")).cast(pa.int64())) / _MICROSECONDS
    return Column(name, "date", seconds, ColumnFormat("date"))
