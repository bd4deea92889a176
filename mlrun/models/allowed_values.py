"""Checks of parameter values, made before any fit so that no library gets to complain in its own way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlrun.core.errors import ConfigError, suggest


@dataclass(frozen=True)
class Number:
    """A range of numbers. With `above_low`, the lower end itself is excluded."""

    low: float = 0
    high: float = math.inf
    whole: bool = False
    above_low: bool = False

    def check(self, value: Any, key: str) -> None:
        """Raise `ConfigError`, under `key`, for a value outside the range."""
        is_number = isinstance(value, int if self.whole else int | float) and not isinstance(value, bool)
        if is_number and self.low <= value <= self.high and not (self.above_low and value == self.low):
            return
        lower = f"{'above' if self.above_low else 'of at least'} {self.low}"
        upper = "" if math.isinf(self.high) else f" and at most {self.high}"
        noun = "whole number" if self.whole else "number"
        raise ConfigError(f"Cannot use {value!r}.", hint=f"Give a {noun} {lower}{upper}.", key=key)


@dataclass(frozen=True)
class OneOf:
    """A fixed set of values."""

    choices: tuple[Any, ...]

    def check(self, value: Any, key: str) -> None:
        """Raise `ConfigError`, under `key`, for a value that is not among the choices."""
        if value not in self.choices:
            raise ConfigError(f"Cannot use {value!r}.", hint=suggest(str(value), map(str, self.choices)), key=key)


Allowed = Mapping[str, Number | OneOf]

COUNT = Number(1, whole=True)
WHOLE = Number(0, whole=True)
POSITIVE = Number(above_low=True)
NON_NEGATIVE = Number()
SHARE = Number(0, 1, above_low=True)
PROBABILITY = Number(0, 1)
FLAG = OneOf((True, False))
