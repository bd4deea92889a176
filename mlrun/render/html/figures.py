"""Lays a chart out as a matplotlib figure and saves it as an image. No pyplot, so no display is needed."""

import math
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mlrun.render.html.marks import compact, draw, label_levels, short
from mlrun.results.charts import Axis, Chart, Histogram, Line, Panel, Points, Rule

_INK, _FAINT = "#3a424d", "#e6e9ed"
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
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("color", _INK), ("major.size", 0))},
}
_HALF_PAGE, _SMALL_PANEL = (4.9, 3.6), (2.55, 1.9)
_PANELS_ACROSS = 4


def is_wide(chart: Chart) -> bool:
    return len(chart.panels) > 2


def images(chart: Chart, formats: Sequence[str]) -> dict[str, bytes]:
    """The chart in each of the formats, whatever the user's own matplotlib settings."""
    saved = {}
    with matplotlib.style.context(["default", _STYLE]):
        figure = _figure(chart)
        for kind in formats:
            file = BytesIO()
            figure.savefig(file, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
            saved[kind] = file.getvalue()
    return saved


def _figure(chart: Chart) -> Figure:
    count = len(chart.panels)
    across, down = (_PANELS_ACROSS, math.ceil(count / _PANELS_ACROSS)) if is_wide(chart) else (count, 1)
    size = (_SMALL_PANEL[0] * across, _SMALL_PANEL[1] * down) if is_wide(chart) else _HALF_PAGE
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(down, across, hspace=0.08)
    for place, panel in enumerate(chart.panels):
        _draw_panel(panel, figure.add_subplot(grid[place]), is_small=count > 1)
    return figure


def _draw_panel(panel: Panel, axes: Axes, is_small: bool) -> None:
    axes.set_title(short(panel.title, 22))
    for axis, drawn in ((panel.x, axes.xaxis), (panel.y, axes.yaxis)):
        _scale(axis, drawn, is_small)
    artists = [draw(mark, axes) for mark in panel.marks]
    if panel.x.kind == "share":
        axes.set_xlim(-0.02, 1.02)
    if panel.y.kind == "share":
        axes.set_ylim(-0.02, 1.02)
    if panel.x.levels:
        label_levels(axes, panel.x.levels)
        axes.set_xlim(-0.5, len(panel.x.levels) - 0.5)
    if panel.y.levels:
        axes.set_yticks(range(len(panel.y.levels)), [short(level) for level in panel.y.levels])
    named = [
        (artist, short(mark.label, 18))
        for artist, mark in zip(artists, panel.marks, strict=True)
        if isinstance(mark, Line | Points | Rule | Histogram) and mark.label
    ]
    if named:
        handles, labels = zip(*named, strict=True)
        columns = min(5, 54 // (max(map(len, labels)) + 4))
        spacing = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1.0}
        axes.figure.legend(handles, labels, loc="outside upper center", ncols=columns, **spacing)


def _scale(axis: Axis, drawn: Any, is_small: bool) -> None:
    drawn.set_label_text(short(axis.label, 28 if is_small else 44))
    ticks = (2 if axis.kind == "date" else 4) if is_small else (4 if axis.kind == "date" else 6)
    drawn.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=axis.kind == "whole", min_n_ticks=2))
    drawn.set_major_formatter(FuncFormatter(_date if axis.kind == "date" else compact))
    if axis.kind == "hidden":
        drawn.set_ticks([])


def _date(seconds: float, _position: object) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
