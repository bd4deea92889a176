"""SHAP values: the boosters' own, exact ones for linear models, and the shap library's for every other model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from mlrun.analysis.explain.columns import by_column, cells_of, column_names, ranked
from mlrun.analysis.explain.rescaling import against_other_classes, rescaled
from mlrun.analysis.explain.structure import only_pipeline
from mlrun.analysis.readable import readable
from mlrun.core.errors import UsageError
from mlrun.core.rows import Array, Rows
from mlrun.pipeline.stages import dense
from mlrun.pipeline.statistics import sampled
from mlrun.predictor.learners import FittedPipeline
from mlrun.predictor.predictor import Predictor
from mlrun.predictor.retransformation import MeanByFeatures
from mlrun.results.explanation import Contribution, Importance, RowExplanation

_MOST_ROWS = 500
_MOST_CELLS = 10_000_000
_ROWS_FOR_MEANS = 10_000
_PROBABILITY, _TARGET_UNITS = "probability", "the target's units"
# For the library, which predicts every background row twice for each column of each explained row.
_BACKGROUND_ROWS = 30
_PREDICTED_ROWS = 150_000
_FEWEST_ROWS = 10
_MOST_COLUMNS = 250
_ORDERINGS_FOR_ONE_ROW = 8


@dataclass(frozen=True)
class Shares:
    """Each column's values and the base values, all of shape (rows, outputs)."""

    columns: dict[str, Array]
    base: Array
    scale: str

    def importances(self) -> list[Importance]:
        return ranked({name: (float(np.abs(values).mean()), None) for name, values in self.columns.items()})


def shap_shares(predictor: Predictor, rows: Rows, background: Rows, seed: int, threads: int) -> Shares:
    """For a sample of `rows`. `background` are the rows that the model was trained on."""
    width = predictor.learner.feature_count * max(len(predictor.task.classes), 1)
    most = int(np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))
    rows = sampled(rows, most, seed)
    own = _own(predictor, rows, background, most, seed, threads)
    return own or _by_library(predictor, rows, background, seed, threads)


def _own(predictor: Predictor, rows: Rows, background: Rows, most: int, seed: int, threads: int) -> Shares | None:
    """From the model itself, on a scale where they add up to the saved predictor's output."""
    pipeline = only_pipeline(predictor.learner)
    if pipeline is None:
        return None
    # The training rows show how the model's scores become its output, which a single row cannot.
    parts = (rows, sampled(background, most, seed))
    found = _score_values(pipeline, parts, sampled(background, _ROWS_FOR_MEANS, seed), threads)
    if found is None:
        return None
    values, base = found
    output = np.concatenate([predictor.output(part, threads) for part in parts])
    output, by_factors = _without_mean_factors(predictor, parts, output)
    scale = _matching_scale(base + values.sum(axis=2), output)
    if scale is None:
        values, base = _in_output_units(values, base, output)
        scale = _PROBABILITY if predictor.task.is_classification else _TARGET_UNITS
    columns = by_column(pipeline.steps.features, np.moveaxis(values[: len(rows)], 2, 0))
    for name, added in by_factors.items():
        columns[name] = columns.get(name, 0) + added[: len(rows), None]
    return Shares(columns, base[: len(rows)], scale)


def _without_mean_factors(predictor: Predictor, parts: Sequence[Rows], output: Array) -> tuple[Array, dict[str, Array]]:
    """The output at typical factors of the mean correction, and what each column's own factor adds to that.

    The model's scores know nothing of these factors. The last part holds the typical rows.
    """
    from scipy.special import exprel

    correction = predictor.finish.calibration
    if not isinstance(correction, MeanByFeatures):
        return output, {}
    each = [correction.log_factors(part) for part in parts]
    logs = {name: np.concatenate([part[name] for part in each]) - typical.mean() for name, typical in each[-1].items()}
    total = np.sum([*logs.values()], axis=0)
    plain = output / np.exp(total)
    return plain, {name: plain * exprel(total) * own for name, own in logs.items()}


def _score_values(
    pipeline: FittedPipeline, parts: Sequence[Rows], typical: Rows, threads: int
) -> tuple[Array, Array] | None:
    """For the rows of all parts: values (rows, scores, features) and bases (rows, scores) of the model's scores."""
    [model], prepared = pipeline.models, [pipeline.steps.transform(part) for part in parts]
    if linear := model.coefficients():
        weights, intercepts = linear
        means = np.asarray(pipeline.steps.transform(typical).values.mean(axis=0)).ravel()
        distances = np.concatenate([dense(part.values) for part in prepared]) - means
        return distances[:, None, :] * weights, np.tile(intercepts + weights @ means, (len(distances), 1))
    pieces = []
    for part in prepared:
        if (piece := model.shap_values(part, threads)) is None:
            return None
        pieces.append(piece)
    native = np.concatenate(pieces, dtype=float)
    return native[:, :, :-1], native[:, :, -1]


