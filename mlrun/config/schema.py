"""The config's JSON Schema: pydantic's, widened to the shorthands that the loader takes."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema

from mlrun.config.data_settings import ColumnType
from mlrun.config.settings import Config

JsonSchema = dict[str, Any]

_LABEL = {"type": ["string", "number", "boolean"]}
# The keywords of JSON Schema that describe a value and do not restrict it.
_ANNOTATIONS = {"description", "default"}
_NULL = {"type": "null"}
_OFF = {"enum": [False, "off", "no", "false"]}


class _AnyCaseGenerator(GenerateJsonSchema):
    def literal_schema(self, schema: Any) -> JsonSchema:
        return _any_case(schema["expected"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(names: Mapping[str, Sequence[str]]) -> JsonSchema:
    """Return the schema of a config. `names` lists the catalogue by kind: `model`, `metric`, and each step's key."""
    schema = Config.model_json_schema(schema_generator=_AnyCaseGenerator)
    sections = schema["$defs"]
    top_keys = schema["properties"]
    # Each use of a choice is replaced by one with the names that it takes.
    del sections["Choice"]

    _widen_models(schema, names.get("model", ()))
    _widen_steps(sections, names)
    _allow(top_keys["metrics"], *_one_or_more(_choice(names.get("metric", ()))))
    _allow(top_keys["gates"], _mapping_of(_reference("Gate")))
    column_type = _any_case(get_args(ColumnType))
    ordered_levels = {"type": "array", "items": _LABEL}
    _allow(sections["Data"]["properties"]["types"], _mapping_of(column_type, ordered_levels))
    _allow(sections["Data"]["properties"]["join"], *_one_or_more(_reference("Join")))
    top_keys["extends"] = {
        "type": "string",
        "description": "Another config to start from: mappings merge, lists replace.",
    }
    for section in (schema, *sections.values()):
        _make_optional(section)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "mlrun config"}


def _widen_models(schema: JsonSchema, model_names: Sequence[str]) -> None:
    sections = schema["$defs"]
    sections["Model"] = {"anyOf": [_name(model_names), _reference("ModelEntry")]}
    keys = sections["ModelEntry"]["properties"]
    _allow(keys["name"], _name(model_names))
    _allow(keys["final"], _reference("Model"))
    values = {"not": {"type": "object"}}
    _allow(keys["space"], _mapping_of(_reference("Range"), values, _step_or_nested_space()))
    for entries in (schema["properties"]["model"], keys["members"]):
        _allow(entries, *_one_or_more(_reference("Model")))


def _widen_steps(sections: JsonSchema, names: Mapping[str, Sequence[str]]) -> None:
    for section in ("Preprocessing", "ColumnSteps"):
        steps = sections[section]["properties"]
        for kind in steps.keys() - {"columns", "missing_indicator"}:
            shapes = [_choice(names.get(kind, ())), _OFF]
            if kind == "polynomial":
                shapes.append({"type": "integer"})
            _allow(steps[kind], *shapes)
    _allow(sections["Preprocessing"]["properties"]["columns"], _mapping_of(_reference("ColumnSteps")))


def _make_optional(section: JsonSchema) -> None:
    """Any key may be left to the config that this one extends, and null stands for the default."""
    section.pop("required", None)
    for key in section.get("properties", {}).values():
        only_shape = {keyword: value for keyword, value in key.items() if keyword not in _ANNOTATIONS}
        shapes = key.get("anyOf", [only_shape])
        if _NULL not in shapes:
            shapes = [*shapes, _NULL]
        _allow(key, *shapes)


def _allow(key: JsonSchema, *shapes: JsonSchema) -> None:
    """Let a key take any of `shapes`. Its description stays, and its default unless that is a whole section."""
    kept = {name: value for name, value in key.items() if name in _ANNOTATIONS and not isinstance(value, dict)}
    key.clear()
    key.update(kept, anyOf=list(shapes))


def _reference(section: str) -> JsonSchema:
    return {"$ref": f"#/$defs/{section}"}


def _any_case(words: Sequence[str]) -> JsonSchema:
    """An editor offers the words themselves, and lets other cases and hyphens pass."""
    if not any(word[0].isalpha() for word in words):
        return {"enum": list(words)}
    pattern = "|".join(map(_any_case_pattern, words))
    shapes: list[JsonSchema] = [{"enum": list(words)}, {"type": "string", "pattern": f"^({pattern})$"}]
    if "none" in words:
        shapes.append(_OFF)
    return {"anyOf": shapes}


def _any_case_pattern(word: str) -> str:
    # JSON Schema's patterns have no flag for ignoring case.
    return "".join("[-_ ]" if letter == "_" else f"[{letter}{letter.upper()}]" for letter in word)


def _name(names: Sequence[str]) -> JsonSchema:
    """Any text passes, since aliases and users' dotted names are names too."""
    return {"anyOf": [{"enum": list(names)}, {"type": "string"}]} if names else {"type": "string"}


def _choice(names: Sequence[str]) -> JsonSchema:
    return {"anyOf": [_name(names), {"type": "object", "properties": {"name": _name(names)}}]}


def _step_or_nested_space() -> JsonSchema:
    """A mapping that is no range: a single step with its options, or dimensions nested under `preprocessing`."""
    return {"type": "object", "not": {"anyOf": [{"required": ["low"]}, {"required": ["high"]}]}}


def _one_or_more(entry: JsonSchema) -> list[JsonSchema]:
    return [entry, {"type": "array", "items": entry}]


def _mapping_of(*shapes: JsonSchema) -> JsonSchema:
    return {"type": "object", "additionalProperties": {"anyOf": [*shapes, _NULL]}}
