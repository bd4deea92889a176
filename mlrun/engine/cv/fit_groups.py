"""Groups candidates into families: those that one fit answers for."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mlrun.engine.candidates import Candidate
from mlrun.models.declaration import Problem
from mlrun.models.protocols import SubmodelPath, submodel_path


@dataclass(frozen=True)
class Family:
    """Candidates that differ only along `path`; without a path, one candidate that is fitted plainly."""

    members: tuple[Candidate, ...]
    path: SubmodelPath | None = None


def plan_families(candidates: Sequence[Candidate], problem: Problem) -> list[Family]:
    groups: dict[Hashable, tuple[SubmodelPath | None, list[Candidate]]] = {}
    for candidate in candidates:
        path = None if candidate.chooses_rounds else submodel_path(candidate.model, candidate.setting, problem)
        if path and path.parameter in candidate.setting.params:
            groups.setdefault((candidate.key_without(path.parameter), path), (path, []))[1].append(candidate)
        else:
            groups[candidate.key] = (None, [candidate])
    return [Family(tuple(members), path if len(members) > 1 else None) for path, members in groups.values()]
