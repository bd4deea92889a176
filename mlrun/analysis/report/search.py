"""Charts of how the search went."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from mlrun.analysis.report.sampling import MAX_SERIES
from mlrun.results.charts import Axis, Chart, Line, Mark, Panel, Points
from mlrun.results.run import CandidateResult, RunResult

_MAX_PARAMETERS = 12
# A parameter whose values span this factor is drawn by its logarithm.
_LOG_SPAN = 100


def search_charts(result: RunResult) -> Iterator[Chart]:
    """The search's history, and the scores along each searched parameter. Nothing for a run without a search."""
    scored = [
        (candidate, mean)
        for candidate in result.candidates
        if candidate.status == "complete"
        and result.metric in candidate.cv
        and (mean := candidate.cv[result.metric].mean) is not None
    ]
    if len(scored) < 2 or not any(candidate.searched for candidate, _ in scored):
        return
    score = Axis(result.metric if result.task == "clustering" else f"cv {result.metric}")
    yield _history(result, scored, score)
    own = [(candidate, mean) for candidate, mean in scored if candidate.label == result.best.label]
    names = list(dict.fromkeys(name for candidate, _ in own for name in candidate.searched))[:_MAX_PARAMETERS]
    # A lone number of clusters has its own chart.
    has_own_chart = len(names) == 1 and result.cluster_counts
    if names and not has_own_chart:
        caption = f"Each point is a candidate of {result.best.label}. Other parameters vary between them too."
        yield Chart("parameters", "Score by parameter", caption, [_parameter(name, own, score) for name in names])


def _history(result: RunResult, scored: list[tuple[CandidateResult, float]], score: Axis) -> Chart:
    numbers = np.array([candidate.id + 1 for candidate, _ in scored])
    means = np.array([mean for _, mean in scored])
    labels = np.array([candidate.label for candidate, _ in scored])
    better = np.maximum if result.higher_is_better else np.minimum
    best = better.accumulate(means)
    # Each point is doubled, so that the line goes in steps.
    marks: list[Mark] = [Line(np.repeat(numbers, 2)[1:], np.repeat(best, 2)[:-1], "best so far", None)]
    for colour, label in enumerate(dict.fromkeys(labels.tolist())):
        is_named = colour < MAX_SERIES
        chosen = labels == label
        marks.append(Points(numbers[chosen], means[chosen], label if is_named else "", colour if is_named else None))
    unscored = Counter(candidate.status for candidate in result.candidates if candidate.status != "complete")
    caption = "A line that still improves at the right end asks for more trials."
    if unscored:
        caption += f" Not drawn: {', '.join(f'{count:,} {status}' for status, count in unscored.items())}."
    return Chart("search", "Search history", caption, [Panel(marks, Axis("candidate", "whole"), score)])


def _parameter(name: str, scored: list[tuple[CandidateResult, float]], score: Axis) -> Panel:
    tried = [(candidate.searched[name], mean) for candidate, mean in scored if name in candidate.searched]
    values: list[Any] = [value for value, _ in tried]
    if not all(type(value) in (int, float) for value in values):
        levels = sorted(set(map(str, values)))
        x = [levels.index(str(value)) for value in values]
        axis = Axis(name, levels=levels)
    elif 0 < min(values) <= max(values) / _LOG_SPAN:
        x = np.log10(values).tolist()
        axis = Axis(f"log10 of {name}")
    else:
        x = values
        axis = Axis(name, "whole" if all(isinstance(value, int) for value in values) else "number")
    return Panel([Points(x, [mean for _, mean in tried])], axis, score)
