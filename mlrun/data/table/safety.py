"""Refuses SQL that is not one small expression on one row. What is not on an allow-list is refused."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from mlrun.core.errors import StoredRunError, did_you_mean
from mlrun.data.table.duck import Node, Refused, aliases, ask, children, column_refs, literal, parse_query, walk
from mlrun.data.table.plan import Expression

# The functions, by what their arguments are: t is text, i a whole number, n a number, and a dot anything.
# The last letter stands for any further arguments.
_BY_ARGUMENTS = {
    "n": "+ - * / // % ** ^ abs sign ceil ceiling floor mod pow power exp sqrt cbrt ln log log2 log10 pi "
    "sin cos tan asin acos atan atan2 tanh degrees radians",
    "ni": "round trunc",
    "t": "|| ~~ !~~ ~~* !~~* like_escape ilike_escape lower upper trim ltrim rtrim length len strip_accents reverse "
    "concat concat_ws contains starts_with ends_with position strpos instr replace regexp_matches regexp_full_match "
    "regexp_replace levenshtein jaro_winkler_similarity strptime try_strptime",
    "ti": "left right substr substring",
    "tit": "lpad rpad",
    "tti": "split_part regexp_extract",
    "i": "make_date to_years to_months to_weeks to_days to_hours to_minutes",
    ".": "if nullif greatest least year quarter month week day hour minute second dayofweek isodow dayofyear dayname "
    "monthname last_day date_part datepart date_diff datediff date_sub date_add date_trunc age epoch strftime "
    "to_timestamp to_seconds timezone",
}
FUNCTIONS = {name: arguments for arguments, names in _BY_ARGUMENTS.items() for name in names.split()}

_CLASSES = {"COLUMN_REF", "CONSTANT", "COMPARISON", "CONJUNCTION", "BETWEEN", "CASE", "CAST", "TYPE", "FUNCTION"}
_OPERATORS = re.compile(r"COMPARE_(NOT_)?IN|OPERATOR_(NOT|IS_NULL|IS_NOT_NULL|COALESCE|TRY)")
_TYPES = re.compile(
    r"(tiny|small|big)?int(eger)?|double|float|real|decimal|numeric|varchar|text|string|bool(ean)?"
    r"|date|datetime|time|timestamp|interval"
)
_CLOCKS = re.compile(r"now|today|ago|(get_)?(current_|local|transaction_)(local)?(date|time|timestamp)")
_RANDOM = re.compile(r"random|rand|setseed|(gen_random_)?uuid(v\d)?")
_ONE_ROW = "An expression sees one row, since what it learned from others would leak across folds."
_REPEATABLE = "A row must give the same value in training and whenever it is predicted."
_HINTS = {
    "&": "Write AND.",
    "&&": "Write AND.",
    "|": "Write OR.",
    "~": "Write NOT.",
    "list_value": "Put a list in round brackets: x IN ('a', 'b').",
}

_MAX_CHARACTERS = 50_000
_MAX_DEPTH = 150
_MAX_NODES = 100_000
# Text may grow to the second length from columns of the first.
_NOMINAL_LENGTH = 20
_MAX_LENGTH = 5000
# How many characters one of a date format may give.
_DATE_FORMAT_GROWTH = 15
# DuckDB writes out the first operand of these several times, so nesting them takes exponential time.
_COPIES = {"nullif": 2, "split_part": 2, "COMPARE_BETWEEN": 2, "COMPARE_IN": 4, "COMPARE_NOT_IN": 4}


class NotAnExpression(Refused):
    """The text is not SQL, or is more than one expression."""


class _Size(NamedTuple):
    nodes: float
    length: float


def checked_tree(sql: str) -> Node:
    """The tree of an expression. Raises `Refused` unless it is safe to run."""
    if len(sql) > _MAX_CHARACTERS:
        raise Refused(f"It is longer than {_MAX_CHARACTERS:,} characters.", "Put long lists in a joined table.")
    _check_case_operands(sql)
    try:
        tree = _only_expression(parse_query(sql))
    except RecursionError:
        raise _too_large() from None
    for node in walk(tree):
        _check_node(node)
    _measure(tree, {}, 0)
    return tree


def check_expressions(expressions: Iterable[Expression]) -> None:
    """Check the stored SQL of a plan's steps, each with the text that the earlier ones can make."""
    lengths: dict[str, float] = {}
    for expression in expressions:
        tree = checked_tree(expression.sql)
        known = {alias: lengths.get(name, _NOMINAL_LENGTH) for name, alias in aliases(expression.input_names).items()}
        for node in column_refs(tree):
            # DuckDB takes a name that is no column, such as t.current_date, for a function.
            if len(node["column_names"]) > 1 or node["column_names"][0] not in known:
                raise Refused(f"'{node['column_names'][-1]}' is not one of its columns.")
        length = _measure(tree, known, 0).length
        lengths[expression.name] = length if expression.type == "text" else _NOMINAL_LENGTH


@contextmanager
def blaming_stored_model() -> Iterator[None]:
    """Turn a refusal into the error of a model that mlrun cannot have written."""
    try:
        yield
    except Refused as refusal:
        problem = f"The model holds an expression that cannot be run. {refusal.problem}"
        raise StoredRunError(problem, hint="Copy the run again, or fit it again.") from refusal


def refuse_clock(name: str) -> None:
    """Raise if this is a name for the present time."""
    if _CLOCKS.fullmatch(name.lower()):
        raise Refused(f"'{name}' reads the clock. {_REPEATABLE}", "Use a column of dates, or DATE '2026-01-31'.")


