"""Reads single values the way people type them: `Stratified`, `20%`, `10m`, `off`, `007`."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import AllowInfNan, BeforeValidator, ByteSize, GetCoreSchemaHandler, TypeAdapter, WithJsonSchema
from pydantic_core import CoreSchema, core_schema

from mlrun.config.tree import WrittenNumber
from mlrun.core.errors import suggest
from mlrun.core.options import is_number
from mlrun.core.wording import MAX_QUOTED_LENGTH, canonical, quoted

SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
# Each word begins with the letter of its unit.
_UNIT_WORDS = {word: SECONDS_IN[word[0]] for word in ("week", "day", "hour", "hr", "minute", "min", "second", "sec")}
_PLURAL_UNIT_WORDS = {f"{word}s": seconds for word, seconds in _UNIT_WORDS.items()}
_UNITS = {"ms": 0.001, **SECONDS_IN, **_UNIT_WORDS, **_PLURAL_UNIT_WORDS}
_AMOUNT_AND_UNIT = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?(?:e-?\d{1,3})?|\.\d{1,20})\s*([a-zA-Z]+)")
_MAX_DURATION_LENGTH = 100
# Compared with instead of calling `math.isfinite`, which overflows on a huge integer.
_LARGEST_NUMBER = 1e308
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": False}
_PYTHON_VALUES = {"None": None, "inf": math.inf, "-inf": -math.inf}


class Invalid(ValueError):
    """A bad value, raised inside a validator. Pydantic adds the path to it, and `key` lengthens that path."""

    def __init__(self, problem: str, hint: str = "", key: str = "") -> None:
        super().__init__(problem)
        self.hint = hint
        self.key = key


def describe_value(value: Any) -> str:
    """Describe a value in a few words, for an error message."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, str):
        return quoted(value)
    if value is None:
        return "null"
    return str(value).lower()[:MAX_QUOTED_LENGTH]


def as_switch(value: Any) -> bool | None:
    """Return True or False for a value that says one or the other, such as `yes` or `off`, and else None."""
    return _SWITCHES.get(canonical(str(value))) if isinstance(value, bool | str) else None


def read_word(value: Any, known: Sequence[str]) -> str:
    """Return the one of the `known` words that a value spells. `off`, `no` and `false` spell `none`."""
    word = canonical(value) if isinstance(value, str) else ""
    if as_switch(value) is False:
        word = "none"
    if word not in known:
        raise Invalid(f"It cannot be {describe_value(value)}.", suggest(word, known))
    return word


def read_text(value: Any) -> Any:
    """Return a name or label as it was written, even if YAML took it for a number or a boolean."""
    if value is None:
        raise Invalid("YAML reads this as no value.", "Put quotes around it, as in 'NULL'.")
    if isinstance(value, WrittenNumber):
        return value.text
    return str(value).lower() if isinstance(value, int | float) else value


def read_number(value: Any) -> int | float:
    """Return a finite number from a number, or from text such as `12`, `0,5` or `20%`."""
    number = _parse_number(value) if isinstance(value, str) else value
    if not (is_number(number) and abs(number) < _LARGEST_NUMBER):
        raise Invalid(f"It should be a finite number, not {describe_value(value)}.")
    return int(number) if isinstance(number, int) else float(number)


def _parse_number(text: str) -> int | float:
    # Only after a lone zero is a comma certainly a decimal mark.
    digits = re.sub("^0,", "0.", text.strip())
    try:
        if digits.endswith("%"):
            # An exponent gives the float nearest to what was meant, which dividing by 100 may miss.
            return float(digits.removesuffix("%") + "e-2")
        number = float(digits)
    except ValueError:
        raise Invalid(f"It should be a number, not {describe_value(text)}.") from None
    return int(number) if number.is_integer() and "." not in digits else number


def read_count(value: Any, minimum: int) -> int:
    """Return a whole number of at least `minimum`."""
    number = read_number(value)
    if number != int(number) or number < minimum:
        raise Invalid(f"It should be a whole number of at least {minimum}, not {describe_value(value)}.")
    return int(number)


def has_unit(value: Any) -> bool:
    """Whether a value is text that ends in a letter, as a duration does."""
    return isinstance(value, str) and value.rstrip()[-1:].isalpha()


