"""The base of every config section, its validation, and the small sections that several others use."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_serializer, model_validator

from mlrun.config.spelling import (
    FreeMapping,
    Invalid,
    Number,
    as_switch,
    describe_value,
    drop_nulls,
    json_types,
    write_duration,
)
from mlrun.core.errors import ConfigError, suggest
from mlrun.core.user_code import is_user_name
from mlrun.core.wording import canonical

# By pydantic's type of error, where its own message would puzzle the author of a config.
_EXPECTED = {
    "dict_type": "It should be a mapping of `key: value`",
    "string_type": "It should be one name or value",
    "path_type": "It should be a file's path",
    "int_from_float": "It should be a whole number",
    "string_too_short": "It should have some text",
}


class ConfigSection(BaseModel):
    """A frozen mapping of settings that refuses unknown keys. The docstrings of its fields go into the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _from_written(cls, written: Any) -> Any:
        if isinstance(written, cls):
            return written
        written = cls.expand_shorthand(written)
        if not isinstance(written, dict):
            keys = ", ".join(cls.model_fields)
            problem = f"It should be a mapping of `key: value`, not {describe_value(written)}."
            raise Invalid(problem, f"Its keys: {keys}.")
        for key in written:
            if key not in cls.model_fields:
                raise Invalid("There is no such key.", cls.hint_for_unknown_key(key), key or "''")
        return drop_nulls(written)

    @classmethod
    def expand_shorthand(cls, written: Any) -> Any:
        """Return the mapping that a shorthand stands for. A section that has one overrides this."""
        return written

    @classmethod
    def hint_for_unknown_key(cls, unknown: str) -> str:
        """Say what may have been meant by a key that the section does not have."""
        if ":" in unknown or "=" in unknown:
            return "Write `key: value`, with a space after the colon."
        for name, field in cls.model_fields.items():
            if isinstance(field.default, ConfigSection) and unknown in type(field.default).model_fields:
                return f"Did you mean '{name}.{unknown}'? Indent it under '{name}:'."
        return suggest(unknown, cls.model_fields)


S = TypeVar("S", bound=ConfigSection)


def validate(section: type[S], written: Any) -> S:
    """Turn a tree into a section, or raise a `ConfigError` that names the first key at fault."""
    try:
        return section.model_validate(written)
    except ValidationError as error:
        raise _to_config_error(error.errors()[0]) from None


def _to_config_error(details: Any) -> ConfigError:
    # Pydantic adds the branch of a union to the path.
    key = ".".join(str(part) for part in details["loc"] if part != "str")
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        full_key = ".".join(part for part in (key, cause.key) if part)
        return ConfigError(str(cause), hint=cause.hint, key=full_key)
    if details["type"] == "missing":
        return ConfigError("It is required.", key=key)
    if details["type"] == "too_short":
        return ConfigError("It cannot be empty.", key=key)
    # As in "Input should be a valid integer, unable to parse string as an integer".
    pydantic_wording = details["msg"].partition(", unable")[0].replace("Input should", "It should")
    expected = _EXPECTED.get(details["type"], pydantic_wording)
    return ConfigError(f"{expected}, not {describe_value(details['input'])}.", key=key)


def read_name(name: Any) -> Any:
    """Return a catalogue name in its usual spelling. A user's dotted name stays as it is."""
    return canonical(name) if isinstance(name, str) and not is_user_name(name) else name


class Choice(ConfigSection):
    """A step or metric with its options. Written as a bare name, or as a mapping of `name` and the options."""

    name: Annotated[str, BeforeValidator(read_name), Field(min_length=1)]
    """Its name in the catalogue."""
    options: FreeMapping = {}
    """Its options, which are written beside the name."""

    @classmethod
    def expand_shorthand(cls, written: Any) -> Any:
        if isinstance(written, str) or written is False:
            written = {"name": written}
        if not isinstance(written, dict):
            raise Invalid(f"It should be a name, or a mapping of `name` and options, not {describe_value(written)}.")
        options = {key: value for key, value in written.items() if key != "name" and value is not None}
        if isinstance(options.get("options"), dict):
            nested = options.pop("options")
            options = {**nested, **options}
        name = written.get("name")
        if as_switch(name) is False:
            name = "none"
        return {"name": name, "options": options}

    @model_serializer
    def to_shorthand(self) -> str | dict[str, Any]:
        """Return the choice as a config writes it: the bare name, unless it has options."""
        return {"name": self.name, **self.options} if self.options else self.name


AUTO = Choice(name="auto")
NONE = Choice(name="none")


class Range(ConfigSection):
    """Inclusive bounds to search. Whole numbers are searched when both bounds are whole and typed without a point."""

    low: Number
    """The smallest value."""
    high: Number
    """The largest value."""
    log: Annotated[bool, json_types("boolean", "string")] = False
    """Search on a logarithmic scale."""
    step: Annotated[Number, Field(gt=0)] | None = None
    """The distance between neighbouring values."""

    @model_validator(mode="after")
    def _is_searchable(self) -> Self:
        if self.low > self.high:
            raise Invalid(f"low ({self.low}) is above high ({self.high}).")
        if self.log and self.low <= 0:
            raise Invalid("A logarithmic range must start above 0.", key="low")
        if self.log and self.step is not None:
            raise Invalid("A logarithmic range takes no step.", "List the values instead.", "step")
        return self


class Duration(ConfigSection):
    """A stretch of time, written like 7d or 12h."""

    seconds: float
    """Its length."""

    @model_serializer
    def to_shorthand(self) -> str:
        """Return the duration as a config writes it."""
        return write_duration(self.seconds)
