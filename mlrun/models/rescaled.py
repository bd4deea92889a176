"""Carries out the option `rescale`: a model is fitted in standard units, and answers in those of the data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.declaration import RESCALE, FitContext, Fitted, FittedPath, Model, Setting, TargetScaling
from mlrun.models.scales import Scale, feature_scales, mean_scale, precise_scale, scaled_features, standard_scale

_TARGET_SCALES = {"standard": standard_scale, "log_link": mean_scale, "precise": precise_scale}


@stored("rescaling")
@dataclass(frozen=True)
class Rescaling:
    """The scales that a fit's training rows gave."""

    target: Scale | None = None
    # Whether the model's coefficients and SHAP values add up to the logarithm of its prediction.
    log_link: bool = False
    weight_unit: float | None = None
    feature_positions: tuple[int, ...] = ()
    feature_scales: tuple[Scale, ...] = ()

    @property
    def features(self) -> dict[int, Scale]:
        return dict(zip(self.feature_positions, self.feature_scales, strict=True))

    def inputs(self, rows: Rows) -> Rows:
        """Rows to predict, as the model takes them."""
        return replace(rows, values=scaled_features(rows.values, self.features)) if self.feature_scales else rows

    def labelled(self, rows: Rows) -> Rows:
        """Rows to fit or validate on, as the model takes them."""
        target = self.target.apply(rows.y) if self.target else rows.target
        weight = rows.weight
        if weight is not None and self.weight_unit is not None:
            # Rounding makes them the same to the last bit in any units, so that a tree breaks its ties alike.
            weight = (weight / self.weight_unit).astype(np.float32).astype(np.float64)
        return replace(self.inputs(rows), target=target, weight=weight)

    def output(self, scaled: Array) -> Array:
        return self.target.invert(scaled) if self.target else scaled

    def margin_scale(self) -> Scale:
        """The scale of what the model adds up: the prediction, or its logarithm."""
        target = self.target or Scale()
        return Scale(centre=float(np.log(target.unit))) if self.log_link else target

    def model(self, fitted: Fitted) -> Fitted:
        """`fitted`, for rows in the data's units."""
        return Rescaled(fitted, self) if self.target or self.feature_scales else fitted

    def path(self, fitted: FittedPath) -> FittedPath:
        return _RescaledPath(fitted, self) if self.target or self.feature_scales else fitted


@stored("rescaled")
@dataclass(frozen=True)
class Rescaled(Fitted):
    model: Fitted
    rescaling: Rescaling

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self.rescaling.output(self.model.predict(self.rescaling.inputs(rows), threads))

    def coefficients(self) -> tuple[Array, Array] | None:
        linear, margin = self.model.coefficients(), self.rescaling.margin_scale()
        return linear and (linear[0] * margin.unit, margin.invert(linear[1]))

    def importances(self) -> Array | None:
        return self.model.importances()

    def shap_values(self, rows: Rows, threads: int = 1) -> Array | None:
        scaled = self.model.shap_values(self.rescaling.inputs(rows), threads)
        if scaled is None:
            return None
        margin = self.rescaling.margin_scale()
        shares = scaled * margin.unit
        shares[:, :, -1] += margin.centre
        return shares

    def rules(self, names: Sequence[str], task: Task, scales: Sequence[Scale] = ()) -> str | None:
        features = self.rescaling.features
        own = [features.get(position, Scale()) for position in range(len(names))]
        return self.model.rules(names, task, [*own, self.rescaling.target or Scale()])

    def out_of_bag(self, rows: Rows) -> Array | None:
        scaled = self.model.out_of_bag(self.rescaling.inputs(rows))
        return None if scaled is None else self.rescaling.output(scaled)


@dataclass(frozen=True)
class _RescaledPath(FittedPath):
    path: FittedPath
    rescaling: Rescaling

    def at(self, value: Any) -> Fitted:
        return Rescaled(self.path.at(value), self.rescaling)

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        return map(self.rescaling.output, self.path.predict_each(self.rescaling.inputs(rows), values, threads))


@dataclass(frozen=True)
class _RescaledRows:
    """Training rows in standard units, with a cache of their own for binned data or a Gram matrix."""

    rescaling: Rescaling
    rows: Rows
    cache: dict[Any, Any] = field(default_factory=dict)


def rescaled(
    model: Model, rows: Rows, setting: Setting, context: FitContext
) -> tuple[Rescaling, Rows, Setting, FitContext]:
    """The rescaling that the setting asks for, and the arguments for a fit under it."""
    options = dict(setting.options)
    quantities = options.pop(RESCALE, None)
    if not quantities:
        return Rescaling(), rows, setting, context
    scaling: TargetScaling | None = None
    if "target" in quantities and not context.task.is_classification:
        scaling = model.target_scaling(setting) or "standard"
    key = (RESCALE, *quantities, scaling)
    if key not in context.cache:
        rescaling = _learn(rows, quantities, scaling)
        context.cache[key] = _RescaledRows(rescaling, rescaling.labelled(rows))
    kept = context.cache[key]
    return kept.rescaling, kept.rows, replace(setting, options=options), replace(context, cache=kept.cache)


def _learn(rows: Rows, quantities: Sequence[str], scaling: TargetScaling | None) -> Rescaling:
    weight_unit = None
    if "weights" in quantities and rows.weight is not None and rows.weight.any():
        # A row of weight 0 is as good as absent.
        weight_unit = float(rows.weight[rows.weight > 0].mean())
    features = feature_scales(rows.values) if "features" in quantities else {}
    return Rescaling(
        target=_TARGET_SCALES[scaling](rows) if scaling else None,
        log_link=scaling == "log_link",
        weight_unit=weight_unit,
        feature_positions=tuple(features),
        feature_scales=tuple(features.values()),
    )
