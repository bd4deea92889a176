"""Fits a parsed expression to the types of its columns, and settles the SQL that the model stores."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.data.table.duck import Refused, aliases, column_refs, to_sql
from mlrun.data.table.evaluation import SECONDS_PER_DAY, input_table, result_type
from mlrun.data.table.parsing import ParsedExpression
from mlrun.data.table.plan import Expression, Input, SqlType, describe_types, expression_key
from mlrun.data.table.rewriting import AS_TEXT, Rewriter
from mlrun.data.types.cells import Distinct
from mlrun.data.types.column import Column, ColumnFormat
from mlrun.data.types.levels import MAX_TYPED_LEVELS, sorted_levels

VALUE_NEVER_OCCURS = FindingKind(
    "value-never-occurs",
    "warning",
    "An expression compares a column with a value that no row has.",
    "Check its spelling. `mlrun describe` lists the commonest values.",
)
EXPRESSION_SENTINEL = FindingKind(
    "expression-sentinel",
    "info",
    "An expression sees a number such as -999 as missing, as a model would.",
    "If it is a real value, set data.sentinels to keep, for that column or for all.",
)

_TYPE_BY_ID: dict[str, SqlType] = {"boolean": "boolean", "varchar": "text", "date": "date"}
_CASTS: dict[SqlType, str] = {"number": "DOUBLE", "boolean": "BOOLEAN", "timestamp": "TIMESTAMP", "text": "VARCHAR"}
_DECLARED: dict[str | None, SqlType] = {"numeric": "number", "date": "timestamp", "categorical": "text", "text": "text"}


class Compiler:
    """Compiles the expressions of one table, in order. `find_sentinels` gives a column's codes for missing."""

    def __init__(self, find_sentinels: Callable[[Column], tuple[float, ...]]) -> None:
        self._find_sentinels = find_sentinels
        self._seen: dict[str, Input] = {}
        self.findings: list[Finding] = []

    def compile(
        self, name: str, parsed: ParsedExpression, columns: Mapping[str, Column], declared: ColumnFormat
    ) -> Expression:
        """The derived column `name`, or without a name the filter. Raises `Refused`."""
        key = expression_key(name)
        sql_names = aliases(parsed.columns)
        for node in column_refs(parsed.tree):
            node["column_names"] = [sql_names[node["column_names"][0]]]
        inputs = {sql_names[used]: self._input(columns[used]) for used in parsed.columns}
        no_rows = {used: columns[used].take(np.empty(0, np.intp)) for used in parsed.columns}
        type_of = partial(result_type, table=input_table(list(inputs.values()), no_rows, 0))
        rewriter = Rewriter(inputs, columns, type_of)
        try:
            rewriter.rewrite(parsed.tree)
            sql = to_sql(parsed.tree)
            type_id = type_of(sql)
        except Refused as refusal:
            types = describe_types(inputs.values())
            refusal.hint = refusal.hint or f"{types} Cast a value, as in x::DOUBLE, or set data.types.".strip()
            raise
        self.findings += [VALUE_NEVER_OCCURS(f"{key}: {message}") for message in reversed(rewriter.absent_values)]
        for each in rewriter.inputs.values():
            if each.sentinels:
                codes = ", ".join(f"{code:g}" for code in each.sentinels)
                self.findings.append(EXPRESSION_SENTINEL(f"{key} sees {codes} in '{each.name}' as missing."))
        sql, sql_type = _cast_result(sql, type_id, _DECLARED.get(declared.type) if name else "boolean")
        expression = Expression(name, parsed.text, sql, tuple(rewriter.inputs.values()), sql_type, declared)
        self._seen[name] = Input(name, expression.type)
        return expression

    def _input(self, column: Column) -> Input:
        if column.name not in self._seen:
            sentinels = self._find_sentinels(column) if column.type == "numeric" else ()
            has_few_levels = column.type == "categorical" and column.distinct_count <= MAX_TYPED_LEVELS
            # Not `column.levels`, which shortens long values.
            levels = sorted_levels(column.cells.values.to_pylist()) if has_few_levels else ()
            levels = column.format.ordered_levels or levels
            self._seen[column.name] = Input(column.name, _sql_type(column), levels, sentinels)
        return self._seen[column.name]


def _sql_type(column: Column) -> SqlType:
    if isinstance(column.contents, Distinct):
        return "text"
    if column.type == "numeric":
        return "number"
    days = column.values / SECONDS_PER_DAY
    return "timestamp" if (days > np.floor(days)).any() else "date"


def _cast_result(sql: str, type_id: str, declared: SqlType | None) -> tuple[str, SqlType]:
    """Have the SQL give one of the few types that a column can hold, and the declared one if there is one."""
    if type_id in ("interval", "time"):
        sql = f"epoch({sql})"
    natural = "timestamp" if type_id.startswith("timestamp") else _TYPE_BY_ID.get(type_id, "number")
    wanted = declared or natural
    if (natural, wanted) in (("boolean", "text"), ("date", "timestamp")):
        wanted = natural
    if (natural, wanted) == ("number", "text"):
        sql = AS_TEXT.replace("$1", sql)
    elif wanted in _CASTS:
        sql = f"CAST({sql} AS {_CASTS[wanted]})"
    return sql, wanted
