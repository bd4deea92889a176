"""Draws each kind of mark on a matplotlib Axes."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from mlrun.render.text import safe
from mlrun.results.charts import Bars, Colour, Histogram, Line, Matrix, Points, Rule, Surface

# Okabe and Ito's colours, which most colour-blind readers can tell apart, and three more.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c613c", "#7b52ab", "#a3a600")
GREY = "#8a929c"
_GUIDE: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "dotted": {"marker": "o", "markersize": 4},
    "steps": {"drawstyle": "steps-pre"},
    "guide": _GUIDE,
}
# More points than this are smaller as pixels than as shapes.
_MOST_VECTOR_POINTS = 150
_FEW_POINTS = 15


def short(text: str, most: int = 24) -> str:
    """Cut in the middle, since names that are alike tend to differ at their ends."""
    text = safe(text).translate({0xFFFE: None, 0xFFFF: None})
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-(most // 3 - 1) :]}"


def compact(value: float, _position: object = None) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e15:
            return f"{value / size:.6g}{suffix}"
    return f"{value + 0.0:.6g}"


def label_levels(axes: Axes, names: Sequence[str]) -> None:
    """Along the bottom, slanted where they would collide."""
    labels = [short(name, 18) for name in names]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), labels, **(slanted if max(map(len, labels)) * len(labels) > 30 else {}))


def _colour(colour: Colour) -> str:
    return GREY if colour is None else PALETTE[colour]


@singledispatch
def draw(mark: object, axes: Axes) -> Any:
    """Returns the artist that stands for the mark in a legend."""
    raise TypeError(f"{type(mark).__name__} is not a mark.")


@draw.register
def _line(mark: Line, axes: Axes) -> Any:
    return axes.plot(mark.x, mark.y, color=_colour(mark.colour), **_LINE_STYLES[mark.style])[0]


@draw.register
def _points(mark: Points, axes: Axes) -> Any:
    is_crowded = len(mark.x) > _MOST_VECTOR_POINTS
    size, alpha = (30, 0.9) if len(mark.x) < _FEW_POINTS else (13, 0.6)
    colour = _colour(mark.colour)
    return axes.scatter(mark.x, mark.y, size, colour, alpha=alpha, linewidths=0, rasterized=is_crowded, zorder=2.5)


@draw.register
def _rule(mark: Rule, axes: Axes) -> Any:
    return (axes.axvline if mark.axis == "x" else axes.axhline)(mark.at, color=GREY, **_GUIDE)


@draw.register
def _histogram(mark: Histogram, axes: Axes) -> Any:
    axes.grid(False, axis="x")
    return axes.stairs(mark.heights, mark.edges, fill=True, color=_colour(mark.colour), alpha=0.85)


@draw.register
def _bars(mark: Bars, axes: Axes) -> Any:
    places, whiskers = range(len(mark.names)), {"ecolor": "#333333", "elinewidth": 0.8}
    bars = axes.barh(places, mark.lengths, 0.7, xerr=mark.spreads, color=PALETTE[0], alpha=0.85, error_kw=whiskers)
    axes.set_yticks(places, [short(name, 14 if axes.get_title("left") else 28) for name in mark.names])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.grid(False, axis="y")
    return bars


@draw.register
def _matrix(mark: Matrix, axes: Axes) -> Any:
    colours, lowest = ("RdBu", -1) if mark.signed else ("Blues", 0)
    image = axes.imshow(mark.shades, colours, vmin=lowest, vmax=1, aspect="auto", interpolation="none")
    label_levels(axes, mark.names)
    axes.set_yticks(range(len(mark.names)), [short(name, 18) for name in mark.names])
    axes.tick_params(labelsize=min(8.5, 170 / len(mark.names)))
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if mark.values is None:
        axes.figure.colorbar(image, aspect=30).outline.set_visible(False)
        return image
    size = min(12, 4 + 24 / len(mark.names))
    for (row, column), value in np.ndenumerate(mark.values):
        ink = "white" if abs(mark.shades[row, column]) > 0.6 else "#222222"
        text = "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"
        axes.text(column, row, text, color=ink, size=size, ha="center", va="center")
    return image


@draw.register
def _surface(mark: Surface, axes: Axes) -> Any:
    axes.grid(False)
    half_x, half_y = (np.diff(steps[:2]).sum() / 2 or 0.5 for steps in (mark.x, mark.y))
    extent = (mark.x[0] - half_x, mark.x[-1] + half_x, mark.y[0] - half_y, mark.y[-1] + half_y)
    placed: dict[str, Any] = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    if not mark.label:
        classes = ListedColormap([*PALETTE, GREY])
        return axes.imshow(mark.values, classes, vmin=-0.5, vmax=len(PALETTE) + 0.5, alpha=0.18, **placed)
    image = axes.imshow(mark.values, "YlGnBu", alpha=0.8, **placed)
    axes.figure.colorbar(image, aspect=30, label=short(mark.label, 40))
    return image
