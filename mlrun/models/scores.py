"""From a classifier's decision scores to one column for each class."""

from abc import abstractmethod

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.models.declaration import Fitted


class Scoring(Fitted):
    """A fitted model whose output is a function of decision scores."""

    @abstractmethod
    def scores(self, rows: Rows) -> Array:
        """Shape (rows, classes), or (rows, 1) for the second of two classes."""


def sigmoid(scores: Array) -> Array:
    small = np.exp(-np.abs(scores))
    return np.where(scores >= 0, 1.0, small) / (1.0 + small)


def shares(evidence: Array) -> Array:
    """Rows scaled to add up to 1. A single column is the second of two classes; a row of zeros favours none."""
    if evidence.shape[1] == 1:
        return np.hstack([1.0 - evidence, evidence])
    total = evidence.sum(axis=1, keepdims=True)
    return np.divide(evidence, total, out=np.full(evidence.shape, 1 / evidence.shape[1]), where=total > 0)


def softmax(scores: Array) -> Array:
    if scores.shape[1] == 1:
        return shares(sigmoid(scores))
    return shares(np.exp(scores - scores.max(axis=1, keepdims=True)))


def squash(scores: Array) -> Array:
    """Scores as shares in the same order, with a score of 0 at 0.5.

    The tails fall off as 1/score. A sigmoid would round every score above 37 to exactly 1, and ruin the ranking.
    """
    scores = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    tail = 0.5 / (1.0 + np.abs(scores))
    return shares(np.where(scores > 0, 1.0 - tail, tail))
