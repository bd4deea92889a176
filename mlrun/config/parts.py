"""The base of every config section, and the small shapes that several sections use."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_serializer, model_validator

from mlrun.config.spelling import (
    Free,
    Invalid,
    Number,
    as_list,
    as_switch,
    has_unit,
    plain,
    read_count,
    read_seconds,
    shown,
    typed_as,
    without_nulls,
    write_duration,
)
from mlrun.core.errors import suggest
from mlrun.core.user_code import is_user_name
from mlrun.core.wording import canonical


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _from_written(cls, written: Any) -> Any:
        if isinstance(written, cls):
            return written
        written = cls.in_full(written)
        if not isinstance(written, dict):
            keys = ", ".join(cls.model_fields)
            raise Invalid(f"It should be a mapping of `key: value`, not {shown(written)}.", f"Its keys: {keys}.")
        for key in written:
            if key not in cls.model_fields:
                raise Invalid("There is no such key.", cls.hint_for(key), key or "''")
        return without_nulls(written)

    @classmethod
    def in_full(cls, written: Any) -> Any:
        """The mapping that a shorthand stands for."""
        return written

    @classmethod
    def hint_for(cls, unknown: str) -> str:
        if ":" in unknown or "=" in unknown:
            return "Write `key: value`, with a space after the colon."
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Section) and unknown in type(field.default).model_fields:
                return f"Did you mean '{name}.{unknown}'? Indent it under '{name}:'."
        return suggest(unknown, cls.model_fields)


def read_name(name: Any) -> Any:
    """A catalogue name in its usual spelling. A user's dotted name stays as it is."""
    return canonical(name) if isinstance(name, str) and not is_user_name(name) else name


class Choice(Section):
    """A step or metric with its options. Written as a bare name, or as a mapping of `name` and the options."""

    name: Annotated[str, BeforeValidator(read_name), Field(min_length=1)]
    """Its name in the catalogue."""
    options: Free = {}
    """Its options, which are written beside the name."""

    @classmethod
    def in_full(cls, written: Any) -> Any:
        if isinstance(written, str) or written is False:
            written = {"name": written}
        if not isinstance(written, dict):
            raise Invalid(f"It should be a name, or a mapping of `name` and options, not {shown(written)}.")
        options = {key: value for key, value in written.items() if key != "name" and value is not None}
        nested = options.pop("options") if isinstance(options.get("options"), dict) else {}
        name = written.get("name")
        return {"name": "none" if as_switch(name) is False else name, "options": {**nested, **options}}

    @model_serializer
    def written(self) -> str | dict[str, Any]:
        return {"name": self.name, **self.options} if self.options else self.name


AUTO = Choice(name="auto")
NONE = Choice(name="none")


class Range(Section):
    """Inclusive bounds to search. Whole numbers are searched when both bounds are whole and typed without a point."""

    low: Number
    """The smallest value."""
    high: Number
    """The largest value."""
    log: Annotated[bool, typed_as("boolean", "string")] = False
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


def read_dimension(written: Any) -> Range | list[Any]:
    if isinstance(written, Range) or (isinstance(written, dict) and "name" not in written):
        return Range.model_validate(written)
    if written == []:
        raise Invalid("It lists no values.")
    return plain(list(as_list(written)))


def flatten_space(written: Any, prefix: str = "") -> Any:
    """Take `preprocessing: {scale: [...]}` for `preprocessing.scale: [...]`."""
    if not isinstance(written, dict):
        return written
    flat = {}
    for key, value in written.items():
        nests = isinstance(value, dict) and (prefix or key in ("preprocessing", "options"))
        if nests and not value.keys() & {"name", "low", "high"}:
            flat.update(flatten_space(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


class Duration(Section):
    """A stretch of time, written like 7d or 12h."""

    seconds: float
    """Its length."""

    @model_serializer
    def written(self) -> str:
        return write_duration(self.seconds)


def rows_or_duration(least: int) -> BeforeValidator:
    def read(written: Any) -> int | Duration:
        if has_unit(written) and (seconds := read_seconds(written)):
            return Duration(seconds=seconds)
        return written if isinstance(written, Duration) else read_count(0 if has_unit(written) else written, least)

    return BeforeValidator(read)
