"""SHAP values: the boosters' own, exact ones for linear models, and the shap library's for every other model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from mlrun.analysis.decoding import decode_value
from mlrun.analysis.explain.columns import column_names, column_values, rank_importances, sum_by_column
from mlrun.analysis.explain.structure import only_pipeline
from mlrun.core.errors import UsageError
from mlrun.core.rows import Array, Rows, dense, sample_size
from mlrun.core.task import Task
from mlrun.core.wording import bounded
from mlrun.pipeline.statistics import sample_rows
from mlrun.predictor.learners import FittedPipeline
from mlrun.predictor.predictor import Predictor
from mlrun.predictor.retransformation import MeanByFeatures
from mlrun.results.explanation import Contribution, Importance, RowExplanation

_MAX_ROWS = 500
_MAX_CELLS = 10_000_000
_ROWS_FOR_MEANS = 10_000
_TARGET_UNITS = "the target's units"
# Differences below this share of a standard deviation, or below this probability, are rounding errors.
_ROUNDING = 1e-6
_PROBABILITY_ROUNDING = 1e-5
# For the library, which predicts every background row twice for each column of each explained row.
_BACKGROUND_ROWS = 30
_MAX_PREDICTED_ROWS = 150_000
_MIN_ROWS = 10
_MAX_COLUMNS = 250
_ORDERINGS_FOR_ONE_ROW = 8


@dataclass(frozen=True)
class ShapValues:
    """Each column's SHAP values and the base values, all of shape (rows, outputs), on the scale that `scale` names."""

    columns: dict[str, Array]
    base: Array
    scale: str

    def importances(self) -> list[Importance]:
        """Each column's mean absolute SHAP value, largest first."""
        return rank_importances({name: (float(np.abs(values).mean()), None) for name, values in self.columns.items()})


def shap_values(predictor: Predictor, rows: Rows, background: Rows, seed: int, threads: int) -> ShapValues:
    """SHAP values for a sample of `rows`. `background` are the rows that the model was trained on."""
    width = predictor.learner.feature_count * max(len(predictor.task.classes), 1)
    most = sample_size(width, _MAX_CELLS, _MIN_ROWS, _MAX_ROWS)
    rows = sample_rows(rows, most, seed)
    if (own := _from_model(predictor, rows, background, most, seed, threads)) is not None:
        return own
    return _from_shap_library(predictor, rows, background, seed, threads)


def _output_scale(task: Task) -> str:
    return "probability" if task.is_classification else _TARGET_UNITS


def _from_model(
    predictor: Predictor, rows: Rows, background: Rows, most: int, seed: int, threads: int
) -> ShapValues | None:
    """The model's own SHAP values, if it has any, on a scale where they add up to the saved predictor's output."""
    pipeline = only_pipeline(predictor.learner)
    if pipeline is None:
        return None
    # The training rows show how the model's scores become its output, which a single row cannot.
    parts = (rows, sample_rows(background, most, seed))
    found = _values_of_scores(pipeline, parts, sample_rows(background, _ROWS_FOR_MEANS, seed), threads)
    if found is None:
        return None
    values, base = found
    output = np.concatenate([predictor.output(part, threads) for part in parts])
    output, by_factors = _without_mean_factors(predictor, parts, output)
    scale = _matching_scale(base + values.sum(axis=2), output)
    if scale is None:
        values, base = _in_output_units(values, base, output)
        scale = _output_scale(predictor.task)
    columns = sum_by_column(pipeline.steps.features, np.moveaxis(values[: len(rows)], 2, 0))
    for name, added in by_factors.items():
        columns[name] = columns.get(name, 0) + added[: len(rows), None]
    return ShapValues(columns, base[: len(rows)], scale)


def _without_mean_factors(predictor: Predictor, parts: Sequence[Rows], output: Array) -> tuple[Array, dict[str, Array]]:
    """The output at typical factors of the mean correction, and what each column's own factor adds to that.

    The model's scores know nothing of these factors. The last part holds the typical rows.
    """
    from scipy.special import exprel

    correction = predictor.postprocessor.calibration
    if not isinstance(correction, MeanByFeatures):
        return output, {}
    by_part = [correction.log_factors(part) for part in parts]
    logs = {
        name: np.concatenate([part[name] for part in by_part]) - typical.mean() for name, typical in by_part[-1].items()
    }
    total = np.sum([*logs.values()], axis=0)
    plain = output / np.exp(total)
    return plain, {name: plain * exprel(total) * own for name, own in logs.items()}


