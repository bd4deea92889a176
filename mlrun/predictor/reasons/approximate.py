"""Approximate Shapley values of any model, from a fixed number of predictions for each row.

A column's Shapley value is its mean effect over all orders in which a row's cells could be revealed. Where columns
interact only in pairs, that is the mean of two effects: revealed first, and revealed last. The first is the same for
all rows, and is read from a table. The last is measured, by swapping the row's cell for a few background values. The
swaps go to the columns that interact most, and whatever then remains is shared so that the sum is exact.
A row whose prediction these effects hardly touch is sampled instead.

Probabilities are split as softened log-odds, in which the columns interact less, and carried back afterwards.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from mlrun.core.errors import UsageError
from mlrun.core.rows import Array, Rows, column_values
from mlrun.predictor.reasons.attribution import Attribution, pick, share_remainder
from mlrun.predictor.reasons.background import BackgroundRows
from mlrun.predictor.reasons.effects import CELLS_AT_ONCE, swapped, tabulate_effects
from mlrun.predictor.reasons.sampling import sample_shapley

if TYPE_CHECKING:
    from mlrun.predictor.predictor import Predictor

MOST_COLUMNS_TRIED_WELL = 250
_SWAPS_PER_ROW = 20
_MOST_SWAPS_PER_COLUMN = 4
# A column that was not seen to interact may still do so in a new row, by about this share of its own effect.
_UNSEEN_INTERACTION = 0.05
# Added to both sides of the odds, as a share of the rarer side's mean. Without it, differences between probabilities
# near 0 or 1 would swamp the others.
_ODDS_FLOOR = 0.4
_LEAST_ODDS_FLOOR = 1e-6
# Log-odds closer than this are too close to divide by their difference.
_LEAST_RUN = 1e-6
_MOST_ROWS_AT_ONCE = 5000
# A remainder of over this many times all that was measured of a row says nothing about single columns.
_MOST_REMAINDER = 50
# A remainder below this share of the largest score is a rounding error.
_ROUNDING = 1e-12
_TIE_BREAK = 1e-30


class ApproximateShapley:
    """Compares rows with the background rows. Making one tabulates every column's effect, which is slow."""

    def __init__(self, predictor: "Predictor", stored: BackgroundRows, threads: int) -> None:
        self._predictor = predictor
        self.background = stored.as_rows(predictor.schema.features)
        self._outputs = self._predict(self.background, threads)
        means = self._outputs.mean(axis=0)
        self._floors = np.maximum(_ODDS_FLOOR * np.minimum(means, 1 - means), _LEAST_ODDS_FLOOR)
        self._scores = self._as_scores(self._outputs)
        is_wide = len(predictor.schema.inputs) > MOST_COLUMNS_TRIED_WELL
        contexts = self.background
        if is_wide:
            # Only a few rows can be tried. A real one is often so clear a case that no single column changes it.
            contexts = replace(contexts, values=np.random.default_rng(0).permuted(contexts.values, axis=0))
        self._effects = tabulate_effects(lambda rows: self._score(rows, threads), contexts, stored.quantiles)

        cells = [column_values(self.background, column) for column in range(len(self._effects))]
        self._orders = np.array([np.argsort(each, kind="stable") for each in cells])
        self._sorted_cells = [each[order] for each, order in zip(cells, self._orders, strict=True)]
        self._level_counts = np.array([len(np.unique(each)) for each in cells])
        # Shape (columns, background rows, outputs).
        self._background_effects = np.array([e.at_each_output(c) for e, c in zip(self._effects, cells, strict=True)])
        # Shape (columns, outputs): how large an effect may be where the table does not cover the value.
        self._ranges = np.array([np.ptp(each.effects, axis=0) + each.variations.max(axis=0) for each in self._effects])
        self._background_parts: dict[int, Array] = {}
        if is_wide:
            self._check_traceable(threads)

    @property
    def rows_at_once(self) -> int:
        """How many rows can be explained together in bounded memory."""
        width = max(len(self._effects), self._outputs.shape[1])
        return int(np.clip(CELLS_AT_ONCE // (_SWAPS_PER_ROW * width), 1, _MOST_ROWS_AT_ONCE))

    def attribute(self, rows: Rows, output: Array, explained: Array, threads: int) -> Attribution:
        """Split the `explained` column of each row's output, as `Explainer.attribute` describes."""
        output = output.reshape(len(rows), -1)
        scores = pick(self._as_scores(output), explained)
        parts, is_traced = self._split_scores(rows, scores, explained, threads)
        base = self._outputs.mean(axis=0)[explained]
        if self._predictor.task.is_classification:
            for label in np.unique(explained):
                chosen = explained == label
                parts[chosen] = self._as_probability(parts[chosen], output[chosen, label], label, threads)
        for row in np.flatnonzero(~is_traced):
            sampled = sample_shapley(
                self._predictor, rows.take(np.array([row])), self.background, explained[row], threads=threads
            )
            parts[row] = sampled.contributions[0]
        return Attribution(share_remainder(parts, pick(output, explained) - base, np.abs(parts)), base)

    def _check_traceable(self, threads: int) -> None:
        """Refuse a wide model whose rows would mostly be sampled, which takes seconds a row and gives mainly noise."""
        explained = self._outputs.argmax(axis=1)
        _, is_traced = self._split_scores(self.background, pick(self._scores, explained), explained, threads)
        if is_traced.mean() < 0.5:
            raise UsageError(
                f"None of this model's {len(self._effects):,} columns moves a prediction by itself, "
                "so none can be named as a reason.",
                hint="Fit a linear model or a booster, or keep fewer columns with preprocessing.select.",
            )

    def _predict(self, rows: Rows, threads: int) -> Array:
        return self._predictor.output(rows, threads).reshape(len(rows), -1)

    def _score(self, rows: Rows, threads: int) -> Array:
        return self._as_scores(self._predict(rows, threads))

    def _as_scores(self, output: Array) -> Array:
        return _log_odds(output, self._floors) if self._predictor.task.is_classification else output

    def _split_scores(self, rows: Rows, scores: Array, explained: Array, threads: int) -> tuple[Array, Array]:
        """Each column's part of a row's distance from the mean score, and whether measurements back the row's parts."""
        tabulated = [effect.at(column_values(rows, column), explained) for column, effect in enumerate(self._effects)]
        first, variation, is_covered = (np.column_stack(each) for each in zip(*tabulated, strict=True))
        doubt = np.where(is_covered, variation + _UNSEEN_INTERACTION * np.abs(first), self._ranges.T[explained])
        extra, is_measured = self._measure_last(rows, scores, explained, first, doubt, threads)
        # Without a first effect from the table, the last one stands for both.
        parts = first + np.where(is_covered, 0.5, 1.0) * extra
        weights = np.where(is_measured, (np.abs(extra) + doubt) / 2, doubt)
        totals = scores - self._scores.mean(axis=0)[explained]
        measured = (np.abs(parts) + weights).sum(axis=1)
        is_traced = np.abs(totals) <= _MOST_REMAINDER * measured + _ROUNDING * np.abs(self._scores).max()
        return share_remainder(parts, totals, weights), is_traced

    def _measure_last(
        self, rows: Rows, scores: Array, explained: Array, first: Array, doubt: Array, threads: int
    ) -> tuple[Array, Array]:
        """By how much each column's last effect exceeds its first, and whether that was measured."""
        # The background cells that equal the row's own would change nothing, so the swaps are drawn from the others.
        start, stop = (self._ranks(rows, side) for side in ("left", "right"))
        others = len(self.background) - (stop - start)
        # Spare swaps go to the most extreme cells, since the background cannot show what those do together.
        extremity = 1 / (1 + np.minimum(stop, len(self.background) - start))
        counts = _allocate_swaps(doubt + _TIE_BREAK * extremity, self._level_counts - (stop > start))
        row, column, turn = np.nonzero(np.arange(_MOST_SWAPS_PER_COLUMN) < counts[:, :, None])
        extra = np.zeros(first.shape)
        if len(row):
            cell = (row, column)
            rank = ((turn + 0.5) / counts[cell] * others[cell]).astype(np.intp)
            rank += np.where(rank >= start[cell], (stop - start)[cell], 0)
            donor = self._orders[column, rank]
            changed = pick(
                self._score(swapped(rows.take(row), self.background, column, donor), threads), explained[row]
            )
            # Taking off what the table expects of each swap leaves only the interaction to be estimated.
            expected = first[cell] - self._background_effects[column, donor, explained[row]]
            np.add.at(extra, cell, (scores[row] - changed - expected) / counts[cell])
        return extra * others / len(self.background), counts > 0

    def _ranks(self, rows: Rows, side: Literal["left", "right"]) -> Array:
        """Where each cell stands among the background's cells of its column."""
        columns = enumerate(self._sorted_cells)
        return np.column_stack([np.searchsorted(cells, column_values(rows, column), side) for column, cells in columns])

    def _as_probability(self, parts: Array, probabilities: Array, label: int, threads: int) -> Array:
        """From parts of the log-odds to parts of the probability, as in DeepSHAP: rescaled for each background row."""
        if label not in self._background_parts:
            labels = np.full(len(self.background), label)
            self._background_parts[label], _ = self._split_scores(
                self.background, self._scores[:, label], labels, threads
            )
        floor = self._floors[label]
        run = _log_odds(probabilities, floor)[:, None] - self._scores[:, label]
        rise = probabilities[:, None] - self._outputs[:, label]
        tangents = (probabilities + floor) * (1 - probabilities + floor) / (1 + 2 * floor)
        slopes = np.repeat(tangents[:, None], len(self.background), axis=1)
        np.divide(rise, run, out=slopes, where=np.abs(run) > _LEAST_RUN)
        slopes /= len(self.background)
        return parts * slopes.sum(axis=1, keepdims=True) - slopes @ self._background_parts[label]


def _log_odds(probabilities: Array, floors: Array) -> Array:
    return np.log((probabilities + floors) / (1 - probabilities + floors))


def _allocate_swaps(doubt: Array, most: Array) -> Array:
    """Share each row's swaps among its columns in proportion to the doubt about them, with `most` for each."""
    turns = np.arange(_MOST_SWAPS_PER_COLUMN)
    claims = np.where(turns < most[:, :, None], doubt[:, :, None] / (turns + 0.5), -1.0)
    flat = claims.reshape(len(doubt), -1)
    granted = np.zeros(flat.shape, dtype=bool)
    count = min(_SWAPS_PER_ROW, flat.shape[1])
    np.put_along_axis(granted, np.argpartition(-flat, count - 1, axis=1)[:, :count], True, axis=1)
    return (granted & (flat > 0)).reshape(claims.shape).sum(axis=2)
