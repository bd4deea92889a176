"""Ensembles that are built member by member, so that their first k members are the ensemble of k."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from mlrun.core.load import LOAD
from mlrun.core.rows import Array, Rows
from mlrun.core.threads import limit_threads
from mlrun.models.declaration import FitContext, Fitted, FittedPath, Problem, Setting
from mlrun.models.protocols import PathModel, SubmodelPath
from mlrun.models.scikit import FittedEstimator, ScikitModel


@dataclass(frozen=True)
class StagedPath(FittedPath):
    """A fitted scikit-learn ensemble at each size up to its own."""

    whole: FittedEstimator
    size_parameter: str
    # The estimator's attributes that hold one entry for each member.
    member_attributes: tuple[str, ...]
    # The estimator's method that yields the output after each member, where that saves time.
    stages: str | None
    # Makes the model that is stored from the estimator.
    stored_form: Callable[[FittedEstimator], Fitted]

    def at(self, value: Any) -> Fitted:
        estimator = copy.copy(self.whole.estimator).set_params(**{self.size_parameter: value})
        for name in self.member_attributes:
            setattr(estimator, name, getattr(estimator, name)[:value])
        return self.stored_form(replace(self.whole, estimator=estimator))

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        if self.stages is None or len(values) == 1:
            return super().predict_each(rows, values, threads)
        wanted = set(values)
        outputs = {}
        with limit_threads(LOAD.usable_threads(threads)):
            stages = getattr(self.whole.estimator, self.stages)(rows.values)
            for size, output in enumerate(islice(stages, max(values)), start=1):
                if size in wanted:
                    outputs[size] = output.copy()
        # Boosting ends early once it fits perfectly, and the last stage then stands for all later ones.
        return [outputs.get(value, output) for value in values]


class StagedModel(ScikitModel, PathModel):
    """A scikit-learn ensemble whose path runs over its number of members."""

    complexity_rank = 3
    seeded = True
    size_parameter = "n_estimators"
    # These two are described in `StagedPath`.
    member_attributes: tuple[str, ...]
    stages = {"classification": "staged_predict_proba", "regression": "staged_predict"}

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return SubmodelPath(self.size_parameter)

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        whole = self.fit_one(rows, setting.with_params(**{self.size_parameter: max(values)}), context)
        return self.to_path(whole, context)

    def to_path(self, whole: Fitted, context: FitContext) -> StagedPath:
        """The path through the first members of a fitted ensemble."""
        assert isinstance(whole, FittedEstimator)
        stages = self.stages.get(context.task.name)
        return StagedPath(whole, self.size_parameter, self.member_attributes, stages, self.stored_form)

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        fitted = super().fit(rows, setting, context)
        return self.stored_form(fitted) if isinstance(fitted, FittedEstimator) else fitted

    @staticmethod
    def stored_form(whole: FittedEstimator) -> Fitted:
        """What is stored of the ensemble, or of its first members: by default the estimator itself."""
        return whole
