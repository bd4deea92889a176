"""Explanations that fit the model again in each fold: drop-column importance, and how often a feature is selected."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mlrun.analysis.explain.columns import rank_importances, replace_column
from mlrun.analysis.explain.structure import pipelines
from mlrun.analysis.refits import Refits, mean_and_std
from mlrun.core.errors import UsageError
from mlrun.core.rows import Array, Feature, Rows, column_names, column_values
from mlrun.engine.scoring import as_loss
from mlrun.predictor.learners import FittedPipeline
from mlrun.results.explanation import Importance

_MAX_DROPPED = 100


def drop_column_importances(refits: Refits, columns: Sequence[int]) -> list[Importance]:
    """For each column, how much the folds' loss rises when the model is fitted without it."""
    if len(columns) > _MAX_DROPPED:
        raise UsageError(
            f"drop-column fits every fold again for {len(columns):,} columns, past the limit of {_MAX_DROPPED}.",
            hint="Name some with --feature, or use --method permutation.",
        )

    def losses(rows: Rows) -> Array:
        models = zip(refits.fit([fold.train for fold in refits.folds], rows=rows), refits.folds, strict=True)
        scores = (refits.score(model, rows.take(fold.valid)) for model, fold in models)
        return np.array([as_loss(refits.scorer.primary, score) for score in scores])

    refits.progress.stage("Fitting without each column", len(columns) + 1)
    names = column_names(refits.rows)
    with_every_column = losses(refits.rows)
    return rank_importances(
        {
            names[index]: mean_and_std(losses(_make_constant(refits.rows, index)) - with_every_column)
            for index in columns
        }
    )


def _make_constant(rows: Rows, column: int) -> Rows:
    """A constant column says as little as an absent one, and steps or constraints that name it still find it."""
    cells = column_values(rows, column)
    is_present = cells != "" if cells.dtype == object else ~np.isnan(cells)
    first_present = cells[is_present.argmax()]
    return replace_column(rows, column, np.full(len(rows), first_present, dtype=cells.dtype))


def selection_frequencies(refits: Refits) -> list[Importance]:
    """The share of folds in which each feature reached the model, and was given a weight if that is linear."""
    refits.progress.stage("Fitting each fold")
    counts: Counter[str] = Counter()
    seen = set()
    for model in refits.fit([fold.train for fold in refits.folds]):
        members = [pipeline for pipeline, _ in pipelines(model.learner)]
        used = dict.fromkeys(feature for pipeline in members for feature in _used_features(pipeline))
        counts.update(list(dict.fromkeys(feature.name for feature in used)))
        seen |= {source for feature in used for source in feature.sources}
    counts.update({name: 0 for name in column_names(refits.rows) if name not in seen})
    return rank_importances({name: (count / len(refits.folds), None) for name, count in counts.items()})


def _used_features(pipeline: FittedPipeline) -> list[Feature]:
    linear = pipeline.models[0].coefficients()
    features = pipeline.steps.features
    if linear is None:
        return list(features)
    weights, _ = linear
    return [features[index] for index in np.flatnonzero(weights.any(axis=0))]