def _values_of_scores(
    pipeline: FittedPipeline, parts: Sequence[Rows], typical: Rows, threads: int
) -> tuple[Array, Array] | None:
    """For the rows of all parts: values (rows, scores, features) and bases (rows, scores) of the model's scores."""
    [model] = pipeline.models
    prepared = [pipeline.steps.transform(part) for part in parts]
    if linear := model.coefficients():
        weights, intercepts = linear
        means = np.asarray(pipeline.steps.transform(typical).values.mean(axis=0)).ravel()
        distances = np.concatenate([dense(part.values) for part in prepared]) - means
        base = intercepts + weights @ means
        return distances[:, None, :] * weights, np.tile(base, (len(distances), 1))
    pieces = []
    for part in prepared:
        if (piece := model.shap_values(part, threads)) is None:
            return None
        pieces.append(piece)
    native = np.concatenate(pieces, dtype=float)
    # The boosters put the base value after the features' values.
    return native[:, :, :-1], native[:, :, -1]


def _matching_scale(total: Array, output: Array) -> str | None:
    """The scale on which the scores already are the output, if there is a usual one."""
    from scipy.special import expit, softmax

    if output.ndim == 1:
        scale = _TARGET_UNITS
        matches = np.allclose(total[:, 0], output, rtol=0, atol=_ROUNDING * output.std())
    elif total.shape[1] == 1:
        scale = "log-odds"
        matches = np.allclose(expit(total[:, 0]), output[:, 1], rtol=0, atol=_PROBABILITY_ROUNDING)
    else:
        scale = "the model's class scores"
        matches = np.allclose(softmax(total, axis=1), output, rtol=0, atol=_PROBABILITY_ROUNDING)
    return scale if matches else None


def _in_output_units(values: Array, base: Array, output: Array) -> tuple[Array, Array]:
    """Carry SHAP values and bases from the model's own scores to the output that `predict` gives.

    Calibration, a transformed target or a link function lies between the two. None of them is looked up: the curve
    from score to output is read off the saved predictor's answers, so the values add up whatever it does.
    """
    total = base + values.sum(axis=2)
    if base.shape[1] > 1:
        values, base, total = _one_against_rest(values, base)
    # Two classes have one score, which is the second's.
    outputs = output.reshape(len(output), -1)[:, -base.shape[1] :]
    each = [
        _rescale(values[:, index], base[:, index], total[:, index], outputs[:, index]) for index in range(base.shape[1])
    ]
    scaled, bases = zip(*each, strict=True)
    return np.stack(scaled, axis=1), np.stack(bases, axis=1)


def _from_shap_library(predictor: Predictor, rows: Rows, background: Rows, seed: int, threads: int) -> ShapValues:
    names = column_names(rows)
    if len(names) > _MAX_COLUMNS:
        problem = f"SHAP values for this model are limited to {_MAX_COLUMNS} columns, and it has {len(names):,}."
        raise UsageError(problem, hint="Use --method permutation, or a booster or linear model, which have their own.")
    if find_spec("shap") is None:
        hint = 'Install it with `pip install ".[shap]"`, or use --method permutation.'
        raise UsageError("Only a single booster or linear model gives SHAP values without the shap library.", hint=hint)
    import shap

    background = sample_rows(background, _BACKGROUND_ROWS, seed)
    calls = 2 * len(names) + 1
    affordable = _MAX_PREDICTED_ROWS // (calls * len(background))
    rows = sample_rows(rows, max(_MIN_ROWS, affordable), seed)
    pools = [np.concatenate([column_values(part, index) for part in (rows, background)]) for index in range(len(names))]

    # The library mixes row numbers in place of values, so that text and missing cells are mixed like any other.
    def output(numbers: Array) -> Array:
        mixed = rows.take(np.zeros(len(numbers), dtype=np.intp))
        for index, pool in enumerate(pools):
            column_values(mixed, index)[:] = pool[numbers[:, index].astype(np.intp)]
        return predictor.output(replace(mixed, target=None), threads).reshape(len(numbers), -1)

    numbers = np.repeat(np.arange(len(pools[0]), dtype=float)[:, None], len(names), axis=1)
    explainer = shap.PermutationExplainer(output, numbers[len(rows) :], seed=seed)
    evaluations = calls * (_ORDERINGS_FOR_ONE_ROW if len(rows) == 1 else 1)
    found = explainer(numbers[: len(rows)], max_evals=evaluations, batch_size=calls, silent=True)
    outputs = slice(1 if predictor.task.kind == "binary" else 0, None)
    values = found.values.reshape(len(rows), len(names), -1)[:, :, outputs]
    columns = dict(zip(names, np.moveaxis(values, 1, 0), strict=True))
    scale = _output_scale(predictor.task)
    return ShapValues(columns, found.base_values.reshape(len(rows), -1)[:, outputs], scale)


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
        Contribution(feature=name, value=cells.get(name, ""), shap=values[0, index])
        for name, values in shap.columns.items()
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


