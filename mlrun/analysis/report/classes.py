"""Charts of a classifier's held-out predictions."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from mlrun.analysis.report.sampling import MOST_SERIES
from mlrun.core.predictions import Predictions
from mlrun.metrics.curves import curves
from mlrun.metrics.tables import calibration_bins, confusion
from mlrun.metrics.thresholds import threshold_sweep
from mlrun.results.charts import Axis, Chart, Line, Mark, Matrix, Panel, Rule

_MOST_CONFUSED_CLASSES = 30
_MOST_WRITTEN_CLASSES = 12


def class_charts(p: Predictions) -> Iterator[Chart]:
    if lines := _curve_lines(p, "roc"):
        caption = "The higher above the diagonal of guessing, the better the rows are ranked."
        panel = Panel([_diagonal(), *lines], Axis("false positive rate", "share"), Axis("recall", "share"))
        yield Chart("roc", "ROC curve", caption + _classes_remark(p), [panel])
    if lines := _curve_lines(p, "pr"):
        caption = "What finding more of a class costs in false alarms."
        chance = [Rule("y", np.average(p.actual, weights=p.weight), "guessing")] if p.task.kind == "binary" else []
        panel = Panel([*lines, *chance], Axis("recall", "share"), Axis("precision", "share"))
        yield Chart("pr", "Precision-recall curve", caption + _classes_remark(p), [panel])
    yield _calibration(p)
    yield _confusion(p)


def threshold_chart(p: Predictions, threshold: float, rows: str) -> Chart:
    sweep = threshold_sweep(p)
    names = ("precision", "recall", "specificity", "f1")
    marks: list[Mark] = [Line(sweep.thresholds, getattr(sweep, name), name, at) for at, name in enumerate(names)]
    panel = Panel([*marks, Rule("x", threshold, "in use")], Axis("threshold", "share"), Axis("score", "share"))
    caption = f"A probability above {threshold:.3g} counts as '{p.task.positive}'. Drawn from {rows}."
    return Chart("threshold", "Threshold trade-off", caption, [panel])


def _commonest(p: Predictions, most: int) -> list[int]:
    counts = np.bincount(p.actual, minlength=len(p.task.classes))
    return sorted(np.argsort(-counts, kind="stable")[:most].tolist())


def _diagonal() -> Line:
    return Line([0, 1], [0, 1], colour=None, style="guide")


def _curve_lines(p: Predictions, kind: Literal["roc", "pr"]) -> list[Line]:
    labels = [p.task.classes[label] for label in _commonest(p, MOST_SERIES)]
    shown = {kind: ""} if p.task.kind == "binary" else {f"{kind}:{label}": label for label in labels}
    found = curves(p, kind)
    return [
        Line(found[key].x, found[key].y, label, colour, "steps" if kind == "pr" else "plain")
        for colour, (key, label) in enumerate(shown.items())
        if key in found
    ]


def _classes_remark(p: Predictions) -> str:
    if p.task.kind == "binary":
        return ""
    return f" Each {'' if len(p.task.classes) <= MOST_SERIES else 'common '}class is set against the rest."


def _calibration(p: Predictions) -> Chart:
    bins = calibration_bins(p)
    line = Line([each.predicted for each in bins], [each.observed for each in bins], style="dotted")
    claim = "predicted probability" if p.task.kind == "binary" else "probability of the likeliest class"
    caption = "On the diagonal, probabilities mean what they say. The smallest bin, the least certain, has "
    panel = Panel([_diagonal(), line], Axis(claim, "share"), Axis("share that came true", "share"))
    fewest = min(each.rows for each in bins)
    return Chart("calibration", "Calibration", f"{caption}{fewest:,} of the {len(p):,} rows.", [panel])


def _confusion(p: Predictions) -> Chart:
    counts, shown = np.array(confusion(p).counts), _commonest(p, _MOST_CONFUSED_CLASSES)
    totals, cells = counts.sum(axis=1, keepdims=True), np.ix_(shown, shown)
    shares = counts / np.where(totals > 0, totals, 1)
    written = counts[cells] if len(shown) <= _MOST_WRITTEN_CLASSES else None
    matrix = Matrix([p.task.classes[label] for label in shown], shares[cells], values=written)
    caption = "Shaded by the share of each actual class. Correct predictions lie on the diagonal."
    if len(shown) < len(counts):
        caption += f" The {len(shown)} commonest of {len(counts):,} classes."
    return Chart("confusion", "Confusion matrix", caption, [Panel([matrix], Axis("predicted"), Axis("actual"))])
