"""Ensembles that are built member by member, so that their first k members are the ensemble of k."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from mlrun.core.rows import Array, Rows
from mlrun.models.declaration import FitContext, Fitted, FittedPath, Problem, Setting, SubmodelPath
from mlrun.models.scikit import FittedEstimator, ScikitModel, openmp_threads


@dataclass(frozen=True)
class StagedPath(FittedPath):
    whole: FittedEstimator
    size_parameter: str
    # The estimator's attributes that hold one entry for each member.
    per_member: tuple[str, ...]
    # The estimator's method that yields the output after each member, where that saves time.
    stages: str | None

    def at(self, value: Any) -> Fitted:
        estimator = copy.copy(self.whole.estimator).set_params(**{self.size_parameter: value})
        for name in self.per_member:
            setattr(estimator, name, getattr(estimator, name)[:value])
        return replace(self.whole, estimator=estimator)

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        if self.stages is None or len(values) == 1:
            return super().predict_each(rows, values, threads)
        outputs = dict.fromkeys(values)
        with openmp_threads(threads):
            stages = getattr(self.whole.estimator, self.stages)(rows.values)
            for size, output in enumerate(islice(stages, max(values)), start=1):
                if size in outputs:
                    outputs[size] = output.copy()
        # Boosting ends early once it fits perfectly, and the last stage then stands for all later ones.
        return [output if (found := outputs[value]) is None else found for value in values]


class StagedModel(ScikitModel):
    complexity_rank = 3
    seeded = True
    size_parameter = "n_estimators"
    per_member: tuple[str, ...]
    stages = {"classification": "staged_predict_proba", "regression": "staged_predict"}

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return SubmodelPath(self.size_parameter)

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        whole = self.fit_one(rows, setting.with_params(**{self.size_parameter: max(values)}), context)
        return self.path_of(whole, context)

    def path_of(self, whole: Fitted, context: FitContext) -> StagedPath:
        assert isinstance(whole, FittedEstimator)
        return StagedPath(whole, self.size_parameter, self.per_member, self.stages.get(context.task.name))
