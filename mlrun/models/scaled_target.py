"""`scale_target`, for regressors whose usual settings presume a target of about unit size."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import FitContext, Fitted, Setting
from mlrun.models.scales import standard_scale


@stored("scaled_target")
@dataclass(frozen=True)
class ScaledTarget(Fitted):
    model: Fitted
    mean: float
    spread: float

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self.model.predict(rows, threads) * self.spread + self.mean

    def coefficients(self) -> tuple[Array, Array] | None:
        scaled = self.model.coefficients()
        return scaled and (scaled[0] * self.spread, scaled[1] * self.spread + self.mean)


def check_flags(setting: Setting, *names: str) -> None:
    for name in names:
        if not isinstance(setting.params.get(name, False), bool):
            raise ConfigError(f"{name} must be true or false.", key=f"params.{name}")


def fit_on_scaled_target(
    fit: Callable[[Rows, Setting, FitContext], Fitted], rows: Rows, setting: Setting, context: FitContext
) -> Fitted:
    if context.task.is_classification or not setting.params.get("scale_target"):
        return fit(rows, setting, context)
    scale = standard_scale(rows)
    return ScaledTarget(fit(replace(rows, target=scale.apply(rows.y)), setting, context), scale.centre, scale.unit)
