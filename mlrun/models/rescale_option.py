"""The option `rescale`: which of the target, the weights and the features a model gets in standard units."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.models.declaration import RESCALE, Model, Setting
from mlrun.models.scales import feature_scales, has_extreme_target

QUANTITIES = ("target", "weights", "features")


@dataclass(frozen=True)
class RescalePolicy:
    """Settles the option for models that will be fitted on some of `rows`. No fitted number comes from here."""

    rows: Rows
    task: Task

    @cached_property
    def _has_extreme_target(self) -> bool:
        return has_extreme_target(self.rows)

    @cached_property
    def _has_extreme_features(self) -> bool:
        has_categories = any(feature.type == "categorical" for feature in self.rows.features)
        # Target encoding turns categories into columns in the target's units.
        may_hold_target = has_categories and not self.task.is_classification and self._has_extreme_target
        return may_hold_target or bool(feature_scales(self.rows.values))

    def needed(self, model: Model, setting: Setting) -> list[str]:
        """The quantities whose units would change this model's result."""
        if not self.task.is_supervised or model.complexity_rank == 0:
            return []
        scaling = None if self.task.is_classification else model.target_scaling(setting)
        is_needed = {
            "target": self._has_extreme_target if scaling == "precise" else scaling is not None,
            "weights": self.rows.weight is not None and model.reads_weight_units,
            "features": model.capabilities(setting).tree and self._has_extreme_features,
        }
        return [quantity for quantity in QUANTITIES if is_needed[quantity]]

    def completed(self, model: Model, setting: Setting, written: Collection[str], by_default: bool) -> Setting:
        """The setting with the option as a list. By default, `written` parameters keep the units that they are in."""
        options = dict(setting.options)
        asked = options.pop(RESCALE, None)
        if asked is None:
            needed = self.needed(model, setting) if by_default else []
            quantities = [each for each in needed if not model.keeps_units(each, setting, written)]
        elif isinstance(asked, bool):
            quantities = self.needed(model, setting) if asked else []
        elif isinstance(asked, list) and all(each in QUANTITIES for each in asked):
            quantities = [each for each in QUANTITIES if each in asked]
        else:
            hint = "Write true, false, or some of [target, weights, features]."
            raise ConfigError(f"Cannot use {asked!r}.", hint=hint, key=f"options.{RESCALE}")
        if "features" in quantities and not model.capabilities(setting).tree:
            hint = "Use preprocessing.scale for other models."
            raise ConfigError("Only tree models rescale their features.", hint=hint, key=f"options.{RESCALE}")
        return replace(setting, options={**options, RESCALE: quantities} if quantities else options)
