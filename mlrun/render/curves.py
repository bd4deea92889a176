"""ROC and precision-recall curves, drawn with characters."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from mlrun.render.console import heading, indented, styled
from mlrun.results.run import Curve

_AXES = {
    "roc": ("ROC curve", "recall against false positive rate"),
    "pr": ("Precision-recall curve", "precision against recall"),
}
_CLASS_MARKERS = "ox+#%@"
_TICKS = [0, 0.25, 0.5, 0.75, 1]
# A terminal cell holds two points across, so more than this adds time and no detail.
_MOST_POINTS = 400


def show_curves(console: Console, curves: Mapping[str, Curve]) -> None:
    """One plot for each kind. Curves keyed `roc:LABEL` share theirs."""
    for kind, (title, axes) in _AXES.items():
        chosen = {name.partition(":")[2]: curve for name, curve in curves.items() if name.partition(":")[0] == kind}
        if not chosen:
            continue
        markers = dict(zip(chosen, _CLASS_MARKERS if len(chosen) > 1 else ["hd"], strict=False))
        heading(console, title, f"{axes}; dots mark guessing" if kind == "roc" or len(chosen) == 1 else axes)
        indented(console, _plot(kind, chosen, markers, min(console.width - 2, 70)))
        if len(chosen) > 1:
            legend = "   ".join(f"{marker} {label}" for label, marker in markers.items())
            more = f"   ({len(chosen) - len(markers)} more classes in --json)" if len(chosen) > len(markers) else ""
            indented(console, styled(legend + more, "dim"))


def _plot(kind: str, curves: Mapping[str, Curve], markers: Mapping[str, str], width: int) -> Text:
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, 16)
    chance = next(iter(curves.values())).chance
    dots = [step / 24 for step in range(25)]
    if kind == "roc":
        figure.draw(figure.signal(dots, dots, marker="."))
    elif len(curves) == 1 and chance is not None:
        figure.draw(figure.signal(dots, [chance] * len(dots), marker="."))
    for label, marker in markers.items():
        curve = curves[label]
        every = len(curve.x) // _MOST_POINTS + 1
        x, y = (values[::every] + values[-1:] for values in (curve.x, curve.y))
        figure.draw(figure.signal(x, y, marker=marker).lines().density("full"))
    for axis in "xy":
        figure.ruler(axis).lim(0, 1).ticks(_TICKS)
    return Text(figure.build().string(colorless=True).rstrip(), no_wrap=True)
