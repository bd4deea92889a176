"""Fits any model in the units that its setting asks for, on rows that may lack some classes, as a small fold can."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.declaration import FitContext, Fitted, FittedPath, Model, Scouted, Setting
from mlrun.models.rescaled import Rescaling, rescaled


@stored("present_classes")
@dataclass(frozen=True)
class PresentClasses:
    """The classes that training rows hold, among the `count` of the task."""

    indices: Array
    count: int

    def narrow_rows(self, rows: Rows) -> Rows:
        known = rows.take(np.flatnonzero(np.isin(rows.y, self.indices)))
        return replace(known, target=np.searchsorted(self.indices, known.y))

    def narrow_context(self, context: FitContext) -> FitContext:
        return replace(context, task=Task("classification", tuple(context.task.classes[i] for i in self.indices)))

    def widen(self, output: Array) -> Array:
        full = np.zeros((len(output), self.count))
        full[:, self.indices] = output
        return full


@stored("fewer_classes")
@dataclass(frozen=True)
class FewerClasses(Fitted):
    """Gives the classes that training lacked a probability of zero. With one class there is no model at all."""

    model: Fitted | None
    present: PresentClasses

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self.present.widen(self.model.predict(rows, threads) if self.model else np.ones((len(rows), 1)))

    def importances(self) -> Array | None:
        return self.model.importances() if self.model else None

    def out_of_bag(self, rows: Rows) -> Array | None:
        output = self.model.out_of_bag(rows) if self.model else None
        return None if output is None else self.present.widen(output)


@dataclass(frozen=True)
class _FewerClassesPath(FittedPath):
    path: FittedPath | None
    present: PresentClasses

    def at(self, value: Any) -> Fitted:
        return FewerClasses(self.path.at(value) if self.path else None, self.present)

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        if self.path is None:
            return super().predict_each(rows, values, threads)
        return map(self.present.widen, self.path.predict_each(rows, values, threads))


def _incomplete_classes(rows: Rows, task: Task) -> PresentClasses | None:
    if not task.is_classification:
        return None
    indices = np.flatnonzero(np.bincount(rows.y))
    return PresentClasses(indices, len(task.classes)) if len(indices) < len(task.classes) else None


def fit_model(model: Model, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
    rescaling, rows, setting, context = rescaled(model, rows, setting, context)
    return rescaling.model(_fit(model, rows, setting, context))


def fit_model_path(
    model: Model, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext
) -> FittedPath:
    rescaling, rows, setting, context = rescaled(model, rows, setting, context)
    return rescaling.path(_fit_path(model, rows, setting, values, context))


def scout_model(model: Model, rows: Rows, valid: Rows, setting: Setting, context: FitContext) -> Scouted:
    rescaling, rows, setting, context = rescaled(model, rows, setting, context)
    if rescaling != Rescaling():
        valid = rescaling.labelled(valid)
    scouted = _scout(model, rows, valid, setting, context)
    return replace(scouted, path=rescaling.path(scouted.path))


def space_from_data(model: Model, rows: Rows, setting: Setting, context: FitContext) -> Space:
    """`Model.space_from_data`, in the units that the candidates will be fitted in."""
    _, rows, setting, context = rescaled(model, rows, setting, context)
    return model.space_from_data(rows, setting, context)


def _fit(model: Model, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
    present = _incomplete_classes(rows, context.task)
    if present is None:
        return model.fit(rows, setting, context)
    if len(present.indices) == 1:
        return FewerClasses(None, present)
    return FewerClasses(model.fit(present.narrow_rows(rows), setting, present.narrow_context(context)), present)


def _fit_path(model: Model, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
    present = _incomplete_classes(rows, context.task)
    if present is None:
        return model.fit_path(rows, setting, values, context)
    if len(present.indices) == 1:
        return _FewerClassesPath(None, present)
    path = model.fit_path(present.narrow_rows(rows), setting, values, present.narrow_context(context))
    return _FewerClassesPath(path, present)


def _scout(model: Model, rows: Rows, valid: Rows, setting: Setting, context: FitContext) -> Scouted:
    present = _incomplete_classes(rows, context.task)
    if present is None:
        return model.scout(rows, valid, setting, context)
    if len(present.indices) == 1:
        return Scouted(_FewerClassesPath(None, present), best_round=1, rounds=1)
    narrowed = present.narrow_rows(rows), present.narrow_rows(valid)
    scouted = model.scout(*narrowed, setting, present.narrow_context(context))
    return replace(scouted, path=_FewerClassesPath(scouted.path, present))
