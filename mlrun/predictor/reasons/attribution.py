"""A prediction in parts, and the arithmetic that every way of finding them shares."""

from typing import NamedTuple

import numpy as np

from mlrun.core.rows import Array


class Attribution(NamedTuple):
    """For each row, the `base` and the contributions add up to its output."""

    # Shape (rows, columns), in the order of `Schema.inputs`.
    contributions: Array
    base: Array


def pick(outputs: Array, positions: Array) -> Array:
    """For each row, its entry at that row's position. A regression has only one."""
    return outputs if outputs.ndim == 1 else outputs[np.arange(len(outputs)), positions]


def share_remainder(parts: Array, totals: Array, weights: Array) -> Array:
    """Make each row's parts add up to its total. What is missing is shared by weight: with none, nothing is."""
    sums = weights.sum(axis=1, keepdims=True)
    shares = np.divide(weights, sums, out=np.zeros(weights.shape), where=sums > 0)
    return parts + shares * (totals - parts.sum(axis=1))[:, None]
