"""Permutation importance: how much worse a model scores when a column, or a set of columns, is shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.progress import Progress
from mlrun.core.rows import Array, Rows, column_names, column_values, sample_size
from mlrun.engine.scoring import as_loss
from mlrun.metrics.measures import Measure
from mlrun.predictor.predictor import Predictor

_MIN_ROWS = 100
_MIN_ROWS_PER_CLASS = 30
_MIN_ROWS_FOR_RARE_CLASSES = 300
# The most cells, of the table or of the output, in one model's sample and in one call of the model.
_CELLS_PER_SAMPLE = 20_000_000
_CELLS_PER_BATCH = 2_000_000

# Models, each with rows that it never saw.
HeldOutModels = Sequence[tuple[Predictor, Rows]]
# The positions of some columns, and for each row that of the row whose values it gets in them.
Shuffle = tuple[Sequence[int] | Array, Array]


@dataclass(frozen=True)
class PermutationImportance:
    """Measures how much a model's loss rises when columns are shuffled, `repeats` times each."""

    # None for clustering, where the loss is the share of rows that change cluster.
    measure: Measure | None
    repeats: int
    # The rows that are scored are sampled to keep within about this many predictions, over all sets and shuffles.
    budget: int
    seed: int
    threads: int
    progress: Progress

    def loss_increases(self, models: HeldOutModels, sets: Sequence[Sequence[int]]) -> tuple[Array, int]:
        """For each set of columns, the increase at every shuffle of every model; and how many rows were scored."""
        rng = np.random.default_rng(self.seed)
        affordable = max(_MIN_ROWS, self.budget // (len(sets) * self.repeats * len(models)))
        rows_per_model = sample_size(_width(*models[0]), _CELLS_PER_SAMPLE, _MIN_ROWS, affordable)

        self.progress.stage("Shuffling columns", len(sets) * self.repeats * len(models))
        increases = []
        scored = 0
        for predictor, rows in models:
            positions, sample = _stratified_sample(rows, rows_per_model, predictor.task.is_classification, rng)
            # Values are drawn from all the rows, since the sample may overstate rare classes.
            donors = [rng.permutation(len(rows))[positions] for _ in range(self.repeats)]
            shuffles = [(columns, each) for columns in sets for each in donors]
            of_model = list(self._increases(predictor, sample, rows, shuffles))
            increases.append(np.reshape(of_model, (len(sets), self.repeats)))
            scored += len(sample)
        return np.hstack(increases), scored

    def _increases(self, predictor: Predictor, rows: Rows, pool: Rows, shuffles: Sequence[Shuffle]) -> Iterator[float]:
        original = predictor.predictions(rows, self.threads)

        def loss(output: Array) -> float:
            if self.measure is None:
                return float(np.mean(output != original.output))
            return as_loss(self.measure, self.measure.score(replace(original, output=output)))

        original_loss = loss(original.output)
        for output in shuffled_outputs(predictor, rows, pool, shuffles, self.threads):
            yield 0.0 if np.array_equal(output, original.output) else loss(output) - original_loss
            self.progress.advance()


def fewest_scored_rows(models: HeldOutModels) -> int:
    """How many rows one shuffle of a column takes at the least, over all the models."""
    return sum(min(len(rows), max(_MIN_ROWS, len(predictor.task.classes))) for predictor, rows in models)


def shuffled_outputs(
    predictor: Predictor, rows: Rows, pool: Rows, shuffles: Sequence[Shuffle], threads: int
) -> Iterator[Array]:
    """The output for `rows` under each shuffle, which draws from `pool`. Many shuffles share one call of the model."""
    per_batch = max(1, _CELLS_PER_BATCH // (len(rows) * _width(predictor, rows)))
    for start in range(0, len(shuffles), per_batch):
        batch = shuffles[start : start + per_batch]
        copies = rows.take(np.tile(np.arange(len(rows)), len(batch)))
        for index, (columns, donors) in enumerate(batch):
            own_rows = slice(index * len(rows), (index + 1) * len(rows))
            for column in columns:
                column_values(copies, column)[own_rows] = column_values(pool, column)[donors]
        yield from np.split(predictor.output(copies, threads), len(batch))


def _width(predictor: Predictor, rows: Rows) -> int:
    return max(len(column_names(rows)), len(predictor.task.classes))


def _stratified_sample(rows: Rows, most: int, by_class: bool, rng: np.random.Generator) -> tuple[Array, Rows]:
    """The positions and the rows of a sample. Rare classes keep enough rows, and weights restore their shares."""
    if len(rows) <= most:
        return np.arange(len(rows)), rows
    strata = rows.y if by_class else np.zeros(len(rows), dtype=np.intp)
    counts = np.bincount(strata)
    # Among hundreds of classes every one is rare, and the sample would be all the rows.
    fewest = np.clip(max(most, _MIN_ROWS_FOR_RARE_CLASSES) // len(counts), 1, _MIN_ROWS_PER_CLASS)
    kept = np.minimum(counts, np.maximum(counts * most // len(rows), fewest))
    drawn = [rng.permutation(np.flatnonzero(strata == label))[:count] for label, count in enumerate(kept)]
    positions = np.sort(np.concatenate(drawn))
    sample = rows.take(positions)
    labels = strata[positions]
    weight = counts[labels] / kept[labels]
    if sample.weight is not None:
        weight *= sample.weight
    return positions, replace(sample, weight=weight / weight.mean())
