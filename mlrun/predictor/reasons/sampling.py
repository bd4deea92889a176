"""One row's Shapley values by sampling orders of the columns: unbiased for any model, and costly."""

from typing import TYPE_CHECKING

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.predictor.reasons.attribution import Attribution, pick
from mlrun.predictor.reasons.effects import CELLS_AT_ONCE

if TYPE_CHECKING:
    from mlrun.predictor.predictor import Predictor

# An order takes one prediction for each column. Every background row gets two orders, and more while they fit in this.
_PREDICTIONS = 30_000


def sample_shapley(
    predictor: "Predictor", row: Rows, background: Rows, explained: int, seed: int = 0, threads: int = 1
) -> Attribution:
    """Reveal the row's cells in each background row, in random orders and in their reverses."""
    count = len(predictor.schema.inputs)
    rounds = max(_PREDICTIONS // (2 * len(background) * (count + 1)), 1)
    forward = np.random.default_rng(seed).permuted(np.tile(np.arange(count), (rounds * len(background), 1)), axis=1)
    # Shape (orders, columns). A column is revealed in the steps after its turn.
    turns = np.vstack([forward, count - 1 - forward])
    outputs = np.empty((len(turns), count + 1))
    at_once = max(CELLS_AT_ONCE // count, 1)
    for start in range(0, outputs.size, at_once):
        order, step = np.divmod(np.arange(start, min(start + at_once, outputs.size)), count + 1)
        mixed = _reveal(background.take(order % len(background)), row, turns[order] < step[:, None])
        outputs[order, step] = pick(predictor.output(mixed, threads), np.full(len(mixed), explained))
    effects = np.take_along_axis(np.diff(outputs, axis=1), turns, axis=1)
    return Attribution(effects.mean(axis=0, keepdims=True), outputs[:, 0].mean(keepdims=True))


def _reveal(copies: Rows, row: Rows, is_revealed: Array) -> Rows:
    """Overwrite the marked cells of the copies with the row's."""
    width = len(row.features)
    np.copyto(copies.values, row.values, where=is_revealed[:, :width])
    for column, name in enumerate(row.text, start=width):
        copies.text[name][is_revealed[:, column]] = row.text[name][0]
    if copies.time is not None:
        # Only the fully revealed copy must equal the row, and only the untouched one its background row.
        copies.time[is_revealed.any(axis=1)] = np.nan if row.time is None else row.time[0]
    return copies
