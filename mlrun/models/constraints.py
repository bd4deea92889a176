"""Monotone and interaction constraints, written by column name and applied to whatever preprocessing made of them."""

import re
from collections.abc import Sequence
from typing import Any

from mlrun.core.errors import ConfigError, suggest
from mlrun.core.rows import Feature
from mlrun.models.declaration import Problem

_DIRECTIONS = {1: 1, -1: -1, 0: 0, "increasing": 1, "decreasing": -1}


def check_monotone(written: Any, problem: Problem, key: str) -> dict[str, int]:
    """The constraints as {column: 1 or -1}. They may also be written as a list with one entry for each feature."""
    columns = {feature.name: feature for feature in problem.features}
    if isinstance(written, list | tuple) and len(written) == len(columns):
        written = dict(zip(columns, written, strict=True))
    if not isinstance(written, dict):
        raise ConfigError("Expected a direction for each column.", hint="Write it as {age: 1, price: -1}.", key=key)
    directions = {}
    for column, direction in written.items():
        feature = columns[_known_column(str(column), list(columns), key)]
        if not isinstance(direction, int | str) or direction not in _DIRECTIONS:
            raise ConfigError(
                f"{direction!r} is not a direction for '{column}'.", hint="Use 1 (increasing) or -1.", key=key
            )
        if not _DIRECTIONS[direction]:
            continue
        if feature.type == "categorical" and not feature.ordered:
            raise ConfigError(
                f"The levels of '{column}' have no order to be monotone in.",
                hint=f"List them in order under data.types.{column}.",
                key=key,
            )
        directions[feature.name] = _DIRECTIONS[direction]
    return directions


def check_interactions(written: Any, problem: Problem, key: str) -> list[list[str]]:
    """The groups of columns that may interact, by name. A column may also be written as its position."""
    if not isinstance(written, list | tuple) or not all(isinstance(group, list | tuple) for group in written):
        raise ConfigError("Expected groups of columns.", hint="Write it as [[age, income], [city]].", key=key)
    columns = [*(feature.name for feature in problem.features), *problem.text_columns]

    def name_of(column: Any) -> str:
        is_position = isinstance(column, int) and str(column) not in columns and 0 <= column < len(columns)
        return columns[column] if is_position else _known_column(str(column), columns, key)

    return [[name_of(column) for column in group] for group in written]


def monotone_directions(directions: dict[str, int], features: Sequence[Feature], key: str) -> list[int]:
    """One of 1, -1 and 0 for each preprocessed feature, from the result of `check_monotone`."""
    return [_direction(directions, feature, key) for feature in features]


def _direction(directions: dict[str, int], feature: Feature, key: str) -> int:
    column = next((source for source in feature.sources if source in directions), None)
    if column is None:
        return 0
    # Transforms are named like `log(age)` and all rise with their input. The flag `missing(age)` does not follow it.
    wrapped = re.fullmatch(rf"((?:\w+\()*){re.escape(column)}\)*", feature.name)
    if wrapped is None or feature.type == "categorical":
        raise ConfigError(
            f"The model cannot be kept monotone in '{column}', which reaches it as '{feature.name}'.",
            hint="Keep the column as one number: encode it as ordinal, and derive no features from it.",
            key=key,
        )
    return 0 if "missing(" in wrapped[1] else directions[column]


def interaction_groups(groups: Sequence[Sequence[str]], features: Sequence[Feature]) -> list[list[int]]:
    """Positions of the features that may interact. Those of the columns that no group lists form one more group."""
    unlisted = {source for feature in features for source in feature.sources}.difference(*groups)
    by_position = []
    for columns in (*map(set, groups), unlisted):
        positions = [position for position, feature in enumerate(features) if columns.issuperset(feature.sources)]
        if positions:
            by_position.append(positions)
    return by_position


def _known_column(column: str, columns: list[str], key: str) -> str:
    if column not in columns:
        raise ConfigError(f"There is no feature '{column}' to constrain.", hint=suggest(column, columns), key=key)
    return column
