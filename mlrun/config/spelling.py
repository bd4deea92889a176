"""Reads single values the way people type them: `Stratified`, `20%`, `10m`, `off`, `007`."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import AllowInfNan, BeforeValidator, GetCoreSchemaHandler, WithJsonSchema
from pydantic_core import CoreSchema, core_schema

from mlrun.config.tree import WrittenNumber
from mlrun.core.errors import suggest
from mlrun.core.wording import canonical, quoted

SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
# Each word begins with the letter of its unit.
_UNIT_WORDS = {word: SECONDS_IN[word[0]] for word in ("week", "day", "hour", "hr", "minute", "min", "second", "sec")}
_UNITS = {"ms": 0.001, **SECONDS_IN, **_UNIT_WORDS, **{f"{word}s": size for word, size in _UNIT_WORDS.items()}}
_AMOUNT = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?(?:e-?\d{1,3})?|\.\d{1,20})\s*([a-zA-Z]+)")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": False}
_PYTHON_VALUES = {"None": None, "inf": math.inf, "-inf": -math.inf}


class Invalid(ValueError):
    """Raised inside a validator, where pydantic adds the path. `key` lengthens that path."""

    def __init__(self, problem: str, hint: str = "", key: str = "") -> None:
        super().__init__(problem)
        self.hint = hint
        self.key = key


def shown(value: Any) -> str:
    """A value in a few words, for an error message."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return quoted(value)
    return "null" if value is None else str(value).lower()[:60]


def as_switch(value: Any) -> bool | None:
    """True or False for a value that says one or the other, else None."""
    return _SWITCHES.get(canonical(str(value))) if isinstance(value, bool | str) else None


def read_word(value: Any, known: Sequence[str]) -> str:
    word = "none" if as_switch(value) is False else canonical(value) if isinstance(value, str) else ""
    if word not in known:
        raise Invalid(f"It cannot be {shown(value)}.", suggest(word, known))
    return word


def read_text(value: Any) -> Any:
    """A name or label that YAML took for a number or a boolean, back as it was written."""
    if value is None:
        raise Invalid("YAML reads this as no value.", "Put quotes around it, as in 'NULL'.")
    if isinstance(value, WrittenNumber):
        return value.written
    return str(value).lower() if isinstance(value, int | float) else value


def read_number(value: Any) -> int | float:
    number = value
    if isinstance(value, str):
        digits = re.sub("^0,", "0.", value.strip())
        try:
            number = float(digits[:-1] + "e-2") if digits.endswith("%") else float(digits)
        except ValueError:
            raise Invalid(f"It should be a number, not {shown(value)}.") from None
        number = int(number) if number.is_integer() and not {".", "%"} & set(digits) else number
    if isinstance(number, bool) or not isinstance(number, int | float) or not abs(number) < 1e308:
        raise Invalid(f"It should be a finite number, not {shown(value)}.")
    return int(number) if isinstance(number, int) else float(number)


def read_count(value: Any, least: int) -> int:
    number = read_number(value)
    if number != int(number) or number < least:
        raise Invalid(f"It should be a whole number of at least {least}, not {shown(value)}.")
    return int(number)


def has_unit(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip()[-1:].isalpha()


def read_seconds(value: Any) -> float:
    """Seconds from a number or from a duration such as `90s`, `1h30m` or `2 weeks`."""
    if not has_unit(value):
        return float(read_number(value))
    amounts = _AMOUNT.findall(value[:100])
    # A capital M is a month to pandas users and a minute to others.
    if _AMOUNT.sub("", value[:100]).strip() or any(unit == "M" or unit.lower() not in _UNITS for _, unit in amounts):
        raise Invalid(f"{shown(value)} is not a duration.", "Write it like 90s, 10m, 1h30m, 7d or 2w.")
    return float(read_number(sum(float(amount) * _UNITS[unit.lower()] for amount, unit in amounts)))


def write_duration(seconds: float) -> str:
    unit = next((unit for unit, size in SECONDS_IN.items() if seconds % size == 0), None)
    return f"{int(seconds // SECONDS_IN[unit])}{unit}" if unit else f"{seconds!r}s"


def read_switch_or_auto(value: Any) -> bool | str:
    switch = as_switch(value)
    return read_word(value, ("auto", "true", "false")) if switch is None else switch


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def as_names(value: Any) -> Any:
    """A list from one entry or from `roc, pr`. Not for columns, whose names may hold commas."""
    if not isinstance(value, str):
        return as_list(value)
    return [name.strip() for name in re.split("[,;]", value) if name.strip()]


def plain(value: Any) -> Any:
    """A value that goes to a library: ordinary Python types, with Python's `None` and `inf` understood."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, WrittenNumber):
        return value.real
    return _PYTHON_VALUES.get(value, value) if isinstance(value, str) else value


def typed_as(*json_types: str) -> WithJsonSchema:
    """What an editor should let through for a value that has several spellings."""
    return WithJsonSchema({"type": list(json_types)})


def without_nulls(written: Any) -> Any:
    """A null stands for the default, and takes an inherited entry out."""
    return {key: value for key, value in written.items() if value is not None} if isinstance(written, dict) else written


class AnyCase:
    """Marks a `Literal` whose words may be typed in any case, with hyphens or spaces for underscores."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: read_word(value, get_args(source)), handler(source)
        )


# Text too, for `20%` and `10m`.
_NUMERIC = WithJsonSchema({"type": ["number", "string"], "pattern": r"^\s*[-+.0-9]"})

Text = Annotated[str, BeforeValidator(read_text), typed_as("string", "number", "boolean")]
Texts = Annotated[list[Text], BeforeValidator(as_list), typed_as("array", "string", "number", "boolean")]
Number = Annotated[int | float, BeforeValidator(read_number), _NUMERIC]
Real = Annotated[float, AllowInfNan(False), BeforeValidator(read_number), _NUMERIC]
Whole = Annotated[int, BeforeValidator(read_number), _NUMERIC]
Seconds = Annotated[float, BeforeValidator(read_seconds), _NUMERIC]
Free = Annotated[dict[str, Any], BeforeValidator(plain)]


NoNulls = BeforeValidator(without_nulls)
SwitchOrAuto = Annotated[bool | Literal["auto"], BeforeValidator(read_switch_or_auto), typed_as("boolean", "string")]
