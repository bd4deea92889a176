"""The decision surface of a model with two features."""

import numpy as np

from mlrun.analysis.report.sampling import MOST_SERIES, coloured_points, sample, sample_remark
from mlrun.core.predictions import decide
from mlrun.core.rows import Array, Feature, Rows
from mlrun.predictor.predictor import Predictor
from mlrun.results.charts import Axis, Chart, Mark, Panel, Points, Surface

_STEPS = 120
_MOST_LEVELS = 30
_MOST_POINTS = 600


def has_surface(rows: Rows) -> bool:
    return (
        len(rows.features) == 2
        and not rows.text
        and all(len(feature.levels) <= _MOST_LEVELS for feature in rows.features)
        and bool(np.isfinite(rows.values).all(axis=1).any())
    )


def surface_chart(rows: Rows, predictor: Predictor) -> Chart:
    complete = np.flatnonzero(np.isfinite(rows.values).all(axis=1))
    shown, task = rows.take(complete[sample(len(complete), _MOST_POINTS)]), predictor.task
    x, y = (_steps(feature, values) for feature, values in zip(rows.features, shown.values.T, strict=True))
    grid = np.column_stack([each.ravel() for each in np.meshgrid(x, y)])
    output = predictor.output(Rows(grid, rows.features))
    predicted = decide(task, output, predictor.finish.threshold).reshape(len(y), len(x))
    across, up = shown.values.T
    marks: list[Mark]
    if task.is_classification:
        names = dict(enumerate(task.classes[:MOST_SERIES]))
        marks = [Surface(x, y, predicted), *coloured_points(across, up, shown.y, names)]
        caption = "The background is the predicted class. Points are rows, training rows included, by actual class."
    else:
        marks = [Surface(x, y, predicted, f"predicted {predictor.schema.target}"), Points(across, up, colour=None)]
        caption = "The background is the prediction. Far from the points, which are rows, it is guesswork."
    axes = [Axis(each.name, "date" if each.type == "date" else "number", each.levels) for each in rows.features]
    caption += sample_remark(len(shown), len(complete))
    return Chart("surface", "Decision surface", caption, [Panel(marks, axes[0], axes[1])])


def _steps(feature: Feature, values: Array) -> Array:
    if feature.type == "categorical":
        return np.arange(len(feature.levels), dtype=float)
    margin = 0.04 * np.ptp(values) or 0.5
    return np.linspace(values.min() - margin, values.max() + margin, _STEPS)