def read_seconds(value: Any) -> float:
    """Return seconds from a number, or from a duration such as `90s`, `1h30m` or `2 weeks`."""
    if not has_unit(value):
        return float(read_number(value))
    text = value[:_MAX_DURATION_LENGTH]
    terms = _AMOUNT_AND_UNIT.findall(text)
    left_over = _AMOUNT_AND_UNIT.sub("", text).strip()
    # A capital M is a month to pandas users and a minute to others.
    has_bad_unit = any(unit == "M" or unit.lower() not in _UNITS for _, unit in terms)
    if left_over or has_bad_unit:
        raise Invalid(f"{describe_value(value)} is not a duration.", "Write it like 90s, 10m, 1h30m, 7d or 2w.")
    seconds = sum(float(amount) * _UNITS[unit.lower()] for amount, unit in terms)
    return float(read_number(seconds))


def read_bytes(value: Any) -> int:
    """Return bytes from a size such as `500MB` or `2 GiB`. `off` is 0."""
    if value == 0 or as_switch(value) is False:
        return 0
    try:
        return int(TypeAdapter(ByteSize).validate_python(str(value).strip()))
    except (ValueError, OverflowError):
        raise Invalid(f"{describe_value(value)} is not a size.", "Write it like 500MB or 2GB.") from None


def write_duration(seconds: float) -> str:
    """Write a duration in the largest unit that divides it, such as `7d` or `90s`."""
    for unit, unit_seconds in SECONDS_IN.items():
        if seconds % unit_seconds == 0:
            return f"{int(seconds // unit_seconds)}{unit}"
    return f"{seconds!r}s"


def read_switch_or_auto(value: Any) -> bool | str:
    """Return True, False or "auto"."""
    switch = as_switch(value)
    return read_word(value, ("auto", "true", "false")) if switch is None else switch


def as_list(value: Any) -> Any:
    """Wrap a single value in a list."""
    return value if isinstance(value, list | tuple) else [value]


def as_names(value: Any) -> Any:
    """Return a list from one entry or from `roc, pr`. Not for columns, whose names may hold commas."""
    if not isinstance(value, str):
        return as_list(value)
    return [name.strip() for name in re.split("[,;]", value) if name.strip()]


def to_builtins(value: Any) -> Any:
    """Return a value that goes to a library in built-in types, with Python's `None` and `inf` understood."""
    if isinstance(value, dict):
        return {key: to_builtins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_builtins(item) for item in value]
    if isinstance(value, WrittenNumber):
        return value.real
    return _PYTHON_VALUES.get(value, value) if isinstance(value, str) else value


def json_types(*names: str) -> WithJsonSchema:
    """Declare the JSON types that an editor should accept for a value that has several spellings."""
    return WithJsonSchema({"type": list(names)})


def drop_nulls(written: Any) -> Any:
    """Remove a mapping's null entries. A null stands for the default, and takes an inherited entry out."""
    if not isinstance(written, dict):
        return written
    return {key: value for key, value in written.items() if value is not None}


class AnyCase:
    """Marks a `Literal` whose words may be typed in any case, with hyphens or spaces for underscores."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        words = get_args(source)
        return core_schema.no_info_before_validator_function(lambda value: read_word(value, words), handler(source))


# A number may be text too, as `20%` and `10m` are.
_NUMERIC = WithJsonSchema({"type": ["number", "string"], "pattern": r"^\s*[-+.0-9]"})

Text = Annotated[str, BeforeValidator(read_text), json_types("string", "number", "boolean")]
Texts = Annotated[list[Text], BeforeValidator(as_list), json_types("array", "string", "number", "boolean")]
Number = Annotated[int | float, BeforeValidator(read_number), _NUMERIC]
Real = Annotated[float, AllowInfNan(False), BeforeValidator(read_number), _NUMERIC]
Integer = Annotated[int, BeforeValidator(read_number), _NUMERIC]
Seconds = Annotated[float, BeforeValidator(read_seconds), _NUMERIC]
SwitchOrAuto = Annotated[bool | Literal["auto"], BeforeValidator(read_switch_or_auto), json_types("boolean", "string")]
# Keys and values that only the model, step or metric which takes them can check.
FreeMapping = Annotated[dict[str, Any], BeforeValidator(to_builtins)]
NoNulls = BeforeValidator(drop_nulls)