def _one_against_rest(values: Array, base: Array) -> tuple[Array, Array, Array]:
    """From class scores to each class's margin over the others, which is its log-odds under a softmax.

    `values` has shape (rows, classes, features) and `base` (rows, classes). Gives the values, base and total margins.
    """
    total = base + values.sum(axis=2)
    return values - _mean_of_rivals(values, (base + total) / 2), _margins(base), _margins(total)


def _margins(scores: Array) -> Array:
    """Each class's score less the log-sum-exp of the others'."""
    from scipy.special import logsumexp

    is_top, without_top = _split_off_top(scores)
    overall = logsumexp(scores, axis=1, keepdims=True)
    of_others = overall + np.log1p(-np.exp(without_top - overall))
    return scores - np.where(is_top, logsumexp(without_top, axis=1, keepdims=True), of_others)


def _mean_of_rivals(values: Array, scores: Array) -> Array:
    """For each class, the mean of the other classes' values, weighted by the softmax of their scores."""
    from scipy.special import softmax

    is_top, without_top = _split_off_top(scores)
    shares = softmax(scores, axis=1)
    own_shares = np.where(is_top, 0, shares)[:, :, None]
    means = (shares[:, None, :] @ values - own_shares * values) / (1 - own_shares)
    return np.where(is_top[:, :, None], softmax(without_top, axis=1)[:, None, :] @ values, means)


def _split_off_top(scores: Array) -> tuple[Array, Array]:
    """A mask of each row's top class, and the scores with minus infinity for it.

    A sum over the other classes is the total less a class's own part, which spares a table of classes by classes.
    Only for the top class can that difference lose its digits.
    """
    is_top = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    return is_top, np.where(is_top, -np.inf, scores)


def _rescale(values: Array, base: Array, total: Array, output: Array) -> tuple[Array, Array]:
    """The values (rows, features) and base of one output, in its units. `total` is each row's own score.

    A row's values are multiplied by the slope of the curve between the base and that row, as in DeepLIFT's rescale
    rule. This keeps their proportions, and is exact where the curve is a line.
    """
    direction = -1 if (total - total.mean()) @ (output - output.mean()) < 0 else 1
    scores = np.sort(total)
    outputs = np.sort(output)[::direction]
    new_base = np.interp(base, scores, outputs)
    rise = np.interp(total, scores, outputs) - new_base
    run = total - base
    overall_slope = direction * output.std()
    if total.std():
        overall_slope /= total.std()
    is_off_base = np.abs(run) > _ROUNDING * total.std()
    slope = np.divide(rise, run, out=np.full(len(run), overall_slope), where=is_off_base)
    scaled = values * slope[:, None]

    # Among several classes one score does not quite decide the output. What remains is shared by size.
    remainder = output - new_base - scaled.sum(axis=1)
    sizes = np.abs(values).sum(axis=1)
    share = np.divide(remainder, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    scaled += np.abs(values) * share[:, None]
    return scaled, np.where(sizes > 0, new_base, output)
