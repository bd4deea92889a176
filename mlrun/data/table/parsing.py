"""Reads an expression as the config has it, and finds the columns that it names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mlrun.core.errors import ConfigError, did_you_mean, suggest
from mlrun.data.names import Names
from mlrun.data.table.duck import Node, Refused, children, column_refs, literal, overwrite, quote, walk
from mlrun.data.table.safety import NotAnExpression, checked_tree, refuse_clock

_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""


@dataclass(frozen=True)
class ParsedExpression:
    """An expression that is safe to run. Its tree spells the columns as the table does."""

    text: str
    tree: Node
    columns: list[str]


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Turn a refusal into the error of a config key."""
    try:
        yield
    except Refused as refusal:
        raise ConfigError(refusal.problem, hint=refusal.hint, key=key) from refusal


def parse_expression(text: str, columns: Sequence[str], note: str = "") -> ParsedExpression:
    """Parse and check an expression on a table with these columns. Raises `Refused`.

    `note` is added to the hint for an unknown column.
    """
    if not text.strip():
        raise Refused("It is empty.", "Write an expression, or leave the key out.")
    names = Names(columns)
    # YAML takes the quotes off a name that stands alone.
    sql = quote(text, '"') if text in columns else text.rstrip("; \n")
    try:
        tree = checked_tree(sql)
    except NotAnExpression:
        tree = checked_tree(_quote_spaced_names(sql, columns))
    for node in filter(is_equality, walk(tree)):
        _read_double_quotes_as_text(node, text, names)
    used = []
    for node in column_refs(tree):
        written = ".".join(node["column_names"])
        name = names.get(written)
        if name is None:
            refuse_clock(written)
            hint = f"{_hint_for_unknown(written, text, columns)} {note}".strip()
            raise Refused(f"There is no column '{written}'.", hint)
        node["column_names"] = [name]
        used.append(name)
    _check_common_mistakes(tree, names)
    return ParsedExpression(text, tree, list(dict.fromkeys(used)))


def is_equality(node: Node) -> bool:
    """Whether the node tests its first operand for being equal to the others, or not."""
    is_test = re.fullmatch(r"COMPARE_(NOT_?)?(EQUAL|IN|DISTINCT_FROM)", node["type"])
    return bool(is_test) or node.get("function_name") == "nullif"


def _quote_spaced_names(sql: str, columns: Sequence[str]) -> str:
    """Put double quotes around the names with spaces that stand bare."""
    spaced = sorted((name for name in columns if " " in name and name.lower() in sql.lower()), key=len, reverse=True)
    pattern = "|".join([_QUOTED, *(rf"(?<!\w){re.escape(name)}(?!\w)" for name in spaced)])
    return re.sub(pattern, lambda found: found[0] if found[0][0] in "'\"`" else quote(found[0], '"'), sql, flags=re.I)


def _read_double_quotes_as_text(test: Node, text: str, names: Names) -> None:
    """In `status = "Active"`, take what is no column for text. A value that never occurs is reported later."""
    for operand in list(children(test))[1:]:
        written = ".".join(operand.get("column_names", []))
        if written and quote(written, '"') in text and names.get(written) is None:
            overwrite(operand, quote(written))


def _hint_for_unknown(written: str, text: str, columns: Sequence[str]) -> str:
    for name in columns:
        if written in name and name in text and not name.isidentifier():
            return f'Write the column in double quotes: "{name}".'
    if nearest := did_you_mean(written, columns):
        return nearest
    return f"If it is text, write it in single quotes: {quote(written)}. {suggest(written, columns)}"


def _check_common_mistakes(tree: Node, names: Names) -> None:
    """Refuse what is valid SQL but never what was meant."""
    for node in walk(tree):
        operands = list(children(node))
        has_null = any(operand["class"] == "CONSTANT" and literal(operand) is None for operand in operands)
        if has_null and node["type"] in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"):
            raise Refused("A comparison with NULL is never true.", "Write x IS NULL, or x IS NOT NULL.")
        if node.get("function_name") == "||" and any(operand["class"] == "COMPARISON" for operand in operands):
            raise Refused("|| joins text.", "Write OR.")
        is_test = node["class"] in ("COMPARISON", "BETWEEN", "OPERATOR")
        if is_test and all(operand["class"] == "CONSTANT" for operand in operands):
            name = names.get(literal(operands[0]) or "")
            if name is not None:
                raise Refused(f"{quote(name)} in single quotes is text.", f'Write the column as "{name}".')
