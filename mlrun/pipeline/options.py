"""A step's options: their defaults, the values they take, and the check of what the user wrote."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mlrun.core.errors import ConfigError, suggest

Options = dict[str, Any]


@dataclass(frozen=True)
class Values:
    """The values that an option takes, in words and as a test."""

    wording: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Values") -> "Values":
        return Values(f"{self.wording}, or {other.wording}", lambda value: self.allows(value) or other.allows(value))


@dataclass(frozen=True)
class Option:
    """One option of a step, as the reference shows it."""

    default: Any
    summary: str
    values: Values
    # Other spellings, mostly scikit-learn's.
    aliases: tuple[str, ...] = ()


def is_number(value: Any) -> bool:
    """Whether the value is a finite number, and not a boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def whole(least: int, most: float = math.inf) -> Values:
    """Whole numbers from `least` to `most`."""
    wording = f"a whole number from {least}" + (f" to {most}" if most < math.inf else "")
    return Values(wording, lambda value: is_number(value) and isinstance(value, int) and least <= value <= most)


def between(low: float, high: float) -> Values:
    """Numbers from `low` to `high`, both included."""
    return Values(f"a number from {low:g} to {high:g}", lambda value: is_number(value) and low <= value <= high)


def at_least(low: float) -> Values:
    """Numbers from `low` upwards."""
    return Values(f"a number from {low:g}", lambda value: is_number(value) and value >= low)


def one_of(*names: str) -> Values:
    """Exactly these words."""
    return Values(" or ".join(names), lambda value: value in names)


def rising_pair(each: Values) -> Values:
    """Two values as `[low, high]`, with `low` no larger than `high`."""

    def allows(value: Any) -> bool:
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        return is_pair and all(map(each.allows, value)) and value[0] <= value[1]

    return Values(f"[low, high], each {each.wording}", allows)


FLAG = Values("true or false", lambda value: isinstance(value, bool))
NUMBER = Values("a number", is_number)
TEXT = Values("text", lambda value: isinstance(value, str))
SHARE = Values("a share between 0 and 1", lambda value: is_number(value) and 0 < value < 1)


def checked_options(step: str, declared: Mapping[str, Option], written: Mapping[str, Any]) -> Options:
    """Every declared option under its own name, with the written value or else the default."""
    spellings = {spelling: name for name, option in declared.items() for spelling in (name, *option.aliases)}
    given: Options = {}
    for spelling, value in written.items():
        if spelling not in spellings:
            raise ConfigError(f"{step} has no option '{spelling}'.", key=spelling, hint=suggest(spelling, declared))
        name = spellings[spelling]
        option = declared[name]
        if name in given:
            raise ConfigError(f"'{name}' is given twice, under two spellings.", key=spelling, hint="Keep one.")
        if not (option.values.allows(value) or (value is None and option.default is None)):
            raise ConfigError(f"{value!r} does not suit {step}.", key=spelling, hint=f"Write {option.values.wording}.")
        given[name] = value
    return {name: given.get(name, option.default) for name, option in declared.items()}
