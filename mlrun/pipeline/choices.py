"""Looks up the steps that the config names, and checks their options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mlrun.config.settings import Choice, Preprocessing
from mlrun.core.errors import ConfigError, suggest, under_key
from mlrun.pipeline.data_profile import ColumnProfile, DataProfile
from mlrun.pipeline.declaration import STEPS, PlanContext, Step
from mlrun.pipeline.options import Options, checked_options
from mlrun.pipeline.stages import Stage

_COLUMN_TYPES = {
    "impute": ("numeric", "categorical", "date"),
    "missing_indicator": ("numeric", "categorical", "date"),
    "transform": ("numeric",),
    "outliers": ("numeric",),
    "scale": ("numeric", "date", "categorical"),
    "encode": ("categorical",),
    "text": ("text",),
}


@dataclass(frozen=True)
class Chosen:
    """A step with checked options, and the config key to blame when it cannot work."""

    kind: str
    step: Step
    options: Options
    key: str

    @property
    def name(self) -> str:
        return self.step.name

    @cached_property
    def label(self) -> str:
        """Such as `select: anova (k=20)`."""
        changed = [
            f"{name}={value}" for name, value in self.options.items() if value != self.step.options[name].default
        ]
        title = self.kind if self.kind == self.name else f"{self.kind}: {self.name}"
        return f"{title} ({', '.join(changed)})" if changed else title

    def instead(self, name: str, **options: Any) -> "Chosen":
        """The step that the builder takes in place of this one."""
        return choose(self.kind, Choice(name=name, options=options), self.key)

    def stage(self, site: PlanContext, columns: Sequence[ColumnProfile] = ()) -> Stage:
        assert self.step.fit is not None, f"{self.label} is the builder's to act on."
        if site.task.name not in self.step.tasks:
            raise ConfigError(
                f"{self.label} is for {' and '.join(self.step.tasks)}, and this is {site.task.name}.",
                key=self.key,
                hint="Leave it out, or set task if the guess is wrong.",
            )
        if self.step.plan is None:
            return Stage(self.step.name, self.step.fit, self.options, kind=self.kind)
        with under_key(self.key):
            arguments = self.step.plan(self.options, replace(site, columns=tuple(columns)))
        return Stage(self.step.name, self.step.fit, arguments, kind=self.kind)

    def lowest(self, before: float) -> float:
        return before if self.step.lowest is None else self.step.lowest(before, self.options)


def choose(kind: str, choice: Choice, key: str) -> Chosen:
    with under_key(key):
        step = STEPS[kind].get(choice.name)
        return Chosen(kind, step, checked_options(step.name, step.options, choice.options), key)


class Choices:
    """The config's steps, for the table and for single columns."""

    def __init__(self, settings: Preprocessing, outline: DataProfile) -> None:
        self._settings = settings
        self.table = {kind: choose(kind, getattr(settings, kind), f"preprocessing.{kind}") for kind in STEPS}
        self._own: dict[tuple[str, str], Chosen] = {}
        types = {column.name: column.type for column in outline.columns}
        for name, steps in settings.columns.items():
            key = f"preprocessing.columns.{name}"
            if name not in types:
                raise ConfigError(f"'{name}' is not among the features.", key=key, hint=suggest(name, types))
            for kind, choice in steps:
                if choice is None:
                    continue
                if types[name] not in _COLUMN_TYPES[kind]:
                    raise ConfigError(
                        f"'{name}' is {types[name]}, and {kind} is for {' and '.join(_COLUMN_TYPES[kind])} columns.",
                        key=f"{key}.{kind}",
                        hint="Leave it out, or change the column's type under data.types.",
                    )
                if kind in STEPS:
                    self._own[kind, name] = choose(kind, choice, f"{key}.{kind}")

    def own(self, kind: str, column: ColumnProfile) -> Chosen | None:
        return self._own.get((kind, column.name))

    def of(self, kind: str, column: ColumnProfile) -> Chosen:
        return self.own(kind, column) or self.table[kind]

    def own_indicator(self, column: ColumnProfile) -> bool | str | None:
        steps = self._settings.columns.get(column.name)
        return None if steps is None else steps.missing_indicator

    def indicator(self, column: ColumnProfile) -> bool | str:
        own = self.own_indicator(column)
        return self._settings.missing_indicator if own is None else own
