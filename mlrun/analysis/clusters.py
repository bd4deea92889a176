"""Cluster sizes and profiles, and the table over the number of clusters."""

from collections.abc import Sequence

import numpy as np

from mlrun.analysis.cluster_traits import cluster_traits
from mlrun.analysis.readable import iso_date, level_name
from mlrun.core.rows import Array, Feature, Rows
from mlrun.engine.cv.trials import SingleTrial
from mlrun.models.protocols import count_parameter
from mlrun.results.run import Cluster, ClusterCount
from mlrun.search.selection import elbow


def cluster_profiles(rows: Rows, labels: Array) -> list[Cluster]:
    """In the data's own units. Noise, -1, comes last."""
    distinct, numbers = np.unique(labels, return_inverse=True)
    traits = dict(zip(distinct.tolist(), cluster_traits(rows, numbers), strict=True))
    profiles = []
    for label in sorted(traits, key=lambda label: (label < 0, label)):
        columns = rows.values[labels == label].T
        profile = {
            feature.name: _typical(column, feature) for feature, column in zip(rows.features, columns, strict=True)
        }
        size = int((labels == label).sum())
        profiles.append(Cluster(cluster=int(label), rows=size, profile=profile, traits=traits[label]))
    return profiles


def _typical(column: Array, feature: Feature) -> float | str | None:
    present = column[~np.isnan(column)]
    if not len(present):
        return None
    if feature.type == "categorical":
        return level_name(int(np.bincount(present.astype(np.intp)).argmax()), feature)
    if feature.type == "date":
        return iso_date(present.mean())
    return float(present.mean())


def cluster_counts(trials: Sequence[SingleTrial], winner: SingleTrial, rows: int) -> list[ClusterCount]:
    """The best trial of the winner's model at each count, with the elbow of the inertia marked."""
    parameter, best = count_parameter(winner.candidate.model), {}
    for trial in sorted(trials, key=lambda trial: trial.rank, reverse=True):
        count = trial.candidate.setting.params.get(parameter or "")
        if trial.status == "complete" and trial.candidate.origin == winner.candidate.origin and isinstance(count, int):
            best[count] = trial
    table = [
        ClusterCount(candidate=trial.id, k=count, scores={name: scores.mean for name, scores in trial.cv.items()})
        for count, trial in sorted(best.items())
    ]
    curve = {row.k: inertia for row in table if (inertia := row.scores.get("inertia")) is not None}
    if curve and (ratio := table[0].scores.get("calinski_harabasz")) and table[0].k in curve:
        # That ratio gives the inertia of a single cluster, without which the elbow could never be at the first count.
        first = table[0].k
        curve = {1: curve[first] * (1 + ratio * (first - 1) / max(rows - first, 1)), **curve}
    bend = elbow(list(curve), list(curve.values()))
    return [row.model_copy(update={"elbow": row.k == bend}) for row in table] if len(table) > 1 else []
