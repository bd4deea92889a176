"""Racing: prunes a candidate once a paired test says that it will not catch up with the best so far."""

import math
from collections.abc import Sequence

import numpy as np

from mlrun.engine.cv.trials import FoldLosses

# With fewer folds than this the t-test has too little to go on, and blocks of the first fold are paired in their place.
_MIN_PAIRS = 3
_P_VALUE_TO_PRUNE = 0.05


def is_hopeless(challenger: FoldLosses, best: FoldLosses) -> bool:
    """Return whether the challenger is so far behind the best trial that it should be pruned."""
    if len(challenger.folds) >= _MIN_PAIRS:
        return is_behind(challenger, best, _P_VALUE_TO_PRUNE)
    return _p_value(challenger.blocks, best.blocks) < _P_VALUE_TO_PRUNE


def is_behind(challenger: FoldLosses, best: FoldLosses, level: float) -> bool:
    """Return whether the challenger's losses on the folds are significantly higher, at this level."""
    return _p_value(challenger.folds, best.folds) < level


def mean_lag(challenger: FoldLosses, best: FoldLosses) -> float:
    """Return how far behind a pruned candidate was: a hint for the sampler, never reported as a score."""
    differences = _differences(challenger.folds, best.folds)
    return float(differences.mean()) if len(differences) else math.inf


def _differences(challenger: Sequence[float], best: Sequence[float]) -> np.ndarray:
    differences = np.array([own - other for own, other in zip(challenger, best, strict=False)])
    return differences[np.isfinite(differences)]


def _p_value(challenger: Sequence[float], best: Sequence[float]) -> float:
    """Return the p-value of a one-sided paired t-test that the challenger's losses are higher."""
    from scipy.special import stdtr

    differences = _differences(challenger, best)
    if len(differences) < _MIN_PAIRS or differences.mean() <= 0:
        return 1.0
    standard_error = differences.std(ddof=1) / math.sqrt(len(differences))
    # Equal differences come from a coarse metric on few rows as often as from certainty.
    return float(stdtr(len(differences) - 1, -differences.mean() / standard_error)) if standard_error > 1e-12 else 1.0
