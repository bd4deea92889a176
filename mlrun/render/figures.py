"""Draws a chart with matplotlib and saves it as an image. It does not use pyplot, so it needs no display."""

import math
import struct
from collections.abc import Sequence
from functools import singledispatch
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mlrun.core.rows import Array, iso_date
from mlrun.core.safe_text import safe
from mlrun.results.charts import Axis, Bars, Chart, Colour, Heatmap, Histogram, Line, Panel, Points, Rule, Surface

_INK = "#3a424d"
_FAINT = "#e6e9ed"
_STYLE = {
    # Users' names stay text: `$x^$` is not a formula. The browser draws the letters, so it can draw any script.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mlrun",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": "#b8bec6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.color": _FAINT,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "xtick.color": _INK,
    "ytick.color": _INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}
# Sizes in inches: of a chart of one or two panels, and of each panel of a larger chart.
_HALF_PAGE = (4.9, 3.6)
_SMALL_PANEL = (2.55, 1.9)
_PANELS_ACROSS = 4
# An axis of shares runs a little past 0 and 1, so that marks at its ends are whole.
_SHARE_LIMITS = (-0.02, 1.02)
# The characters that fit in a line of a legend, and of level names along an axis.
_LEGEND_WIDTH = 54
_LEVELS_WIDTH = 30
_MOST_LEGEND_COLUMNS = 5
# Okabe and Ito's colours, which most colour-blind readers can tell apart, and three more.
_PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#222222",
    "#8c613c",
    "#7b52ab",
    "#a3a600",
)
_GREY = "#8a929c"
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
_METADATA: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "png": {"Software": "mlrun"}}
_PNG_HEAD_BYTES = 256
# The widths, and the heights of a row of panels, of mlrun 0.2.0's plots. Those name only matplotlib as their maker.
_UNMARKED_PIXELS = {735: 540, 1530: 285}


def is_wide(chart: Chart) -> bool:
    """Whether the chart takes the whole width of the page, and not half of it."""
    return len(chart.panels) > 2


def images(chart: Chart, formats: Sequence[str]) -> dict[str, bytes]:
    """The chart in each of the formats, whatever the user's own matplotlib settings."""
    saved = {}
    with matplotlib.style.context(["default", _STYLE]):
        figure = _figure(chart)
        for kind in formats:
            file = BytesIO()
            figure.savefig(file, format=kind, dpi=150, metadata=_METADATA.get(kind))
            saved[kind] = file.getvalue()
    return saved


def is_plot(path: Path) -> bool:
    """Whether the file is a PNG image that `images` made."""
    with path.open("rb") as file:
        head = file.read(_PNG_HEAD_BYTES)
    if not head.startswith(b"\x89PNG"):
        return False
    if b"tEXtSoftware\0Matplotlib" in head:
        width, height = struct.unpack_from(">II", head, offset=16)
        return width in _UNMARKED_PIXELS and height % _UNMARKED_PIXELS[width] == 0
    return b"tEXtSoftware\0mlrun" in head


def _figure(chart: Chart) -> Figure:
    count = len(chart.panels)
    across = _PANELS_ACROSS if is_wide(chart) else count
    down = math.ceil(count / across)
    panel_width, panel_height = _SMALL_PANEL
    size = (panel_width * across, panel_height * down) if is_wide(chart) else _HALF_PAGE
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(down, across, hspace=0.08)
    for place, panel in enumerate(chart.panels):
        _draw_panel(panel, figure.add_subplot(grid[place]), is_small=count > 1)
    return figure


def _draw_panel(panel: Panel, axes: Axes, is_small: bool) -> None:
    axes.set_title(_shorten(panel.title, 22))
    _format_axis(panel.x, axes.xaxis, is_small)
    _format_axis(panel.y, axes.yaxis, is_small)
    artists = [_draw_mark(mark, axes) for mark in panel.marks]
    if panel.x.kind == "share":
        axes.set_xlim(_SHARE_LIMITS)
    if panel.y.kind == "share":
        axes.set_ylim(_SHARE_LIMITS)
    if panel.x.levels:
        _label_levels(axes, panel.x.levels)
        axes.set_xlim(-0.5, len(panel.x.levels) - 0.5)
    if panel.y.levels:
        axes.set_yticks(range(len(panel.y.levels)), [_shorten(level) for level in panel.y.levels])
    _add_legend(panel, artists, axes)


def _add_legend(panel: Panel, artists: Sequence[Any], axes: Axes) -> None:
    named = [
        (artist, _shorten(mark.label, 18))
        for artist, mark in zip(artists, panel.marks, strict=True)
        if isinstance(mark, Line | Points | Rule | Histogram) and mark.label
    ]
    if named:
        handles, labels = zip(*named, strict=True)
        # An entry's handle takes about four characters.
        entry_width = max(map(len, labels)) + 4
        columns = min(_MOST_LEGEND_COLUMNS, _LEGEND_WIDTH // entry_width)
        spacing = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1.0}
        axes.figure.legend(handles, labels, loc="outside upper center", ncols=columns, **spacing)


