"""Chooses the winner among finished trials."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from mlrun.core.errors import NoResultError
from mlrun.engine.cv.trials import SingleTrial, Trial


def failure_causes(trials: Sequence[Trial]) -> list[str]:
    """Return each distinct reason for which trials failed or timed out, once, with a count."""
    counts = Counter((trial.label, trial.error) for trial in trials if trial.error)
    return [f"{count} x {label}: {error}" for (label, error), count in counts.most_common()]


def choose_winner(trials: Sequence[Trial], metric: str, rule: Literal["best", "one_se"] = "best") -> Trial:
    """Return the best trial or, under `one_se`, the simplest within one standard error of it."""
    complete = [trial for trial in trials if trial.status == "complete"]
    if not complete:
        if all(trial.status == "timeout" for trial in trials):
            raise NoResultError(
                "No candidate finished in time.", hint="Allow more time, use fewer folds, or use model: auto."
            )
        raise NoResultError("\n  ".join(["No candidate could be fitted:", *failure_causes(trials)]))
    best = min(complete, key=lambda trial: trial.rank)
    scores = best.cv.get(metric)
    if rule == "best" or scores is None or scores.std is None:
        return best
    highest_loss = best.loss + scores.std / math.sqrt(len(scores.folds))
    close = [
        trial for trial in complete if trial.loss <= highest_loss and trial.undefined_folds == best.undefined_folds
    ]
    return min(close, key=lambda trial: (_complexity(trial, close), trial.loss))


def _complexity(trial: Trial, among: Sequence[Trial]) -> tuple[float, ...]:
    """First the kind of model, then its width after preprocessing, then its parameters' standing among its rivals'."""
    if not isinstance(trial, SingleTrial):
        return (math.inf,)
    model = trial.candidate.model
    rivals = [each for each in among if isinstance(each, SingleTrial) and each.candidate.model is model]
    standing = [
        sum(_size(rival, name, sign) < _size(trial, name, sign) for rival in rivals) / len(rivals)
        for name, sign in model.complexity.items()
    ]
    return model.complexity_rank, trial.feature_count, sum(standing)


def _size(trial: SingleTrial, parameter: str, sign: int) -> float:
    value = trial.candidate.setting.params.get(parameter)
    if isinstance(value, list):
        value = sum(value)
    # None, or a negative depth, is the libraries' way of saying "no limit".
    return sign * value if isinstance(value, int | float) and value >= 0 else math.inf


def elbow(counts: Sequence[int], inertias: Sequence[float]) -> int | None:
    """Return the count at which the falling curve lies furthest below the chord between its ends.

    The scale is logarithmic, so that one huge early drop cannot hide the later bend.
    """
    if len(counts) < 3 or inertias[0] <= inertias[-1]:
        return None
    heights = [math.log(inertia + 1e-9 * inertias[0]) for inertia in inertias]
    slope = (heights[-1] - heights[0]) / (counts[-1] - counts[0])
    chord = [heights[0] + slope * (count - counts[0]) for count in counts]
    depths = [on_chord - height for on_chord, height in zip(chord, heights, strict=True)]
    depth, count = max(zip(depths, counts, strict=True))
    return count if depth > 1e-9 else None
