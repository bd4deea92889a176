"""Judges which number of clusters separates the rows best, where the user has named no metric."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlrun.config.settings import Choice
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial
from mlrun.metrics.measures import Measure, resolve_measures

# By count and then by metric. An undefined score is NaN.
_Scores = Mapping[int, Mapping[str, float]]

_SILHOUETTE, _VARIANCE_RATIO = "silhouette", "calinski_harabasz"
# Kaufman and Rousseeuw's least silhouette for a reasonable structure.
_WELL_SEPARATED = 0.5
# As a share of the best silhouette.
_NEAR_THE_BEST = 0.8


def separation_measures(task: Task) -> tuple[Measure, ...]:
    return tuple(resolve_measures([Choice(name=_SILHOUETTE), Choice(name=_VARIANCE_RATIO)], task))


def best_separated(engine: Engine, trials: Mapping[int, SingleTrial]) -> tuple[int, str]:
    """The best count and, in words, what decided. The engine scores by `separation_measures`."""
    of_numbers = _scores_without_indicators(engine, trials)
    if any(scores[_SILHOUETTE] >= _WELL_SEPARATED for scores in of_numbers.values()):
        count, criterion = _best(of_numbers)
        return count, f"{criterion} of the numeric columns"
    of_all = {
        count: {name: np.nan if score.mean is None else score.mean for name, score in trial.cv.items()}
        for count, trial in trials.items()
    }
    return _best(of_all)


def _scores_without_indicators(engine: Engine, trials: Mapping[int, SingleTrial]) -> _Scores:
    """Any 0/1 column parts the rows cleanly, even a random one, and would double the count.

    Empty unless there are such columns, and two others or more: any cut of a single column looks well separated.
    """
    recipe = next(iter(trials.values())).candidate.recipe
    [prepared] = recipe.fit(engine.folding.rows, engine.workspace.step_context()).training
    if not isinstance(prepared.values, np.ndarray):
        return {}
    is_numeric = np.array([len(np.unique(column)) > 2 for column in prepared.values.T])
    if is_numeric.all() or is_numeric.sum() < 2:
        return {}
    points = prepared.values[:, is_numeric]

    def scores(clusters: Array) -> dict[str, float]:
        return engine.scorer.scores(replace(engine.held_out(clusters), points=points))

    return {count: scores(engine.out_of_fold(trial)) for count, trial in trials.items()}


def _best(scores: _Scores) -> tuple[int, str]:
    """The silhouette tends to merge clusters that are distinct but near each other.

    The variance ratio parts them, but keeps rising on rows without clear clusters. So it decides only among the counts
    that are well separated, and only if it peaks.
    """
    silhouettes = {count: each[_SILHOUETTE] for count, each in scores.items()}
    best = max(silhouettes, key=silhouettes.__getitem__)
    least = max(_WELL_SEPARATED, _NEAR_THE_BEST * silhouettes[best])
    # The ratio is undefined, and in effect infinite, where the rows of each cluster are all the same.
    ratios = {
        count: np.nan_to_num(each[_VARIANCE_RATIO], nan=np.inf)
        for count, each in scores.items()
        if silhouettes[count] >= least
    }
    refined = max(ratios, key=ratios.__getitem__, default=best)
    is_still_rising = refined >= max(scores) - 1
    if refined == best or is_still_rising:
        return best, _SILHOUETTE
    return refined, f"{_SILHOUETTE} and {_VARIANCE_RATIO}"
