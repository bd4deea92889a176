"""Finds the rows to predict that `data.where` would have kept out of training."""

from collections.abc import Collection
from dataclasses import replace

from mlrun.core.errors import DataError
from mlrun.core.rows import Array
from mlrun.data.dataset.schema import Schema
from mlrun.data.table.duck import Node, aliases, column_refs, to_sql
from mlrun.data.table.evaluation import as_arrow, evaluate
from mlrun.data.table.plan import Expression
from mlrun.data.table.safety import blaming_stored_model, check_expressions, checked_tree
from mlrun.data.table.typed import TypedFile


def outside_filter(file: TypedFile, schema: Schema) -> Array | None:
    """A mask of the rows for which the filter is false, as far as the columns that were read to predict them tell.

    Conditions on times play no part, since new rows are expected to be later. None if no condition is left.
    """
    plan = schema.plan
    if plan.where is None:
        return None
    with blaming_stored_model():
        check_expressions(plan.expressions)
    # A raw column may have the name of a derived one that no feature needs.
    not_computed = {each.name for each in plan.derived} - {each.name for each in schema.steps_to_predict.derived}
    times = {schema.time, schema.time_within} | {name for name, each in file.columns.items() if each.type == "date"}
    condition = _conditions_on(file.columns.keys() - not_computed - times, plan.where)
    if condition is None:
        return None
    try:
        outcomes = evaluate(condition, file.columns, file.size)
    except DataError:
        # A value that only the filter cannot convert is no reason to refuse a prediction.
        return None
    return ~as_arrow(outcomes, "boolean").fill_null(True).to_numpy(zero_copy_only=False)


def _conditions_on(columns: Collection[str], where: Expression) -> Expression | None:
    """Those of the conditions joined by AND that read only these columns."""
    inputs = tuple(each for each in where.inputs if each.name in columns)
    old_aliases = aliases(where.input_names)
    renamed = {old_aliases[name]: alias for name, alias in aliases([each.name for each in inputs]).items()}
    tree = checked_tree(where.sql)
    # The compiled filter is wrapped in a cast to BOOLEAN.
    tree = tree["child"] if tree["class"] == "CAST" else tree
    conditions: list[Node] = tree["children"] if tree["type"] == "CONJUNCTION_AND" else [tree]
    usable = []
    for condition in conditions:
        references = column_refs(condition)
        if all(node["column_names"][-1] in renamed for node in references):
            for node in references:
                node["column_names"] = [renamed[node["column_names"][-1]]]
            usable.append(f"CAST({to_sql(condition)} AS BOOLEAN)")
    return replace(where, sql=" AND ".join(usable), inputs=inputs) if usable else None