def _matching_scale(total: Array, output: Array) -> str | None:
    """The scale on which the scores already are the output, if there is a usual one."""
    from scipy.special import expit, softmax

    if output.ndim == 1:
        return _TARGET_UNITS if np.allclose(total[:, 0], output, rtol=0, atol=1e-6 * output.std()) else None
    if total.shape[1] == 1:
        return "log-odds" if np.allclose(expit(total[:, 0]), output[:, 1], rtol=0, atol=1e-5) else None
    return "the model's class scores" if np.allclose(softmax(total, axis=1), output, rtol=0, atol=1e-5) else None


def _in_output_units(values: Array, base: Array, output: Array) -> tuple[Array, Array]:
    total = base + values.sum(axis=2)
    if base.shape[1] > 1:
        values, base, total = against_other_classes(values, base)
    # Two classes have one score, which is the second's.
    outputs = output.reshape(len(output), -1)[:, -base.shape[1] :]
    each = [rescaled(values[:, at], base[:, at], total[:, at], outputs[:, at]) for at in range(base.shape[1])]
    moved, bases = zip(*each, strict=True)
    return np.stack(moved, axis=1), np.stack(bases, axis=1)


def _by_library(predictor: Predictor, rows: Rows, background: Rows, seed: int, threads: int) -> Shares:
    names = column_names(rows)
    if len(names) > _MOST_COLUMNS:
        problem = f"SHAP values for this model are limited to {_MOST_COLUMNS} columns, and it has {len(names):,}."
        raise UsageError(problem, hint="Use --method permutation, or a booster or linear model, which have their own.")
    if find_spec("shap") is None:
        hint = 'Install it with `pip install ".[shap]"`, or use --method permutation.'
        raise UsageError("Only a single booster or linear model gives SHAP values without the shap library.", hint=hint)
    import shap

    background, calls = sampled(background, _BACKGROUND_ROWS, seed), 2 * len(names) + 1
    rows = sampled(rows, max(_FEWEST_ROWS, _PREDICTED_ROWS // (calls * len(background))), seed)
    pools = [np.concatenate([cells_of(part, at) for part in (rows, background)]) for at in range(len(names))]

    # The library mixes row numbers in place of values, so that text and missing cells are mixed like any other.
    def output(numbers: Array) -> Array:
        mixed = rows.take(np.zeros(len(numbers), dtype=np.intp))
        for at, pool in enumerate(pools):
            cells_of(mixed, at)[:] = pool[numbers[:, at].astype(np.intp)]
        return predictor.output(replace(mixed, target=None), threads).reshape(len(numbers), -1)

    numbers = np.repeat(np.arange(len(pools[0]), dtype=float)[:, None], len(names), axis=1)
    explainer = shap.PermutationExplainer(output, numbers[len(rows) :], seed=seed)
    evaluations = calls * (_ORDERINGS_FOR_ONE_ROW if len(rows) == 1 else 1)
    found = explainer(numbers[: len(rows)], max_evals=evaluations, batch_size=calls, silent=True)
    outputs = slice(1 if predictor.task.kind == "binary" else 0, None)
    values = found.values.reshape(len(rows), len(names), -1)[:, :, outputs]
    columns = dict(zip(names, np.moveaxis(values, 1, 0), strict=True))
    scale = _PROBABILITY if predictor.task.is_classification else _TARGET_UNITS
    return Shares(columns, found.base_values.reshape(len(rows), -1)[:, outputs], scale)


def row_explanation(shares: Shares, predictor: Predictor, row: Rows, number: int) -> RowExplanation:
    """Of the positive class, or among several classes of the predicted one."""
    task, predictions = predictor.task, predictor.predictions(row)
    [predicted] = predictions.predicted.tolist()
    explained = 1 if task.kind == "binary" else predicted
    at = explained if shares.base.shape[1] > 1 else 0
    cells = {feature.name: readable(value, feature) for feature, value in zip(row.features, row.values[0], strict=True)}
    cells |= {name: column[0] for name, column in row.text.items()}
    parts = [
        Contribution(feature=name, value=cells.get(name, ""), shap=of[0, at]) for name, of in shares.columns.items()
    ]
    return RowExplanation(
        row=number,
        prediction=task.classes[predicted] if task.classes else predicted,
        label=task.classes[explained] if task.classes else None,
        probability=predictions.output[0, explained] if task.classes else None,
        scale=shares.scale,
        base=shares.base[0, at],
        output=shares.base[0, at] + sum(part.shap for part in parts),
        contributions=sorted(parts, key=lambda part: -abs(part.shap)),
    )
