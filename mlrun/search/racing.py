"""Drops a candidate once a paired test says that it will not catch up with the best so far."""

import math
from collections.abc import Sequence

import numpy as np

from mlrun.engine.cv.trials import FoldLosses

# With fewer folds than this the t-test has too little to go on, and blocks of the first fold are paired in their place.
_FEWEST_FOLDS = 3
_FOLD_LEVEL = 0.05
_BLOCK_LEVEL = 0.05


def is_hopeless(challenger: FoldLosses, leader: FoldLosses) -> bool:
    if len(challenger.folds) >= _FEWEST_FOLDS:
        return is_behind(challenger, leader, _FOLD_LEVEL)
    return _chance_of_no_worse(challenger.blocks, leader.blocks) < _BLOCK_LEVEL


def is_behind(challenger: FoldLosses, leader: FoldLosses, level: float) -> bool:
    return _chance_of_no_worse(challenger.folds, leader.folds) < level


def lag(challenger: FoldLosses, leader: FoldLosses) -> float:
    """How far behind the leader a pruned candidate was: a hint for the sampler, never reported as a score."""
    differences = _differences(challenger.folds, leader.folds)
    return float(differences.mean()) if len(differences) else math.inf


def _differences(challenger: Sequence[float], leader: Sequence[float]) -> np.ndarray:
    differences = np.array([mine - theirs for mine, theirs in zip(challenger, leader, strict=False)])
    return differences[np.isfinite(differences)]


def _chance_of_no_worse(challenger: Sequence[float], leader: Sequence[float]) -> float:
    """The p-value of a one-sided paired t-test on losses."""
    from scipy.special import stdtr

    differences = _differences(challenger, leader)
    if len(differences) < _FEWEST_FOLDS or differences.mean() <= 0:
        return 1.0
    error = differences.std(ddof=1) / math.sqrt(len(differences))
    # Equal differences come from a coarse metric on few rows as often as from certainty.
    return float(stdtr(len(differences) - 1, -differences.mean() / error)) if error > 1e-12 else 1.0
