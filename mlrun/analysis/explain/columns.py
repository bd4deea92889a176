"""The file's own columns, which explanations speak of whatever the steps made of them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mlrun.core.rows import Array, Feature, Rows, column_names
from mlrun.results.explanation import Importance


def replace_column(rows: Rows, column: int, cells: Array) -> Rows:
    """A copy of the rows with other values in one column."""
    if column >= len(rows.features):
        return replace(rows, text={**rows.text, column_names(rows)[column]: cells})
    values = rows.values.copy()
    values[:, column] = cells
    return replace(rows, values=values)


def sum_by_column(features: Iterable[Feature], amounts: Iterable[Array]) -> dict[str, Array]:
    """Sums what belongs to one column. A feature made of several, such as a product, keeps its own name."""
    totals: dict[str, Array] = {}
    for feature, amount in zip(features, amounts, strict=True):
        name = feature.sources[0] if len(feature.sources) == 1 else feature.name
        totals[name] = totals.get(name, 0) + amount
    return totals


def rank_importances(figures: Mapping[str, tuple[float | None, float | None]]) -> list[Importance]:
    """Sort importances, given as (mean, standard deviation) by name. The largest is first, and undefined ones last."""
    listed = [Importance(feature=name, importance=mean, std=std) for name, (mean, std) in figures.items()]
    return sorted(listed, key=lambda each: (each.importance is None, -(each.importance or 0)))
