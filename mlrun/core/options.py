"""Declares the values that an option or a parameter takes, checks what the user wrote, and describes both.

Steps, metrics and models check their values here before any fit, so that no library gets to complain in its own way.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mlrun.core.errors import ConfigError, did_you_mean, suggest

Options = dict[str, Any]


@dataclass(frozen=True)
class Values:
    """The values that something takes, in words and as a test. `a | b` takes those of either."""

    wording: str
    allows: Callable[[Any], bool]
    # The words among the values, of which the nearest is offered for a misspelt one.
    words: tuple[str, ...] = ()

    def __or__(self, other: "Values") -> "Values":
        return Values(
            f"{self.wording}, or {other.wording}",
            lambda value: self.allows(value) or other.allows(value),
            self.words + other.words,
        )

    def check(self, value: Any, key: str, purpose: str = "") -> None:
        """Raise `ConfigError`, under `key`, for any other value. `purpose` says what the value is for."""
        if self.allows(value):
            return
        for_purpose = f" for {purpose}" if purpose else ""
        hint = did_you_mean(str(value), self.words) or f"Write {self.wording}."
        raise ConfigError(f"Cannot use {value!r}{for_purpose}.", hint=hint, key=key)


def is_number(value: Any) -> bool:
    """Whether the value is a finite number, and not a boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf


def whole(least: int, most: float = math.inf) -> Values:
    """Whole numbers from `least` to `most`."""
    limits = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
    return Values(f"a whole number {limits}", lambda value: _is_whole(value) and least <= value <= most)


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def between(low: float, high: float) -> Values:
    """Numbers from `low` to `high`, both included."""
    return Values(f"a number from {low:g} to {high:g}", lambda value: is_number(value) and low <= value <= high)


def at_least(low: float) -> Values:
    """Numbers from `low` upwards."""
    return Values(f"a number of at least {low:g}", lambda value: is_number(value) and value >= low)


def one_of(*choices: str | float | None) -> Values:
    """Exactly these values."""
    *others, last = map(_as_written, choices)
    wording = f"{', '.join(others)} or {last}" if others else last
    words = tuple(choice for choice in choices if isinstance(choice, str))
    return Values(wording, lambda value: value in choices, words)


def rising_pair(each: Values) -> Values:
    """Two values as `[low, high]`, with `low` no larger than `high`."""

    def allows(value: Any) -> bool:
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        return is_pair and all(map(each.allows, value)) and value[0] <= value[1]

    return Values(f"[low, high], each {each.wording}", allows)


FLAG = Values("true or false", lambda value: isinstance(value, bool))
MAPPING = Values("a mapping", lambda value: isinstance(value, dict))
INTEGER = Values("a whole number", _is_whole)
COUNT = whole(1)
NUMBER = Values("a number", is_number)
NON_NEGATIVE = at_least(0)
POSITIVE = Values("a positive number", lambda value: is_number(value) and value > 0)
PROBABILITY = between(0, 1)
SHARE = Values("a share above 0 and below 1", lambda value: is_number(value) and 0 < value < 1)
SHARE_UP_TO_ONE = Values("a share above 0 and at most 1", lambda value: is_number(value) and 0 < value <= 1)


@dataclass(frozen=True)
class Option:
    """One option of a step or a metric. If its default is None, it takes None besides `values`."""

    default: Any
    summary: str
    values: Values
    # Other spellings, mostly scikit-learn's.
    aliases: tuple[str, ...] = ()

    def describe(self) -> str:
        """The option's line in `mlrun list` and the reference: its meaning, its values and its default."""
        default = "" if self.default is None else f" By default {_as_written(self.default)}."
        return f"{self.summary} Takes {self.values.wording}.{default}"


def check_options(owner: str, declared: Mapping[str, Option], written: Mapping[str, Any]) -> Options:
    """Every declared option under its own name, with the written value or else the default."""
    spellings = {spelling: name for name, option in declared.items() for spelling in (name, *option.aliases)}
    given: Options = {}
    for spelling, value in written.items():
        if spelling not in spellings:
            raise unknown_option(owner, spelling, declared)
        name = spellings[spelling]
        option = declared[name]
        if name in given:
            raise ConfigError(f"'{name}' is given twice, under two spellings.", key=spelling, hint="Keep one.")
        if value is not None or option.default is not None:
            option.values.check(value, spelling, f"'{spelling}' of {owner}")
        given[name] = value
    return {name: given.get(name, option.default) for name, option in declared.items()}


def unknown_option(owner: str, name: str, known: Iterable[str]) -> ConfigError:
    """The error, under the key `name`, for an option that `owner` does not have."""
    return ConfigError(f"{owner} has no option '{name}'.", hint=suggest(name, known), key=name)


def _as_written(value: Any) -> str:
    """The value as a config spells it: `true`, `null`, `[1, 2]`."""
    return value if isinstance(value, str) else json.dumps(value)
