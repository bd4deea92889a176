"""The file's own columns, which explanations speak of whatever the steps made of them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mlrun.core.rows import Array, Feature, Rows
from mlrun.results.explanation import Importance


def column_names(rows: Rows) -> list[str]:
    return [*rows.names, *rows.text]


def cells_of(rows: Rows, column: int) -> Array:
    """`column` is a position in `column_names`."""
    width = len(rows.features)
    return rows.values[:, column] if column < width else list(rows.text.values())[column - width]


def with_cells(rows: Rows, column: int, cells: Array) -> Rows:
    if column >= len(rows.features):
        return replace(rows, text={**rows.text, column_names(rows)[column]: cells})
    values = rows.values.copy()
    values[:, column] = cells
    return replace(rows, values=values)


def by_column(features: Iterable[Feature], amounts: Iterable[Array]) -> dict[str, Array]:
    """Sums what belongs to one column. A feature made of several, such as a product, keeps its own name."""
    totals: dict[str, Array] = {}
    for feature, amount in zip(features, amounts, strict=True):
        name = feature.sources[0] if len(feature.sources) == 1 else feature.name
        totals[name] = totals.get(name, 0) + amount
    return totals


def ranked(figures: Mapping[str, tuple[float | None, float | None]]) -> list[Importance]:
    """From an importance and its spread by name."""
    listed = [Importance(feature=name, importance=mean, std=std) for name, (mean, std) in figures.items()]
    return sorted(listed, key=lambda each: (each.importance is None, -(each.importance or 0)))