def _format_axis(axis: Axis, matplotlib_axis: Any, is_small: bool) -> None:
    matplotlib_axis.set_label_text(_shorten(axis.label, 28 if is_small else 44))
    ticks = 4 if is_small else 6
    if axis.kind == "date":
        # Dates make longer labels.
        ticks -= 2
    locator = MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=axis.kind == "whole", min_n_ticks=2)
    matplotlib_axis.set_major_locator(locator)
    matplotlib_axis.set_major_formatter(FuncFormatter(_date_label if axis.kind == "date" else _compact_number))
    if axis.kind == "hidden":
        matplotlib_axis.set_ticks([])


def _date_label(seconds: float, _position: object) -> str:
    return iso_date(seconds)


def _shorten(text: str, most: int = 24) -> str:
    """Cut in the middle, since names that are alike tend to differ at their ends."""
    # These two code points are not allowed in SVG.
    text = safe(text).translate({0xFFFE: None, 0xFFFF: None})
    if len(text) <= most:
        return text
    head = most * 2 // 3
    tail = most // 3 - 1
    return f"{text[:head]}…{text[-tail:]}"


def _compact_number(value: float, _position: object = None) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e15:
            return f"{value / size:.6g}{suffix}"
    return f"{value:z.6g}"


def _label_levels(axes: Axes, names: Sequence[str]) -> None:
    """Write level names along the bottom, slanted where they would collide."""
    labels = [_shorten(name, 18) for name in names]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    would_collide = max(map(len, labels)) * len(labels) > _LEVELS_WIDTH
    axes.set_xticks(range(len(names)), labels, **(slanted if would_collide else {}))


def _colour(colour: Colour) -> str:
    return _GREY if colour is None else _PALETTE[colour]


@singledispatch
def _draw_mark(mark: object, axes: Axes) -> Any:
    """Draw a mark, and return the artist that stands for it in a legend."""
    raise TypeError(f"{type(mark).__name__} is not a mark.")


@_draw_mark.register
def _line(mark: Line, axes: Axes) -> Any:
    return axes.plot(mark.x, mark.y, color=_colour(mark.colour), **_LINE_STYLES[mark.style])[0]


@_draw_mark.register
def _points(mark: Points, axes: Axes) -> Any:
    is_crowded = len(mark.x) > _MOST_VECTOR_POINTS
    is_sparse = len(mark.x) < _FEW_POINTS
    size = 30 if is_sparse else 13
    alpha = 0.9 if is_sparse else 0.6
    colour = _colour(mark.colour)
    return axes.scatter(mark.x, mark.y, size, colour, alpha=alpha, linewidths=0, rasterized=is_crowded, zorder=2.5)


@_draw_mark.register
def _rule(mark: Rule, axes: Axes) -> Any:
    draw_line = axes.axvline if mark.axis == "x" else axes.axhline
    return draw_line(mark.at, color=_GREY, **_GUIDE)


@_draw_mark.register
def _histogram(mark: Histogram, axes: Axes) -> Any:
    axes.grid(False, axis="x")
    return axes.stairs(mark.heights, mark.edges, fill=True, color=_colour(mark.colour), alpha=0.85)


@_draw_mark.register
def _bars(mark: Bars, axes: Axes) -> Any:
    places = range(len(mark.names))
    whiskers = {"ecolor": "#333333", "elinewidth": 0.8}
    bars = axes.barh(places, mark.lengths, 0.7, xerr=mark.spreads, color=_PALETTE[0], alpha=0.85, error_kw=whiskers)
    axes.set_yticks(places, [_shorten(name, 14 if axes.get_title("left") else 28) for name in mark.names])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.grid(False, axis="y")
    return bars


@_draw_mark.register
def _heatmap(mark: Heatmap, axes: Axes) -> Any:
    colours = "RdBu" if mark.signed else "Blues"
    lowest = -1 if mark.signed else 0
    image = axes.imshow(mark.shades, colours, vmin=lowest, vmax=1, aspect="auto", interpolation="none")
    _label_levels(axes, mark.names)
    axes.set_yticks(range(len(mark.names)), [_shorten(name, 18) for name in mark.names])
    axes.tick_params(labelsize=min(8.5, 170 / len(mark.names)))
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if mark.values is None:
        axes.figure.colorbar(image, aspect=30).outline.set_visible(False)
        return image
    size = min(12, 4 + 24 / len(mark.names))
    for (row, column), value in np.ndenumerate(mark.values):
        ink = "white" if abs(mark.shades[row, column]) > 0.6 else "#222222"
        axes.text(column, row, _cell_text(value), color=ink, size=size, ha="center", va="center")
    return image


def _cell_text(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.4g}"


@_draw_mark.register
def _surface(mark: Surface, axes: Axes) -> Any:
    axes.grid(False)
    extent = (*_outer_edges(mark.x), *_outer_edges(mark.y))
    placed: dict[str, Any] = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    if not mark.label:
        classes = ListedColormap([*_PALETTE, _GREY])
        return axes.imshow(mark.values, classes, vmin=-0.5, vmax=len(_PALETTE) + 0.5, alpha=0.18, **placed)
    image = axes.imshow(mark.values, "YlGnBu", alpha=0.8, **placed)
    axes.figure.colorbar(image, aspect=30, label=_shorten(mark.label, 40))
    return image


def _outer_edges(centres: Array) -> tuple[float, float]:
    """The ends of a row of evenly spaced cells. Cells without a spacing are given a width of 1."""
    has_spacing = len(centres) > 1 and centres[1] != centres[0]
    width = centres[1] - centres[0] if has_spacing else 1
    return centres[0] - width / 2, centres[-1] + width / 2
