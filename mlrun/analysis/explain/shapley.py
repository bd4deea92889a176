"""SHAP values for `explain`: those behind `predict --reasons`, refined by sampling where one row is asked for."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.analysis.decoding import decode_value
from mlrun.analysis.explain.columns import rank_importances
from mlrun.core.rows import Array, Rows, sample_size
from mlrun.core.wording import bounded
from mlrun.pipeline.statistics import sample_rows
from mlrun.predictor.predictor import Predictor
from mlrun.predictor.reasons.approximate import MOST_COLUMNS_TRIED_WELL
from mlrun.predictor.reasons.exact import ExactShap
from mlrun.predictor.reasons.explainer import record_background
from mlrun.predictor.reasons.sampling import sample_shapley
from mlrun.results.explanation import Contribution, Importance, RowExplanation

_MIN_ROWS = 10
_MAX_ROWS = 500
_MAX_CELLS = 10_000_000
_TARGET_UNITS = "the target's units"
# Differences below this share of the values' size, or below this probability, are rounding errors.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class ShapValues:
    """Each column's SHAP values and the base values, all of shape (rows, outputs), on the scale that `scale` names."""

    columns: dict[str, Array]
    base: Array
    scale: str

    def importances(self) -> list[Importance]:
        """Each column's mean absolute SHAP value, largest first."""
        return rank_importances({name: (float(np.abs(values).mean()), None) for name, values in self.columns.items()})


def shap_values(predictor: Predictor, rows: Rows, training_rows: Rows, seed: int, threads: int) -> ShapValues:
    """SHAP values for a sample of `rows`."""
    if predictor.background is None:
        predictor = replace(predictor, background=record_background(predictor, training_rows))
    task = predictor.task
    names = predictor.schema.inputs
    width = max(predictor.learner.feature_count, len(names)) * max(len(task.classes), 1)
    rows = replace(sample_rows(rows, sample_size(width, _MAX_CELLS, _MIN_ROWS, _MAX_ROWS), seed), target=None)
    output = predictor.output(rows, threads)
    explained = predictor.explainer.explained_outputs(output)
    method = predictor.explainer.method(threads)

    def by_column(values: Array, base: Array, scale: str) -> ShapValues:
        return ShapValues(dict(zip(names, np.moveaxis(values, 2, 0), strict=True)), base, scale)

    if isinstance(method, ExactShap):
        values, base = method.of_scores(rows, threads)
        # One row may match by chance, as a probability near 0 does under any calibration.
        probe = predictor.probe.as_rows(predictor.schema)
        scale = _matching_scale(*method.of_scores(probe, threads), predictor.output(probe, threads))
        if scale and _matching_scale(values, base, output):
            return by_column(values, base, scale)
        found = method.in_output_units(values, base, output, explained)
    elif len(rows) == 1 and len(names) <= MOST_COLUMNS_TRIED_WELL:
        found = sample_shapley(predictor, rows, method.background, explained[0], seed, threads)
    else:
        found = predictor.explainer.attribute(rows, output, threads)
    scale = "probability" if task.is_classification else _TARGET_UNITS
    return by_column(found.contributions[:, None], found.base[:, None], scale)


def _matching_scale(values: Array, base: Array, output: Array) -> str | None:
    """The scale on which the model's scores already are the output, if there is a usual one."""
    from scipy.special import expit, softmax

    total = base + values.sum(axis=2)
    if output.ndim == 1:
        scale = _TARGET_UNITS
        matches = np.allclose(total[:, 0], output, rtol=0, atol=_ROUNDING * np.abs(values).sum(axis=2).max())
    elif total.shape[1] == 1:
        scale = "log-odds"
        matches = np.allclose(expit(total[:, 0]), output[:, 1], rtol=0, atol=_ROUNDING)
    else:
        scale = "the model's class scores"
        matches = np.allclose(softmax(total, axis=1), output, rtol=0, atol=_ROUNDING)
    return scale if matches else None


def row_explanation(shap: ShapValues, predictor: Predictor, row: Rows, number: int) -> RowExplanation:
    """One row's SHAP values, largest first: for the positive class, or among several for the predicted one."""
    task = predictor.task
    predictions = predictor.predictions(row)
    [predicted] = predictions.predicted.tolist()
    explained = 1 if task.kind == "binary" else predicted
    index = explained if shap.base.shape[1] > 1 else 0
    cells = {
        feature.name: decode_value(value, feature) for feature, value in zip(row.features, row.values[0], strict=True)
    }
    cells |= {name: bounded(column[0]) for name, column in row.text.items()}
    parts = [
        Contribution(feature=name, value=cells[name], shap=values[0, index]) for name, values in shap.columns.items()
    ]
    return RowExplanation(
        row=number,
        prediction=task.classes[predicted] if task.classes else predicted,
        label=task.classes[explained] if task.classes else None,
        probability=predictions.output[0, explained] if task.classes else None,
        scale=shap.scale,
        base=shap.base[0, index],
        output=shap.base[0, index] + sum(part.shap for part in parts),
        contributions=sorted(parts, key=lambda part: -abs(part.shap)),
    )