def _check_case_operands(sql: str) -> None:
    """The parser itself copies the x of `CASE x WHEN` for each branch, so this cannot wait for the tree."""
    import duckdb

    text = sql.encode()
    keywords = [text[at : at + 4].lower() for at, kind in duckdb.tokenize(sql) if kind == duckdb.token_type.keyword]
    if b"casecase" in b"".join(word for word in keywords if word in (b"case", b"when")):
        raise Refused("A CASE stands between another CASE and its WHEN.", "Derive the inner one as a column first.")


def _only_expression(query: Node) -> Node:
    if query["error"] and query["error_type"] == "parser":
        # The query's own FROM comes after the user's text.
        reason = query["error_message"].partition("\n")[0].replace('at or near "FROM"', "at its end")
        hint = "Text goes in single quotes, and a column's name with spaces or signs in double quotes."
        raise NotAnExpression(f"This is not an SQL expression: {reason}.", hint)
    statements = query.get("statements", [])
    selected = statements[0]["node"].get("select_list", []) if statements else []
    if len(selected) != 1 or selected[0]["alias"] or _frame(query) != _frame(parse_query("1")):
        raise NotAnExpression("It should be one expression.", "Leave out SELECT, AS, FROM and any second statement.")
    return selected[0]


def _frame(part: Any) -> Any:
    """A query without what it selects, and without positions in its text."""
    if isinstance(part, list):
        return [_frame(item) for item in part]
    if not isinstance(part, dict):
        return part
    ignored = ("select_list", "query_location", "named_param_map")
    return {key: _frame(value) for key, value in part.items() if not key.startswith(ignored)}


def _check_node(node: Node) -> None:
    kind = node["class"]
    if kind in ("WINDOW", "SUBQUERY"):
        raise Refused(f"It holds a {kind.lower()}. {_ONE_ROW}", "data.join adds the columns of another table.")
    if kind == "STAR":
        raise Refused("It holds * or COLUMNS, whose meaning would change with the file.", "Name each column.")
    if kind not in _CLASSES and not _OPERATORS.fullmatch(node["type"]):
        raise Refused(f"An expression cannot use {node['type'].lower().replace('_', ' ')}.")
    if kind == "TYPE" and not _TYPES.fullmatch(node["type_name"].lower()):
        raise Refused(
            f"There is no type {node['type_name']}.", "Use DOUBLE, INTEGER, TEXT, BOOLEAN, DATE or TIMESTAMP."
        )
    if kind == "FUNCTION":
        _check_function(node)


def _check_function(node: Node) -> None:
    name = node["function_name"].lower()
    if name not in FUNCTIONS:
        refuse_clock(name)
        if _RANDOM.fullmatch(name):
            raise Refused(f"'{name}' gives random values. {_REPEATABLE}", "data.sample and split draw rows at random.")
        if ask("SELECT 1 FROM duckdb_functions() WHERE function_name = ? AND function_type = 'aggregate'", name):
            hint = "greatest(a, b) and least(a, b) compare within a row. Steps under preprocessing learn from rows."
            raise Refused(f"'{name}' is an aggregate. {_ONE_ROW}", hint)
        hint = _HINTS.get(name) or did_you_mean(name, FUNCTIONS) or "docs/table.md lists them."
        raise Refused(f"'{name}' is not among the functions of one row that an expression may use.", hint)
    if len(node["qualified_name"]["path"]) > 1 or any(argument.get("name") for argument in node["arguments"]):
        raise Refused(f"'{name}' is called on a name, or with named arguments.", f"Write {name}(x, ...).")
    if name == "age" and len(node["arguments"]) < 2:
        raise Refused(f"age(x) reads the clock. {_REPEATABLE}", "Give it two dates.")


def _measure(node: Node, lengths: Mapping[str, float], depth: int) -> _Size:
    """The size of a tree with its copies written out, and the longest text that it can give. Both are limited."""
    if depth > _MAX_DEPTH:
        raise _too_large()
    if node["class"] == "COLUMN_REF":
        return _Size(1, lengths.get(node["column_names"][0], _NOMINAL_LENGTH))
    operands = list(children(node))
    sizes = [_measure(operand, lengths, depth + 1) for operand in operands]
    if not sizes:
        return _Size(1, len(literal(node) or ""))
    name = node.get("function_name", "").lower() or node["type"]
    nodes = 1 + sum(size.nodes for size in sizes) + (_COPIES.get(name, 1) - 1) * sizes[0].nodes
    if nodes > _MAX_NODES:
        raise _too_large()
    length = _text_length(name, operands, [size.length for size in sizes])
    if length > _MAX_LENGTH:
        raise Refused(f"It could make text of more than {_MAX_LENGTH:,} characters from short values.")
    return _Size(nodes, length)


def _text_length(name: str, operands: list[Node], lengths: list[float]) -> float:
    if name in ("||", "concat"):
        return sum(lengths)
    if name == "concat_ws":
        return sum(lengths) + lengths[0] * len(lengths)
    if name in ("replace", "regexp_replace") and len(lengths) > 2:
        shortest_match = len(literal(operands[1]) or "x") if name == "replace" else 1
        return max(lengths[0], 1) * max(lengths[2] / shortest_match, 1)
    if name in ("lpad", "rpad") and len(lengths) > 1:
        count = literal(operands[1]) or ""
        return float(count) if count.isdecimal() else float("inf")
    if name == "strftime":
        return max(lengths) * _DATE_FORMAT_GROWTH
    return max(lengths)


def _too_large() -> Refused:
    return Refused("It is nested too deeply.", "Derive its parts as columns of their own.")
