"""Settles each column's steps: what `auto` stands for, and which explicit choices the model cannot work with."""

from dataclasses import dataclass
from functools import cached_property

from mlrun.core.errors import ConfigError
from mlrun.pipeline.choices import Choices, Chosen
from mlrun.pipeline.data_profile import ColumnProfile
from mlrun.pipeline.declaration import PlanContext

# The most levels that `auto` one-hot encodes. Trees do better on one column of codes than on many rare flags.
ONEHOT_LEVELS = 64
ONEHOT_LEVELS_FOR_TREES = 12
# Target encoding makes a column per class.
TARGET_ENCODED_CLASSES = 16


@dataclass(frozen=True)
class Needs:
    """What the columns must be like. Each field names the model or step that asks for it, or is empty."""

    complete: str
    numeric: str
    scaling: str
    non_negative: str


@dataclass(frozen=True)
class Policy:
    choices: Choices
    needs: Needs
    site: PlanContext

    @cached_property
    def median(self) -> Chosen:
        return self.choices.table["impute"].instead("median")

    @cached_property
    def _scalers(self) -> dict[str, Chosen]:
        scale = self.choices.table["scale"]
        return {"standard": scale.instead("standard"), "minmax": scale.instead("minmax", clip=True)}

    def is_dropped(self, column: ColumnProfile) -> bool:
        chosen = self._written_imputer(column)
        if chosen is None or chosen.name != "drop_columns":
            return False
        return column.gaps > chosen.options["threshold"] * self.site.outline.rows

    def is_required(self, column: ColumnProfile) -> bool:
        chosen = self._written_imputer(column)
        return chosen is not None and chosen.name == "drop_rows" and column.gaps > 0

    def _written_imputer(self, column: ColumnProfile) -> Chosen | None:
        """A missing category is a level, unless the column itself says otherwise."""
        is_number = column.type in ("numeric", "date")
        return self.choices.of("impute", column) if is_number else self.choices.own("impute", column)

    def imputer(self, column: ColumnProfile) -> Chosen | None:
        chosen = self.choices.of("impute", column)
        if chosen.step.fit and (column.type == "numeric" or self.choices.own("impute", column)):
            return chosen
        if not chosen.step.fit and not self.needs.complete:
            return None
        if chosen.name == "none" and column.gaps:
            raise ConfigError(
                f"'{column.name}' has {column.gaps:,} missing values, and {self.needs.complete} cannot take them.",
                key=chosen.key,
                hint="Use impute: auto, median or drop_rows.",
            )
        # Also for columns without gaps, since later rows may have some.
        return self.median

    def has_indicator(self, column: ColumnProfile, as_number: bool) -> bool:
        """`as_number`: its gaps are gaps to the model, not a level of their own."""
        if self.choices.own_indicator(column) is True:
            return True
        if not (as_number and column.gaps):
            return False
        wanted = self.choices.indicator(column)
        if wanted != "auto":
            return bool(wanted)
        is_filled_unasked = column.type == "categorical" or self.choices.of("impute", column).name == "auto"
        return is_filled_unasked and bool(self.needs.complete)

    def scaler(self, column: ColumnProfile) -> Chosen | None:
        """`column.lowest` is the bound after the steps before this one."""
        chosen = self.choices.of("scale", column)
        if column.type == "categorical" and not self.choices.own("scale", column):
            return self._code_scaler(column, chosen)
        if chosen.name == "auto":
            return self._automatic_scaler(column)
        if self.needs.non_negative and chosen.lowest(column.lowest) < 0:
            cause = "has negative values" if column.lowest < 0 else f"gets negative values from {chosen.label}"
            raise ConfigError(
                f"'{column.name}' {cause}, and {self.needs.non_negative} cannot take them.",
                key=chosen.key,
                hint="Use scale: auto or minmax.",
            )
        return chosen if chosen.step.fit else None

    def _code_scaler(self, column: ColumnProfile, chosen: Chosen) -> Chosen | None:
        """A named scaler is for numeric columns. Codes and target means get what the model needs, unless told."""
        is_spelled_out = chosen.name != "auto" and self.choices.of("encode", column).name == "ordinal"
        must_shift = self.needs.non_negative and column.lowest < 0
        return None if (chosen.name == "none" or is_spelled_out) and not must_shift else self._automatic_scaler(column)

    def _automatic_scaler(self, column: ColumnProfile) -> Chosen | None:
        if self.needs.non_negative:
            return self._scalers["minmax"] if self.needs.scaling or column.lowest < 0 else None
        return self._scalers["standard"] if self.needs.scaling else None

    def encoder(self, column: ColumnProfile) -> Chosen:
        chosen = self.choices.of("encode", column)
        if chosen.name == "auto":
            return self._automatic_encoder(column, chosen)
        if chosen.name == "native" and self.needs.numeric:
            raise ConfigError(
                f"{self.needs.numeric} takes numbers only, so '{column.name}' cannot stay a category.",
                key=chosen.key,
                hint="Use encode: auto, onehot or target.",
            )
        return chosen

    def _automatic_encoder(self, column: ColumnProfile, auto: Chosen) -> Chosen:
        model, task = self.site.capabilities, self.site.task
        if column.ordered and (model.tree or self.needs.numeric):
            return auto.instead("ordinal")
        if not self.needs.numeric and (column.levels <= model.category_levels or not model.tree):
            return auto.instead("native")
        if column.levels <= (ONEHOT_LEVELS_FOR_TREES if model.tree else ONEHOT_LEVELS):
            return auto.instead("onehot", drop_first=model.needs_full_rank)
        if model.tree and not self.needs.scaling:
            return auto.instead("ordinal")
        if task.is_supervised and len(task.classes) <= TARGET_ENCODED_CLASSES and not self.needs.non_negative:
            return auto.instead("target")
        return auto.instead("onehot", drop_first=model.needs_full_rank, max_categories=ONEHOT_LEVELS)
