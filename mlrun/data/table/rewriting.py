"""Rewrites an expression so that columns behave as people expect of them, though every number is a DOUBLE."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa

from mlrun.core.errors import did_you_mean
from mlrun.core.wording import listed, quoted
from mlrun.data.table.duck import Node, Refused, children, literal, overwrite, quote, to_sql, walk
from mlrun.data.table.parsing import is_equality
from mlrun.data.table.plan import Input
from mlrun.data.table.safety import FUNCTIONS
from mlrun.data.types.column import Column
from mlrun.data.types.levels import MAX_TYPED_LEVELS, level_positions
from mlrun.data.types.missing import as_number

# A number as text, with 7.0 as 7.
AS_TEXT = r"regexp_replace(CAST($1 AS VARCHAR), '\.0$', '')"
_AS_BOOLEAN = "CAST($1 AS BOOLEAN)"
_SWITCH_WORDS = {"true", "false", "yes", "no", "y", "n", "t", "f"}
# What is put around a function's call.
_WRAPPERS = {
    # Outside their domain these are an error, and are to be missing.
    **dict.fromkeys(("ln", "log", "log2", "log10", "sqrt", "asin", "acos"), "TRY($1)"),
    # To DuckDB, the NaN of a negative number's root is above every number.
    **dict.fromkeys(("**", "^", "pow", "power"), "nullif(TRY($1), 'NaN'::DOUBLE)"),
    # On a DOUBLE, DuckDB's // is plain division.
    "//": "floor($1)",
}
_DUCKDB_TYPES = {"number": "double", "text": "varchar"}


class Rewriter:
    """Rewrites one expression. `inputs` go by their names in SQL, and `type_of` gives DuckDB's type of some SQL."""

    def __init__(
        self, inputs: Mapping[str, Input], columns: Mapping[str, Column], type_of: Callable[[str], str]
    ) -> None:
        # Rewriting takes from them the sentinels that the expression names.
        self.inputs = dict(inputs)
        self.absent_values: list[str] = []
        self._columns = columns
        self._type_of_sql = type_of

    def rewrite(self, tree: Node) -> None:
        """Change the tree in place. Raises `Refused`."""
        # From the leaves up, so that nothing that is put in is visited.
        for node in reversed(walk(tree)):
            operands = list(children(node))
            if is_equality(node):
                self._rewrite_equality(operands)
            elif node["class"] in ("COMPARISON", "BETWEEN"):
                self._rewrite_order(operands)
            elif node["class"] == "CAST":
                self._rewrite_cast(node)
            elif node["class"] == "FUNCTION":
                self._rewrite_function(node, operands)

    def _input(self, node: Node) -> Input | None:
        return self.inputs[node["column_names"][0]] if node["class"] == "COLUMN_REF" else None

    def _type_of(self, node: Node) -> str:
        """DuckDB's type of a node. Constants have none, since DuckDB adapts them itself."""
        if used := self._input(node):
            return _DUCKDB_TYPES.get(used.type, used.type)
        return "" if node["class"] == "CONSTANT" else self._type_of_sql(to_sql(node))

    def _is_switch(self, node: Node) -> bool:
        """Whether this is a condition, or a column of words such as yes and no."""
        if used := self._input(node):
            words = {level.lower() for level in used.levels}
            return used.type == "boolean" or (bool(words) and words <= _SWITCH_WORDS)
        return bool(node["type"].startswith(("COMPARE_", "CONJUNCTION_", "OPERATOR_IS_", "OPERATOR_NOT")))

    def _rewrite_equality(self, operands: list[Node]) -> None:
        column = operands[0] if self._input(operands[0]) else operands[-1]
        used = self._input(column)
        constants = [operand for operand in operands if literal(operand) is not None]
        if used and used.type == "number":
            # An expression that asks for -999 by name is to find it.
            named = {as_number(literal(constant) or "") for constant in constants}
            self.inputs[column["column_names"][0]] = replace(used, sentinels=tuple(sorted(set(used.sentinels) - named)))
        elif used and used.type == "text":
            labels = []
            for constant in constants:
                is_switch_value = constant["literal"]["kind"] == "BOOLEAN" or literal(constant) in ("0", "1")
                if is_switch_value and self._is_switch(column):
                    overwrite(constant, _AS_BOOLEAN)
                else:
                    labels.append(constant)
            self._spell_as_levels(labels, used)

    def _spell_as_levels(self, constants: list[Node], used: Input) -> None:
        """Write constants as the column spells them, so that 7 finds 007 and 'active' finds 'Active'."""
        if not constants:
            return
        column = self._columns[used.name]
        levels = used.levels or column.format.ordered_levels or column.cells.values.to_pylist()
        texts = [literal(constant) or "" for constant in constants]
        for constant, text, position in zip(constants, texts, level_positions(pa.array(texts), levels), strict=True):
            is_level = position < len(levels)
            overwrite(constant, quote(levels[int(position)] if is_level else text))
            if not is_level:
                hint = did_you_mean(text, levels[:MAX_TYPED_LEVELS]) or f"It holds {listed(levels, 5)}."
                self.absent_values.append(f"no row has {quoted(text)} in '{used.name}'. {hint}")

    def _rewrite_order(self, operands: list[Node]) -> None:
        """Compare an ordered category by its declared order, and not by the alphabet."""
        used = self._input(operands[0]) or self._input(operands[-1])
        levels = self._columns[used.name].format.ordered_levels if used else ()
        if used is None or not levels:
            return
        if any(literal(operand) is None and not self._input(operand) for operand in operands):
            raise Refused(f"'{used.name}' is an ordered category.", "Compare it with a level or a column.")
        self._spell_as_levels([operand for operand in operands if literal(operand) is not None], used)
        ranks = " ".join(f"WHEN {quote(level)} THEN {rank}" for rank, level in enumerate(levels))
        for operand in operands:
            overwrite(operand, f"CASE $1 {ranks} END")

    def _rewrite_cast(self, node: Node) -> None:
        if node["type_expr"]["type_name"].lower() in ("varchar", "text", "string"):
            self._rewrite_argument(node["child"], "t")
        elif self._is_switch(node["child"]):
            overwrite(node["child"], _AS_BOOLEAN)

    def _rewrite_function(self, node: Node, operands: list[Node]) -> None:
        name = node["function_name"].lower()
        kinds = FUNCTIONS[name]
        if name in ("+", "-") and any(self._type_of(operand) == "date" for operand in operands):
            kinds = "i"
        for position, operand in enumerate(operands):
            self._rewrite_argument(operand, kinds[min(position, len(kinds) - 1)])
        if name in _WRAPPERS:
            overwrite(node, _WRAPPERS[name])

    def _rewrite_argument(self, node: Node, kind: str) -> None:
        """Make an argument the `kind` that its function takes, which is a letter of `FUNCTIONS`."""
        if kind == "t" and self._type_of(node) == "double":
            overwrite(node, AS_TEXT)
        elif kind == "i" and self._type_of(node) in ("double", "bigint"):
            overwrite(node, "CAST($1 AS INTEGER)")
        elif kind == "n" and self._is_switch(node):
            overwrite(node, f"CAST({_AS_BOOLEAN} AS INTEGER)")
