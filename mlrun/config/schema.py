"""The config's JSON Schema: pydantic's, widened to the shorthands that the loader takes."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema

from mlrun.config.data_settings import ColumnType
from mlrun.config.settings import Config

Schema = dict[str, Any]

_LABEL = {"type": ["string", "number", "boolean"]}
_NOTES = {"description", "default"}
_NULL = {"type": "null"}
_OFF = {"enum": [False, "off", "no", "false"]}


class _WithSpellings(GenerateJsonSchema):
    def literal_schema(self, schema: Any) -> Schema:
        return _words(schema["expected"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(names: Mapping[str, Sequence[str]]) -> Schema:
    """`names` lists the catalogue by kind: `model`, `metric`, and each step's key."""
    schema = Config.model_json_schema(schema_generator=_WithSpellings)
    sections = schema["$defs"]
    del sections["Choice"]
    top, model, data = schema["properties"], sections["ModelEntry"]["properties"], sections["Data"]["properties"]

    sections["Model"] = {"anyOf": [_name(names.get("model", ())), _reference("ModelEntry")]}
    _reshape(model["name"], _name(names.get("model", ())))
    _reshape(model["final"], _reference("Model"))
    _reshape(model["space"], _by_name(_reference("Range"), {"not": {"type": "object"}}, _space_mapping()))
    for entries in (top["model"], model["members"]):
        _reshape(entries, *_one_or_more(_reference("Model")))
    for steps in (sections["Preprocessing"]["properties"], sections["ColumnSteps"]["properties"]):
        for kind in steps.keys() - {"columns", "missing_indicator"}:
            _reshape(steps[kind], _choice(names.get(kind, ())), _OFF, *[{"type": "integer"}] * (kind == "polynomial"))
    _reshape(sections["Preprocessing"]["properties"]["columns"], _by_name(_reference("ColumnSteps")))
    _reshape(top["metrics"], *_one_or_more(_choice(names.get("metric", ()))))
    _reshape(top["gates"], _by_name(_reference("Gate")))
    column_types = _words(get_args(ColumnType))
    _reshape(data["types"], _by_name(column_types, {"type": "array", "items": _LABEL}))

    top["extends"] = {"type": "string", "description": "Another config to start from: mappings merge, lists replace."}
    for section in (schema, *sections.values()):
        # Any key may be left to the config that this one extends, and null is the default.
        section.pop("required", None)
        for key in section.get("properties", {}).values():
            _reshape(key, *key.get("anyOf", [{name: key[name] for name in key if name not in _NOTES}]))
            key["anyOf"] += [] if _NULL in key["anyOf"] else [_NULL]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "mlrun config"}


def _reshape(key: Schema, *shapes: Schema) -> None:
    """Let a key take any of `shapes`. Its description stays, and its default unless that is a whole section."""
    notes = {name: key[name] for name in key if name in _NOTES and not isinstance(key[name], dict)}
    key.clear()
    key.update(notes, anyOf=list(shapes))


def _reference(section: str) -> Schema:
    return {"$ref": f"#/$defs/{section}"}


def _words(words: Sequence[str]) -> Schema:
    """An editor offers the words themselves, and lets other cases and hyphens pass."""
    if not any(word[0].isalpha() for word in words):
        return {"enum": list(words)}
    spelled = ("".join("[-_ ]" if c == "_" else f"[{c}{c.upper()}]" for c in word) for word in words)
    off = [_OFF] if "none" in words else []
    return {"anyOf": [{"enum": list(words)}, {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}, *off]}


def _name(names: Sequence[str]) -> Schema:
    """Any text passes, since aliases and users' dotted names are names too."""
    return {"anyOf": [{"enum": list(names)}, {"type": "string"}]} if names else {"type": "string"}


def _choice(names: Sequence[str]) -> Schema:
    return {"anyOf": [_name(names), {"type": "object", "properties": {"name": _name(names)}}]}


def _space_mapping() -> Schema:
    """A single step with its options, or dimensions nested under `preprocessing`."""
    return {"type": "object", "not": {"anyOf": [{"required": ["low"]}, {"required": ["high"]}]}}


def _one_or_more(entry: Schema) -> list[Schema]:
    return [entry, {"type": "array", "items": entry}]


def _by_name(*shapes: Schema) -> Schema:
    return {"type": "object", "additionalProperties": {"anyOf": [*shapes, _NULL]}}
