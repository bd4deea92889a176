"""Turns a tree into settings, and pydantic's complaints into errors that name the key."""

from typing import Any, TypeVar

from pydantic import ValidationError

from mlrun.config.parts import Section
from mlrun.config.spelling import Invalid, shown
from mlrun.core.errors import ConfigError

S = TypeVar("S", bound=Section)

_EXPECTED = {
    "dict_type": "It should be a mapping of `key: value`",
    "string_type": "It should be one name or value",
    "path_type": "It should be a file's path",
    "int_from_float": "It should be a whole number",
    "string_too_short": "It should have some text",
}


def validate(section: type[S], written: Any) -> S:
    try:
        return section.model_validate(written)
    except ValidationError as error:
        raise _explained(error.errors()[0]) from None


def _explained(fault: Any) -> ConfigError:
    # Pydantic adds the branch of a union to the path.
    key = ".".join(str(part) for part in fault["loc"] if part != "str")
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        return ConfigError(str(cause), hint=cause.hint, key=".".join(filter(None, (key, cause.key))))
    if fault["type"] in ("missing", "too_short"):
        return ConfigError("It is required." if fault["type"] == "missing" else "It cannot be empty.", key=key)
    expected = _EXPECTED.get(fault["type"]) or fault["msg"].split(", unable")[0].replace("Input should", "It should")
    return ConfigError(f"{expected}, not {shown(fault['input'])}.", key=key)
