"""A locked DuckDB database, and the trees of DuckDB's parser. DuckDB is imported on first use."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa

# A node of the tree that `json_serialize_sql` gives.
Node = dict[str, Any]

_MOST_CACHED_TREES = 256
_CONFIG: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "2GB",
    "threads": 1,
}
# The second pair makes x / 0 missing.
_SETTINGS = """
    SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';
    SET GLOBAL ieee_floating_point_ops = false; SET GLOBAL error_on_division_by_zero = false;
    SET lock_configuration = true;
"""


class Refused(Exception):
    """An expression cannot be used. The caller knows where it was written."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.hint = hint


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config=dict(_CONFIG))
    database.execute(_SETTINGS)
    return database


def ask(query: str, parameter: str) -> Any:
    """The first cell of the answer to one of mlrun's own queries, or None."""
    with _database().cursor() as cursor:
        rows = cursor.execute(query, [parameter]).fetchall()
    return rows[0][0] if rows else None


def _query(sql: str) -> str:
    # On a line of its own, so that a comment cannot hide it.
    return f"SELECT {sql}\nFROM t"


def parse_query(sql: str) -> Node:
    """The tree of the whole query that would run this expression."""
    return json.loads(_serialized(sql))


@lru_cache(maxsize=_MOST_CACHED_TREES)
def _serialized(sql: str) -> str:
    """Remembered, since a served model checks its expressions for every request."""
    return ask("SELECT json_serialize_sql(?)", _query(sql))


def to_sql(node: Node) -> str:
    """The text of an expression's tree."""
    query = parse_query("1")
    query["statements"][0]["node"]["select_list"] = [node]
    text = ask("SELECT json_deserialize_sql(?)", json.dumps(query))
    return text.removeprefix("SELECT ").removesuffix(" FROM t")


def run(sql: str, table: pa.Table) -> tuple[str, pa.ChunkedArray]:
    """The name of a checked expression's type, and its value for each row."""
    import duckdb

    try:
        with _database().cursor() as cursor:
            result = cursor.from_arrow(table).query("t", _query(sql))
            return result.types[0].id, result.to_arrow_table().column(0)
    except duckdb.Error as error:
        reason = str(error).partition("\n")[0].partition("Error: ")[2].partition(" You might need")[0]
        raise Refused(f"{reason.rstrip('.')}.") from error


def aliases(names: Sequence[str]) -> dict[str, str]:
    """What SQL calls each column. It ignores case, so the second of `a` and `A` gets a suffix."""
    keys = [name.casefold() for name in names]
    return {name: f"{name}#{at}" if keys.index(keys[at]) < at else name for at, name in enumerate(names)}


def children(parent: Any) -> Iterator[Node]:
    """The expressions directly below a node, in order."""
    for value in parent.values() if isinstance(parent, dict) else parent:
        if isinstance(value, dict) and "class" in value:
            yield value
        elif isinstance(value, dict | list):
            yield from children(value)


def walk(root: Node) -> list[Node]:
    """Every node of a tree, each before those below it."""
    nodes = [root]
    for node in nodes:
        nodes.extend(children(node))
    return nodes


def overwrite(node: Node, template: str) -> None:
    """Replace a node by the expression `template`, in which `$1` stands for what the node was."""
    [new] = parse_query(template)["statements"][0]["node"]["select_list"]
    for each in walk(new):
        if each["class"] == "PARAMETER":
            _assign(each, dict(node))
    _assign(node, new)


def _assign(node: Node, other: Node) -> None:
    node.clear()
    node.update(other)


def literal(node: Node) -> str | None:
    """The text of a constant as it was written, or None for NULL and for other nodes."""
    if node["class"] != "CONSTANT" or node["literal"]["kind"] == "NULL_LITERAL":
        return None
    return node["literal"]["text"]


def quote(text: str, mark: str = "'") -> str:
    """Text as a literal, or with the mark `"` as a name."""
    return mark + text.replace(mark, mark * 2) + mark


def column_refs(root: Node) -> list[Node]:
    """The nodes of a tree that name a column."""
    return [node for node in walk(root) if node["class"] == "COLUMN_REF"]
