"""The distribution of one column."""

from typing import Any

import numpy as np

from mlrun.analysis.readable import iso_date
from mlrun.core.rows import Array
from mlrun.data.dataset.features import is_constant
from mlrun.data.dataset.identifiers import is_identifier
from mlrun.data.types.column import Column
from mlrun.results.description import BinCounts, ColumnDescription, LevelCount

_BINS = 10
_COMMONEST = 10
_FENCE = 1.5
_SECONDS_A_DAY = 86_400


def describe_column(column: Column, is_feature_by_choice: bool = False) -> ColumnDescription:
    is_id = not is_feature_by_choice and is_identifier(column)
    remark = "constant" if is_constant(column) else "identifier" if is_id else None
    facts = _of_values(column) if column.type in ("numeric", "date") else _of_levels(column)
    return ColumnDescription(name=column.name, type=column.type, missing=column.missing, remark=remark, **facts)


def _of_levels(column: Column) -> dict[str, Any]:
    cells = column.cells
    order = np.argsort(-cells.counts, kind="stable")[:_COMMONEST].tolist()
    commonest = [LevelCount(value=cells.values[at].as_py(), rows=int(cells.counts[at])) for at in order]
    return {"distinct": column.distinct, "commonest": commonest}


def _of_values(column: Column) -> dict[str, Any]:
    # One sort answers for the distinct values, the quartiles, the outliers and the histogram.
    ordered = np.sort(column.values[np.isfinite(column.values)])
    if not len(ordered):
        return {"distinct": 0}
    shared = {"distinct": 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1])), "histogram": _histogram(ordered)}
    if column.type == "date":
        return shared | _date_range(ordered)
    return shared | _statistics(ordered) | {"infinite": len(column) - column.missing - len(ordered)}


def _statistics(ordered: Array) -> dict[str, Any]:
    places = np.array([0.25, 0.5, 0.75]) * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    q1, median, q3 = below + (above - below) * (places % 1)
    reach = _FENCE * (q3 - q1)
    inside = ordered.searchsorted(q3 + reach, "right") - ordered.searchsorted(q1 - reach, "left")
    return {
        "min": ordered[0],
        "max": ordered[-1],
        "mean": ordered.mean(),
        "std": ordered.std(ddof=1) if len(ordered) > 1 else None,
        "q1": q1,
        "median": median,
        "q3": q3,
        "outliers": int(len(ordered) - inside) if reach > 0 else None,
    }


def _histogram(ordered: Array) -> BinCounts:
    edges = np.linspace(ordered[0], ordered[-1], 1 + (_BINS if ordered[0] < ordered[-1] else 1))
    counts = np.diff([0, *ordered.searchsorted(edges[1:-1]), len(ordered)])
    return BinCounts(edges=edges.tolist(), counts=counts.tolist())


def _date_range(ordered: Array) -> dict[str, str]:
    with_time = bool((ordered % _SECONDS_A_DAY).any())
    return {"min": iso_date(ordered[0], with_time=with_time), "max": iso_date(ordered[-1], with_time=with_time)}
