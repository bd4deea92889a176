"""Fits a parsed expression to the types of its columns, and settles the SQL that the model stores."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mlrun.core.errors import did_you_mean
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.wording import listed, quoted
from mlrun.data.table.duck import Node, Refused, aliases, children, literal, overwrite, quote, run, to_sql, walk
from mlrun.data.table.evaluation import input_table
from mlrun.data.table.parsing import ParsedExpression, is_equality
from mlrun.data.table.plan import Expression, Input, SqlType
from mlrun.data.table.safety import FUNCTIONS
from mlrun.data.types.cells import Distinct
from mlrun.data.types.column import Column, ColumnFormat
from mlrun.data.types.levels import level_positions
from mlrun.data.types.missing import as_number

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

_MOST_STORED_LEVELS = 1000
_SECONDS_PER_DAY = 86_400
_SWITCH_WORDS = {"true", "false", "yes", "no", "y", "n", "t", "f"}
# Outside their domain these are an error, and are to be missing.
_PARTIAL_FUNCTIONS = ("ln", "log", "log2", "log10", "sqrt", "asin", "acos")
_AS_TEXT = r"regexp_replace(CAST($1 AS VARCHAR), '\.0$', '')"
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
        label = f"data.derive.{name}" if name else "data.where"
        inputs = {used: self._input(columns[used]) for used in parsed.columns}
        fitter = _TypeFitter(inputs, columns)
        # From the leaves up, so that nothing that is put in is visited.
        for node in reversed(walk(parsed.tree)):
            fitter.fit(node)
        self.findings += [VALUE_NEVER_OCCURS(f"{label}: {message}") for message in reversed(fitter.absent_values)]
        for each in inputs.values():
            if each.sentinels:
                codes = ", ".join(f"{code:g}" for code in each.sentinels)
                self.findings.append(EXPRESSION_SENTINEL(f"{label} sees {codes} in '{each.name}' as missing."))

        sql_names = aliases(list(inputs))
        for node in walk(parsed.tree):
            if node["class"] == "COLUMN_REF":
                node["column_names"] = [sql_names[node["column_names"][0]]]
        expression = Expression(name, parsed.text, to_sql(parsed.tree), tuple(inputs.values()), "text", declared)
        expression = _with_result_type(expression, columns)
        self._seen[name] = Input(name, expression.type)
        return expression

    def _input(self, column: Column) -> Input:
        if column.name not in self._seen:
            sentinels = self._find_sentinels(column) if column.type == "numeric" else ()
            has_few_levels = column.type == "categorical" and column.distinct_count <= _MOST_STORED_LEVELS
            levels = column.levels if has_few_levels else ()
            self._seen[column.name] = Input(column.name, _sql_type(column), levels, sentinels)
        return self._seen[column.name]


def _sql_type(column: Column) -> SqlType:
    if isinstance(column.contents, Distinct):
        return "text"
    if column.type == "numeric":
        return "number"
    days = column.values / _SECONDS_PER_DAY
    return "timestamp" if (days > np.floor(days)).any() else "date"


def _with_result_type(expression: Expression, columns: Mapping[str, Column]) -> Expression:
    """Have the SQL give one of the few types that a column can hold, and the declared one if there is one."""
    no_rows = {name: columns[name].take(np.empty(0, np.intp)) for name in expression.input_names}
    sql = expression.sql
    try:
        type_id, _ = run(sql, input_table(expression.inputs, no_rows, 0))
    except Refused as refusal:
        refusal.hint = f"{expression.input_types} Cast a value, as in x::DOUBLE, or set data.types.".strip()
        raise
    if type_id in ("interval", "time"):
        sql = f"epoch({sql})"
    natural = "timestamp" if type_id.startswith("timestamp") else _TYPE_BY_ID.get(type_id, "number")
    wanted = _DECLARED.get(expression.format.type, natural) if expression.name else "boolean"
    if (natural, wanted) in (("boolean", "text"), ("date", "timestamp")):
        wanted = natural
    if (natural, wanted) == ("number", "text"):
        sql = _AS_TEXT.replace("$1", sql)
    elif wanted in _CASTS:
        sql = f"CAST({sql} AS {_CASTS[wanted]})"
    return replace(expression, sql=sql, type=wanted)


class _TypeFitter:
    """Rewrites nodes so that columns behave as people expect of them, though every number is a DOUBLE."""

    def __init__(self, inputs: dict[str, Input], columns: Mapping[str, Column]) -> None:
        self._inputs = inputs
        self._columns = columns
        self.absent_values: list[str] = []

    def fit(self, node: Node) -> None:
        operands = list(children(node))
        if is_equality(node):
            self._fit_equality(operands)
        elif node["class"] in ("COMPARISON", "BETWEEN"):
            self._fit_order(operands)
        elif node["class"] == "CAST":
            self._fit_cast(node)
        elif node["class"] == "FUNCTION":
            self._fit_function(node, operands)

    def _input(self, node: Node) -> Input | None:
        return self._inputs[node["column_names"][0]] if node["class"] == "COLUMN_REF" else None

    def _has_type(self, node: Node, sql_type: SqlType) -> bool:
        used = self._input(node)
        return used is not None and used.type == sql_type

    def _is_switch(self, node: Node) -> bool:
        """Whether this is a condition, or a column of words such as yes and no."""
        if used := self._input(node):
            words = {level.lower() for level in used.levels}
            return used.type == "boolean" or (bool(words) and words <= _SWITCH_WORDS)
        return bool(node["type"].startswith(("COMPARE_", "CONJUNCTION_", "OPERATOR_IS_", "OPERATOR_NOT")))

    def _fit_equality(self, operands: list[Node]) -> None:
        used = self._input(operands[0]) or self._input(operands[-1])
        if used is None:
            return
        constants = [operand for operand in operands if literal(operand) is not None]
        if used.type == "number":
            # An expression that asks for -999 by name is to find it.
            named = {as_number(literal(constant) or "") for constant in constants}
            self._inputs[used.name] = replace(used, sentinels=tuple(sorted(set(used.sentinels) - named)))
        if used.type != "text":
            return
        for constant in constants:
            text = literal(constant) or ""
            is_switch_value = constant["literal"]["kind"] == "BOOLEAN" or text in ("0", "1")
            if is_switch_value and self._is_switch({"class": "COLUMN_REF", "column_names": [used.name]}):
                overwrite(constant, "CAST($1 AS BOOLEAN)")
            else:
                overwrite(constant, quote(self._as_level(text, used)))

    def _as_level(self, text: str, used: Input) -> str:
        """The value as the column spells it, so that 7 finds 007 and 'active' finds 'Active'."""
        if not used.levels:
            return text
        position = level_positions(pa.array([text]), used.levels)[0]
        if position < len(used.levels):
            return used.levels[int(position)]
        hint = did_you_mean(text, used.levels) or f"It holds {listed(used.levels, 5)}."
        self.absent_values.append(f"no row has {quoted(text)} in '{used.name}'. {hint}")
        return text

    def _fit_order(self, operands: list[Node]) -> None:
        """Compare an ordered category by its declared order, and not by the alphabet."""
        used = self._input(operands[0]) or self._input(operands[-1])
        levels = self._columns[used.name].format.ordered_levels if used else ()
        if used is None or not levels:
            return
        ranks = " ".join(f"WHEN {quote(level)} THEN {rank}" for rank, level in enumerate(levels))
        for operand in operands:
            text = literal(operand)
            if text is not None:
                overwrite(operand, quote(self._as_level(text, replace(used, levels=levels))))
            elif operand["class"] != "COLUMN_REF":
                raise Refused(f"'{used.name}' is an ordered category.", "Compare it with a level or a column.")
            overwrite(operand, f"CASE $1 {ranks} END")

    def _fit_cast(self, node: Node) -> None:
        type_name = node["type_expr"]["type_name"].lower()
        if type_name in ("varchar", "text", "string"):
            self._fit_argument(node["child"], "t")
        elif self._is_switch(node["child"]):
            overwrite(node["child"], "CAST($1 AS BOOLEAN)")

    def _fit_function(self, node: Node, operands: list[Node]) -> None:
        name = node["function_name"].lower()
        kinds = FUNCTIONS[name]
        if name in ("+", "-") and any(self._has_type(operand, "date") for operand in operands):
            kinds = "i"
        for position, operand in enumerate(operands):
            self._fit_argument(operand, kinds[min(position, len(kinds) - 1)])
        if name in _PARTIAL_FUNCTIONS:
            overwrite(node, "TRY($1)")
        elif name in ("**", "^", "pow", "power"):
            # To DuckDB, the NaN of a negative number's root is above every number.
            overwrite(node, "nullif($1, 'NaN'::DOUBLE)")

    def _fit_argument(self, node: Node, kind: str) -> None:
        if kind == "t" and self._has_type(node, "number"):
            overwrite(node, _AS_TEXT)
        elif kind == "i" and self._has_type(node, "number"):
            overwrite(node, "CAST($1 AS INTEGER)")
        elif kind == "n" and self._is_switch(node):
            overwrite(node, "CAST(CAST($1 AS BOOLEAN) AS INTEGER)")
