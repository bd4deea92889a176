"""Notices a winner that lies on the edge of its space."""

from mlrun.core.findings import Finding, FindingKind
from mlrun.engine.candidates import Point
from mlrun.models.protocols import count_parameter
from mlrun.search.entry_space import EntrySpace
from mlrun.search.space import Axis, Listed

EDGE_OF_SPACE = FindingKind(
    "edge-of-space",
    "info",
    "The winner has the lowest or highest value that the space allows, so a better one may lie beyond.",
    "Widen that range under the model's `space` and tune again.",
)

# In a continuous range no sample lands exactly on a bound.
_NEAR = 0.03


def edge_findings(winner: Point, searched: EntrySpace) -> list[Finding]:
    # Zero ends most parameters' range, and the built-in spaces stop at 1 only where nothing lies beyond.
    natural_ends = (0, 1) if searched.is_built_in else (0,)
    # Nor can there be fewer than two clusters.
    is_clustering = count_parameter(searched.model) is not None
    edges = [
        f"{name} = {winner[name]:g} ({side})"
        for name, axis in searched.space.axes.items()
        if name in winner and (side := _side(axis, winner[name], (2,) if is_clustering else natural_ends))
    ]
    return [EDGE_OF_SPACE(f"The winner is at the edge of its space: {', '.join(edges)}.")] if edges else []


def _side(axis: Axis, value: float, natural_ends: tuple[int, ...]) -> str | None:
    if not axis.is_ordered or axis.size < 3:
        return None
    low, high = (min(axis.values), max(axis.values)) if isinstance(axis, Listed) else (axis.low, axis.high)
    if low not in natural_ends and (value <= low or (axis.size > 50 and axis.share(value) < _NEAR)):
        return "lowest"
    if high not in natural_ends and (value >= high or (axis.size > 50 and axis.share(value) > 1 - _NEAR)):
        return "highest"
    return None
