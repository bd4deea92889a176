"""Puts the values that a search chose into the preprocessing settings."""

from collections.abc import Mapping
from typing import Any

from mlrun.config.editing import set_value
from mlrun.config.settings import Preprocessing
from mlrun.config.tree import Block, Budget
from mlrun.config.validation import validate
from mlrun.config.writing import written
from mlrun.core.errors import under_key


def with_step_values(preprocessing: Preprocessing, values: Mapping[str, Any]) -> Preprocessing:
    """`values` are keyed like `scale`, `select.k` or `columns.age.scale`. A step's name is set before its options."""
    if not values:
        return preprocessing
    tree: Block = Budget().copy(written(preprocessing, keep_set=True))
    for key in sorted(values, key=len):
        value = values[key]
        current = tree.get(key)
        # Naming the step that is configured already keeps its options.
        if not (isinstance(current, dict) and current.get("name") == value):
            set_value(tree, key, Budget().copy(written("none" if value is None and "." not in key else value)))
    with under_key("preprocessing"):
        return validate(Preprocessing, tree)
