"""What can be read off the fitted model itself: impurity importances, coefficients and a tree's rules."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mlrun.analysis.explain.columns import by_column, ranked, with_cells
from mlrun.core.errors import UsageError
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.pipeline.stages import dense
from mlrun.predictor.learners import Average, FittedPipeline, Learner, Stack, Vote
from mlrun.predictor.predictor import Predictor
from mlrun.results.explanation import Importance, Weight

_ANY_MODEL = "--method permutation and --method shap work for any model."


def pipelines(learner: Learner, share: float = 1.0) -> list[tuple[FittedPipeline, float]]:
    """The single models inside, each with its share of the whole. A stack's members count alike."""
    if isinstance(learner, FittedPipeline):
        return [(learner, share)]
    if isinstance(learner, Vote):
        return pipelines(learner.member, share)
    assert isinstance(learner, Average | Stack)
    weights = (isinstance(learner, Average) and learner.weights) or (1.0,) * len(learner.members)
    members = zip(learner.members, weights, strict=True)
    return [each for member, weight in members for each in pipelines(member, share * weight / sum(weights))]


def only_pipeline(learner: Learner) -> FittedPipeline | None:
    """The learner, if it is one model and nothing else."""
    if isinstance(learner, Average) and len(learner.members) == 1:
        return only_pipeline(learner.members[0])
    return learner if isinstance(learner, FittedPipeline) and len(learner.models) == 1 else None


def impurity_importances(learner: Learner, name: str) -> tuple[list[Importance], float]:
    """Shares that add up to 1, and the share of the ensemble that consists of trees."""
    totals: dict[str, float] = defaultdict(float)
    covered = 0.0
    for pipeline, share in pipelines(learner):
        for model in pipeline.models:
            if (gains := model.importances()) is not None:
                covered += share / len(pipeline.models)
                for column, gain in by_column(pipeline.steps.features, gains / (gains.sum() or 1)).items():
                    totals[column] += float(gain) * share / len(pipeline.models)
    if not covered:
        raise UsageError(f"impurity reads the gains of a model's trees, and {name} records none.", hint=_ANY_MODEL)
    return ranked({column: (total / covered, None) for column, total in totals.items()}), covered


def coefficients(learner: Learner, rows: Rows, task: Task, name: str) -> tuple[list[Weight], list[Importance]]:
    """The weights with any scaling undone, and each term's effect for one standard deviation."""
    pipeline = only_pipeline(learner)
    linear = pipeline.models[0].coefficients() if pipeline else None
    if pipeline is None or linear is None:
        raise UsageError(f"coefficients needs a single linear model, and this run's is {name}.", hint=_ANY_MODEL)
    (weights, intercepts), prepared = linear, pipeline.steps.transform(rows)
    if task.kind == "binary" and len(weights) == 2:
        weights, intercepts = weights[1:] - weights[:1], intercepts[1:] - intercepts[:1]
    effects = np.abs(weights).mean(axis=0) * _deviations(prepared)
    slopes, offsets = _scaling(rows, prepared)
    table = np.column_stack([intercepts + weights @ offsets, weights * slopes])
    labels = task.classes if len(table) > 1 else (None,)
    listed = [
        Weight(term=term, label=label, coefficient=value)
        for label, values in zip(labels, table, strict=True)
        for term, value in zip(["intercept", *prepared.names], values, strict=True)
    ]
    return listed, ranked({term: (effect, None) for term, effect in zip(prepared.names, effects, strict=True)})


def _deviations(rows: Rows) -> Array:
    if isinstance(rows.values, np.ndarray):
        return rows.values.std(axis=0)
    means, squares = (np.asarray(each.mean(axis=0)).ravel() for each in (rows.values, rows.values.power(2)))
    return np.sqrt(np.maximum(squares - means**2, 0))


def _scaling(rows: Rows, prepared: Rows) -> tuple[Array, Array]:
    """For each feature that is a straight-line function of its column, that line; for others, the identity."""
    slopes, offsets = np.ones(len(prepared.features)), np.zeros(len(prepared.features))
    numbers = {feature.name: at for at, feature in enumerate(rows.features) if feature.type == "numeric"}
    for place, name in enumerate(prepared.names):
        if name not in numbers:
            continue
        raw, made = rows.values[:, numbers[name]], dense(prepared.values[:, place]).ravel()
        raw, made = raw[~np.isnan(raw)], made[~np.isnan(raw)]
        if len(raw) and np.ptp(raw):
            slope = (made[raw.argmax()] - made[raw.argmin()]) / np.ptp(raw)
            offset = made[0] - slope * raw[0]
            if np.allclose(slope * raw + offset, made):
                slopes[place], offsets[place] = slope, offset
    return slopes, offsets


def rules(predictor: Predictor, name: str) -> str:
    pipeline, task = only_pipeline(predictor.learner), predictor.task
    text = pipeline and pipeline.models[0].rules([feature.name for feature in pipeline.steps.features], task)
    if not pipeline or not text:
        hint = "Fit `model: decision_tree` with a small max_depth, or use --method partial-dependence."
        raise UsageError(f"rules needs a single decision tree, and this run's model is {name}.", hint=hint)
    return "\n".join([text, *_code_legends(pipeline, predictor, text)])


def _code_legends(pipeline: FittedPipeline, predictor: Predictor, rules: str) -> Iterator[str]:
    """What the numbers stand for, where a rule compares the codes of a category."""
    names, features, probe = [each.name for each in pipeline.steps.features], predictor.schema.features, predictor.probe
    rows = Rows(probe.values, features, {name: np.array(cells, dtype=object) for name, cells in probe.text.items()})
    for at, feature in enumerate(features):
        if feature.levels and feature.name in names and f"{feature.name} <" in rules:
            slots = np.arange(len(feature.levels))
            made = pipeline.steps.transform(with_cells(rows.take(np.zeros_like(slots)), at, slots))
            codes = sorted(zip(dense(made.values)[:, names.index(feature.name)], feature.levels, strict=True))
            yield f"\n{feature.name} is coded: {', '.join(f'{code:.4g} {level}' for code, level in codes)}"
