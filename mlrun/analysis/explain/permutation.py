"""Permutation importance: how much worse a model scores when a column, or a set of them, is shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrun.analysis.explain.columns import cells_of, column_names, ranked
from mlrun.analysis.refits import mean_and_spread
from mlrun.core.progress import Progress
from mlrun.core.rows import Array, Rows
from mlrun.engine.scoring import as_loss
from mlrun.metrics.measures import Measure
from mlrun.predictor.predictor import Predictor
from mlrun.results.explanation import Importance

# The rows that are scored are sampled to keep within these totals over all columns and shuffles.
_PREDICTED_ROWS = 400_000
_PREDICTED_CELLS = 500_000_000
_FEWEST_ROWS = 100
_FEWEST_OF_A_CLASS = 30
_CELLS_A_BATCH = 2_000_000


@dataclass(frozen=True)
class Shuffling:
    # None for clustering, where the loss is the share of rows that change cluster.
    measure: Measure | None
    repeats: int
    seed: int
    threads: int
    progress: Progress

    def importances(
        self, trials: Sequence[tuple[Predictor, Rows]], sets: Sequence[Sequence[int]]
    ) -> tuple[list[Importance], int]:
        """Over models that each come with their own rows. Also gives how many rows were scored.

        The columns of a set are shuffled together, and each is given the set's importance.
        """
        names, rng = column_names(trials[0][1]), np.random.default_rng(self.seed)
        affordable = min(_PREDICTED_ROWS, _PREDICTED_CELLS // len(names)) // (len(sets) * self.repeats)
        most = max(_FEWEST_ROWS, affordable // len(trials))
        self.progress.stage("Shuffling columns", len(sets) * len(trials))
        rises, scored = [], 0
        for predictor, rows in trials:
            positions, sample = _sample(rows, most, predictor.task.is_classification, rng)
            # Values are drawn from all the rows, since the sample may overstate rare classes.
            donors = np.concatenate([rng.permutation(len(rows))[positions] for _ in range(self.repeats)])
            rises.append(list(self._rises(predictor, sample, rows.take(donors), sets)))
            scored += len(sample)
        figures, partners = {}, {}
        for columns, of_set in zip(sets, np.hstack(rises), strict=True):
            for column in columns:
                figures[names[column]] = mean_and_spread(of_set)
                partners[names[column]] = [names[other] for other in columns if other != column]
        return [each.model_copy(update={"shuffled_with": partners[each.feature]}) for each in ranked(figures)], scored

    def _rises(self, predictor: Predictor, rows: Rows, donors: Rows, sets: Sequence[Sequence[int]]) -> Iterator[Array]:
        """For each set of columns, the rise in loss at each shuffle. Many sets share one call of the model."""
        plain = predictor.predictions(rows, self.threads)

        def loss(output: Array) -> float:
            if self.measure is None:
                return float(np.mean(output != plain.output))
            return as_loss(self.measure, self.measure.score(replace(plain, output=output)))

        before, names, size = loss(plain.output), column_names(rows), len(donors)
        together = max(1, _CELLS_A_BATCH // (size * len(names)))
        for start in range(0, len(sets), together):
            batch = sets[start : start + together]
            copies = rows.take(np.tile(np.arange(len(rows)), self.repeats * len(batch)))
            for place, columns in enumerate(batch):
                for column in columns:
                    cells_of(copies, column)[place * size : (place + 1) * size] = cells_of(donors, column)
            outputs = predictor.output(copies, self.threads)
            for shuffles in outputs.reshape(len(batch), self.repeats, *plain.output.shape):
                yield np.array(
                    [0.0 if np.array_equal(each, plain.output) else loss(each) - before for each in shuffles]
                )
            self.progress.advance(len(batch))


def _sample(rows: Rows, most: int, by_class: bool, rng: np.random.Generator) -> tuple[Array, Rows]:
    """Rare classes keep enough rows to be scored, and weights restore the classes' shares."""
    if len(rows) <= most:
        return np.arange(len(rows)), rows
    strata = rows.y if by_class else np.zeros(len(rows), dtype=np.intp)
    counts = np.bincount(strata)
    kept = np.minimum(counts, np.maximum(counts * most // len(rows), _FEWEST_OF_A_CLASS))
    drawn = [rng.permutation(np.flatnonzero(strata == label))[:count] for label, count in enumerate(kept)]
    positions = np.sort(np.concatenate(drawn))
    sample, labels = rows.take(positions), strata[positions]
    weight = counts[labels] / kept[labels] * (1 if sample.weight is None else sample.weight)
    return positions, replace(sample, weight=weight / weight.mean())
