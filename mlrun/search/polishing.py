"""How many of a built-in search's quick trials are tried again in a slower form, and the time that this takes."""

import math
from collections.abc import Sequence

from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial
from mlrun.search.budget import closing_seconds, wall_seconds
from mlrun.search.entry_space import EntrySpace

_MOST_POLISHED = 3
_TRIALS_FOR_EACH = 10
# Of a time limit, the most that is kept for polishing the best trial, and for polishing several.
_SHARE_FOR_ONE, _SHARE_FOR_SEVERAL = 0.7, 0.4
# With time for more quick trials than this, each is made slower, by up to this factor.
_ENOUGH_TRIALS, _SLOWEST_TRIAL = 25, 3.0


def trial_slowdown(room: float) -> float:
    """`room` is the number of quick trials that the time left would allow."""
    return min(_SLOWEST_TRIAL, max(1.0, room / _ENOUGH_TRIALS)) if math.isfinite(room) else 1.0


def polish_count(trials: float) -> int:
    return 0 if trials < 3 else int(min(_MOST_POLISHED, max(1, trials / _TRIALS_FOR_EACH)))


def _slowdown(space: EntrySpace, trial: SingleTrial) -> float:
    polished, rate = space.polished(trial.candidate), trial.candidate.setting.params.get("learning_rate")
    return rate / polished.setting.params["learning_rate"] if polished and rate else 1.0


def polish_seconds(engine: Engine, space: EntrySpace, trial: SingleTrial) -> float:
    return wall_seconds(engine, _slowdown(space, trial) * trial.seconds)


def polish_reserve(engine: Engine, space: EntrySpace, best_first: Sequence[SingleTrial], budget: float) -> float:
    """The seconds to keep from the search, out of a `budget` for both. None when even one polish would not fit."""
    if not best_first or math.isinf(budget):
        return 0.0
    longer_final_fit = (_slowdown(space, best_first[0]) - 1) * closing_seconds(engine, best_first[0], refits=True)
    reserve = longer_final_fit + polish_seconds(engine, space, best_first[0])
    if reserve > _SHARE_FOR_ONE * budget:
        return 0.0
    for trial in best_first[1:]:
        if reserve + (seconds := polish_seconds(engine, space, trial)) <= _SHARE_FOR_SEVERAL * budget:
            reserve += seconds
    return reserve
