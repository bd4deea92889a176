"""Permutation importance: how much worse a model scores when a column, or a set of collinear ones, is shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrun.analysis.explain.columns import column_names, column_values, rank_importances
from mlrun.analysis.refits import mean_and_std
from mlrun.core.progress import Progress
from mlrun.core.rows import Array, Rows
from mlrun.engine.scoring import as_loss
from mlrun.metrics.measures import Measure
from mlrun.predictor.predictor import Predictor
from mlrun.results.explanation import Importance

# The rows that are scored are sampled to keep within these totals over all columns and shuffles.
_MAX_PREDICTED_ROWS = 400_000
_MAX_PREDICTED_CELLS = 500_000_000
_MIN_ROWS = 100
_MIN_ROWS_PER_CLASS = 30
_CELLS_PER_BATCH = 2_000_000

# A column is determined by others when they leave less than this share of its variance: a VIF above 50.
_COLLINEAR_TOLERANCE = 0.02
# Every member of a set has a VIF above this within it. Columns that add only a little would join unrelated sets.
_MEMBER_VIF = 10
# Keeps the correlations of exact combinations invertible.
_RIDGE = 1e-8
_MAX_COLUMNS_FOR_SETS = 2000
_MAX_PARTNERS = 30
# With fewer rows for each partner, any column could be fitted by chance.
_ROWS_PER_PARTNER = 5


@dataclass(frozen=True)
class PermutationImportance:
    """Measures how much a model's loss rises when columns are shuffled, `repeats` times each."""

    # None for clustering, where the loss is the share of rows that change cluster.
    measure: Measure | None
    repeats: int
    seed: int
    threads: int
    progress: Progress

    def compute(
        self, models: Sequence[tuple[Predictor, Rows]], sets: Sequence[Sequence[int]]
    ) -> tuple[list[Importance], int]:
        """The importances over models that each come with their own rows, and how many rows were scored.

        The columns of a set are shuffled together, and each is given the set's importance.
        """
        _, first_rows = models[0]
        names = column_names(first_rows)
        rng = np.random.default_rng(self.seed)
        row_budget = min(_MAX_PREDICTED_ROWS, _MAX_PREDICTED_CELLS // len(names))
        rows_per_shuffle = row_budget // (len(sets) * self.repeats)
        rows_per_model = max(_MIN_ROWS, rows_per_shuffle // len(models))

        self.progress.stage("Shuffling columns", len(sets) * len(models))
        increases = []
        scored = 0
        for predictor, rows in models:
            positions, sample = _stratified_sample(rows, rows_per_model, predictor.task.is_classification, rng)
            # Values are drawn from all the rows, since the sample may overstate rare classes.
            permuted = np.concatenate([rng.permutation(len(rows))[positions] for _ in range(self.repeats)])
            increases.append(list(self._loss_increases(predictor, sample, rows.take(permuted), sets)))
            scored += len(sample)

        summaries = {}
        partners = {}
        for columns, increases_of_set in zip(sets, np.hstack(increases), strict=True):
            for column in columns:
                summaries[names[column]] = mean_and_std(increases_of_set)
                partners[names[column]] = [names[other] for other in columns if other != column]
        importances = [
            each.model_copy(update={"shuffled_with": partners[each.feature]}) for each in rank_importances(summaries)
        ]
        return importances, scored

    def _loss_increases(
        self, predictor: Predictor, rows: Rows, permuted: Rows, sets: Sequence[Sequence[int]]
    ) -> Iterator[Array]:
        """For each set of columns, the increase in loss at each shuffle. Many sets share one call of the model.

        `permuted` supplies the shuffled values: as many rows as `rows`, for each repeat.
        """
        original = predictor.predictions(rows, self.threads)

        def loss(output: Array) -> float:
            if self.measure is None:
                return float(np.mean(output != original.output))
            return as_loss(self.measure, self.measure.score(replace(original, output=output)))

        original_loss = loss(original.output)

        def increase(output: Array) -> float:
            return 0.0 if np.array_equal(output, original.output) else loss(output) - original_loss

        rows_per_set = len(permuted)
        sets_per_batch = max(1, _CELLS_PER_BATCH // (rows_per_set * len(column_names(rows))))
        for start in range(0, len(sets), sets_per_batch):
            batch = sets[start : start + sets_per_batch]
            copies = rows.take(np.tile(np.arange(len(rows)), self.repeats * len(batch)))
            for index, columns in enumerate(batch):
                own_rows = slice(index * rows_per_set, (index + 1) * rows_per_set)
                for column in columns:
                    column_values(copies, column)[own_rows] = column_values(permuted, column)
            outputs = predictor.output(copies, self.threads)
            for shuffles in outputs.reshape(len(batch), self.repeats, *original.output.shape):
                yield np.array([increase(output) for output in shuffles])
            self.progress.advance(len(batch))


def _stratified_sample(rows: Rows, most: int, by_class: bool, rng: np.random.Generator) -> tuple[Array, Rows]:
    """The positions and the rows of a sample. Rare classes keep enough rows, and weights restore their shares."""
    if len(rows) <= most:
        return np.arange(len(rows)), rows
    strata = rows.y if by_class else np.zeros(len(rows), dtype=np.intp)
    counts = np.bincount(strata)
    kept = np.minimum(counts, np.maximum(counts * most // len(rows), _MIN_ROWS_PER_CLASS))
    drawn = [rng.permutation(np.flatnonzero(strata == label))[:count] for label, count in enumerate(kept)]
    positions = np.sort(np.concatenate(drawn))
    sample = rows.take(positions)
    labels = strata[positions]
    weight = counts[labels] / kept[labels]
    if sample.weight is not None:
        weight *= sample.weight
    return positions, replace(sample, weight=weight / weight.mean())


def collinear_sets(rows: Rows) -> list[list[int]]:
    """Disjoint sets of numeric or date columns that nearly determine each other, such as parts and their total.

    Each set holds the positions of two or more columns.
    """
    from scipy.sparse.csgraph import connected_components

    numeric = np.flatnonzero([feature.type != "categorical" for feature in rows.features])
    if not 1 < len(numeric) <= _MAX_COLUMNS_FOR_SETS:
        return []
    values = _complete_rows(rows.values[:, numeric])
    varies = np.ptp(values, axis=0) > 0
    columns = numeric[varies]
    values = values[:, varies]
    if len(columns) < 2:
        return []

    correlation = np.corrcoef(values, rowvar=False) + _RIDGE * np.eye(len(columns))
    precision = np.linalg.inv(correlation)
    # Partial correlations point to a column's partners, but only where there are rows enough to estimate them.
    is_tall = len(values) > 2 * len(columns)
    closeness = np.abs(precision / np.sqrt(np.diag(precision)) if is_tall else correlation)
    most = min(_MAX_PARTNERS, len(values) // _ROWS_PER_PARTNER)
    links = np.zeros(correlation.shape, dtype=bool)
    for column in np.flatnonzero(np.diag(precision) > 1 / _COLLINEAR_TOLERANCE).tolist():
        nearest = np.argsort(-closeness[column], kind="stable")
        candidates = nearest[nearest != column][:most]
        members = np.append(_partners(correlation, column, candidates), column)
        inflation = np.diag(np.linalg.inv(correlation[np.ix_(members, members)]))
        links[column, members] = inflation.min() > _MEMBER_VIF
    count, labels = connected_components(links, directed=False)
    sets = (columns[labels == label].tolist() for label in range(count))
    return [members for members in sets if len(members) > 1]


def _complete_rows(values: Array) -> Array:
    """The complete rows, as filled-in values would hide a relation. The emptiest columns are blanked to keep enough."""
    is_missing = np.isnan(values)
    enough = min(len(values) / 2, 2 * _ROWS_PER_PARTNER * _MAX_PARTNERS)
    is_complete = np.ones(len(values), dtype=bool)
    kept = np.zeros_like(values)
    for column in np.argsort(is_missing.sum(axis=0), kind="stable"):
        narrowed = is_complete & ~is_missing[:, column]
        if narrowed.sum() >= enough:
            is_complete = narrowed
            kept[:, column] = values[:, column]
    return kept[is_complete]


def _partners(correlation: Array, column: int, candidates: Array) -> Array:
    """The candidates that are needed to determine the column, by backward elimination. Empty if all cannot."""
    while len(candidates):
        inverse = np.linalg.inv(correlation[np.ix_(candidates, candidates)])
        weights = inverse @ correlation[candidates, column]
        unexplained = 1 - weights @ correlation[candidates, column]
        if unexplained >= _COLLINEAR_TOLERANCE:
            return candidates[:0]
        costs = np.square(weights) / np.diag(inverse)
        if unexplained + costs.min() >= _COLLINEAR_TOLERANCE:
            break
        candidates = np.delete(candidates, costs.argmin())
    return candidates
