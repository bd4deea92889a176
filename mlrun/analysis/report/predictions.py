"""Charts of held-out predictions: a classifier's curves and confusion matrix, and a regression's residuals."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from mlrun.analysis.report.sampling import MAX_POINTS, MAX_SERIES, histogram, sample_note
from mlrun.core.predictions import Predictions
from mlrun.core.rows import sample_positions
from mlrun.metrics.curves import curves
from mlrun.metrics.tables import calibration_bins, confusion
from mlrun.metrics.thresholds import threshold_sweep
from mlrun.results.charts import Axis, Chart, Heatmap, Line, Mark, Panel, Points, Rule

_MAX_CONFUSED_CLASSES = 30
_MAX_WRITTEN_CLASSES = 12

_QUANTILES = 200


def class_charts(predictions: Predictions) -> Iterator[Chart]:
    """The ROC and precision-recall curves, the calibration curve and the confusion matrix."""
    if lines := _curve_lines(predictions, "roc"):
        caption = "The higher above the diagonal of guessing, the better the rows are ranked."
        panel = Panel([_diagonal(), *lines], Axis("false positive rate", "share"), Axis("recall", "share"))
        yield Chart("roc", "ROC curve", caption + _one_against_rest_note(predictions), [panel])
    if lines := _curve_lines(predictions, "pr"):
        caption = "What finding more of a class costs in false alarms."
        marks: list[Mark] = [*lines]
        if predictions.task.kind == "binary":
            positive_share = np.average(predictions.actual, weights=predictions.weight)
            marks.append(Rule("y", positive_share, "guessing"))
        panel = Panel(marks, Axis("recall", "share"), Axis("precision", "share"))
        yield Chart("pr", "Precision-recall curve", caption + _one_against_rest_note(predictions), [panel])
    yield _calibration(predictions)
    yield _confusion(predictions)


def threshold_chart(predictions: Predictions, threshold: float, rows: str) -> Chart:
    """Scores along the decision threshold, with the one in use marked. `rows` says which rows they are."""
    sweep = threshold_sweep(predictions)
    names = ("precision", "recall", "specificity", "f1")
    marks: list[Mark] = [Line(sweep.thresholds, getattr(sweep, name), name, index) for index, name in enumerate(names)]
    panel = Panel([*marks, Rule("x", threshold, "in use")], Axis("threshold", "share"), Axis("score", "share"))
    caption = f"A probability above {threshold:.3g} counts as '{predictions.task.positive}'. Drawn from {rows}."
    return Chart("threshold", "Threshold trade-off", caption, [panel])


def _commonest(predictions: Predictions, most: int) -> list[int]:
    counts = np.bincount(predictions.actual, minlength=len(predictions.task.classes))
    return sorted(np.argsort(-counts, kind="stable")[:most].tolist())


def _diagonal() -> Line:
    return Line([0, 1], [0, 1], colour=None, style="guide")


def _curve_lines(predictions: Predictions, kind: Literal["roc", "pr"]) -> list[Line]:
    labels = [predictions.task.classes[label] for label in _commonest(predictions, MAX_SERIES)]
    shown = {kind: ""} if predictions.task.kind == "binary" else {f"{kind}:{label}": label for label in labels}
    found = curves(predictions, kind)
    return [
        Line(found[key].x, found[key].y, label, colour, "steps" if kind == "pr" else "plain")
        for colour, (key, label) in enumerate(shown.items())
        if key in found
    ]


def _one_against_rest_note(predictions: Predictions) -> str:
    if predictions.task.kind == "binary":
        return ""
    if len(predictions.task.classes) > MAX_SERIES:
        return " Each common class is set against the rest."
    return " Each class is set against the rest."


def _calibration(predictions: Predictions) -> Chart:
    bins = calibration_bins(predictions)
    line = Line([each.predicted for each in bins], [each.observed for each in bins], style="dotted")
    x_label = "predicted probability" if predictions.task.kind == "binary" else "probability of the likeliest class"
    caption = "On the diagonal, probabilities mean what they say. The smallest bin, the least certain, has "
    panel = Panel([_diagonal(), line], Axis(x_label, "share"), Axis("share that came true", "share"))
    fewest = min(each.rows for each in bins)
    return Chart("calibration", "Calibration", f"{caption}{fewest:,} of the {len(predictions):,} rows.", [panel])


def _confusion(predictions: Predictions) -> Chart:
    counts = np.array(confusion(predictions).counts)
    shown = _commonest(predictions, _MAX_CONFUSED_CLASSES)
    totals = counts.sum(axis=1, keepdims=True)
    cells = np.ix_(shown, shown)
    shares = counts / np.where(totals > 0, totals, 1)
    written = counts[cells] if len(shown) <= _MAX_WRITTEN_CLASSES else None
    heatmap = Heatmap([predictions.task.classes[label] for label in shown], shares[cells], values=written)
    caption = "Shaded by the share of each actual class. Correct predictions lie on the diagonal."
    if len(shown) < len(counts):
        caption += f" The {len(shown)} commonest of {len(counts):,} classes."
    return Chart("confusion", "Confusion matrix", caption, [Panel([heatmap], Axis("predicted"), Axis("actual"))])


def residual_charts(predictions: Predictions) -> Iterator[Chart]:
    """Actual against predicted values, and the residuals: by prediction, as a histogram and as a Q-Q plot."""
    from scipy.special import ndtri

    errors = predictions.actual - predictions.output
    kept = sample_positions(len(predictions), MAX_POINTS)
    shown = predictions.take(kept)
    note = sample_note(len(kept), len(predictions))
    ends = [min(shown.actual.min(), shown.output.min()), max(shown.actual.max(), shown.output.max())]
    diagonal = Line(ends, ends, colour=None, style="guide")
    panel = Panel([Points(shown.output, shown.actual), diagonal], Axis("predicted"), Axis("actual"))
    yield Chart("predicted", "Actual against predicted", f"A perfect model lies on the diagonal.{note}", [panel])

    residual = Axis("residual (actual - predicted)")
    panel = Panel([Points(shown.output, errors[kept]), Rule("y", 0)], Axis("predicted"), residual)
    caption = "A curve means a missed pattern; a funnel means that errors grow with the prediction."
    yield Chart("residuals", "Residuals", caption + note, [panel])

    panel = Panel([histogram(errors), Rule("x", 0)], residual, Axis("rows", "whole"))
    yield Chart("residual-sizes", "Size of the residuals", "A centre away from zero is a bias.", [panel])

    count = min(len(predictions), _QUANTILES)
    shares = (np.arange(count) + 0.5) / count
    normal = ndtri(shares)
    expected = Line(normal, errors.mean() + errors.std() * normal, colour=None, style="guide")
    observed = Points(normal, np.quantile(errors, shares, method="hazen"))
    panel = Panel([observed, expected], Axis("normal quantile"), residual)
    caption = "Ends that bend away from the line mean more large errors than a normal distribution has."
    yield Chart("residual-quantiles", "Normal quantile plot", caption, [panel])
