"""Changes to a config's tree: one laid over another by `extends`, and single keys set by `--set`."""

from typing import Any

from mlrun.config import yaml_text
from mlrun.config.settings import Gate, Preprocessing, Range
from mlrun.config.spelling import as_names
from mlrun.config.step_settings import ColumnSteps
from mlrun.config.tree import MAX_DEPTH, Block, Items
from mlrun.core.errors import ConfigError

# Keys whose bare name is short for `{name: ...}`, and keys whose single entry is short for a list.
_NAMED = {"model", "members", "final", "metrics", *Preprocessing.model_fields} - {"columns", "missing_indicator"}
_LISTED = {"model", "members", "metrics"}


def merged(base: Block, changes: Block) -> Block:
    """Mappings merge; lists and single values replace."""
    result = Block(base)
    for key, value in changes.items():
        inherited = _in_full(key, base.get(key))
        if isinstance(value, Block) and isinstance(inherited, Block):
            value = merged(inherited, value)
        result.put(key, value, changes.places.get(key, ""))
    return result


def _in_full(key: str, value: Any) -> Any:
    if key == "polynomial" and isinstance(value, int | str):
        return Block({"degree": value}) if str(value).isdigit() else None
    return Block({"name": value}) if key in _NAMED and isinstance(value, str) else value


def apply_override(tree: Block, override: str) -> None:
    """Carry out one `--set key.path=value`."""
    key, equals, text = (part.strip() for part in override.partition("="))
    place = f"--set {override}"
    if not equals or not key:
        raise ConfigError("It should be KEY=VALUE.", hint="For example: --set cv.folds=10", where=place)
    is_yaml = text.startswith(("[", "{", '"', "'"))
    set_value(tree, key, yaml_text.parse(text, place, numbered=False) if is_yaml else yaml_text.scalar(text), place)


def set_value(tree: Block, key: str, value: Any, place: str = "") -> None:
    """Set a dotted key, spelling out any shorthand on the way to it."""
    parts = key.replace("[", ".").replace("]", "").split(".") if key.startswith(tuple(_LISTED)) else key.split(".")
    if len(parts) > MAX_DEPTH:
        raise ConfigError(f"The key has more than {MAX_DEPTH} parts.", where=place)
    tree.update(changed := _with_value(tree, "", parts, value, place))
    tree.places = changed.places


def _with_value(node: Any, parent: str, parts: list[str], value: Any, place: str) -> Any:
    if not parts:
        return value
    if parent in _LISTED and (node is not None or _is_index(parts[0])):
        items = _with_item(Items(as_names(node or [])), parent, parts, value, place)
        return items[0] if len(items) == 1 and isinstance(items[0], dict) and not isinstance(node, list) else items
    if isinstance(node, list):
        return _with_item(Items(node), parent, parts, value, place)
    return _with_entry(node, parent, parts, value, place)


def _with_entry(node: Any, parent: str, parts: list[str], value: Any, place: str) -> Any:
    if not parts:
        return value
    node = _in_full(parent, node)
    block = Block(node if isinstance(node, dict) else ())
    length = _name_length(parent, parts, value)
    name, rest = ".".join(parts[:length]), parts[length:]
    changed = _with_value(block.get(name), name, rest, value, place)
    block.put(name, changed, block.places.get(name, place) if rest else place)
    return block


def _with_item(items: Items, parent: str, parts: list[str], value: Any, place: str) -> Items:
    names = [item.get("label") or item.get("name") if isinstance(item, dict) else item for item in items]
    if _is_index(parts[0]) and -len(items) <= int(parts[0]) <= len(items):
        index, rest = int(parts[0]), parts[1:]
    elif names.count(parts[0]) == 1:
        index, rest = names.index(parts[0]), parts[1:]
    elif len(items) == 1 and parent in _LISTED and not _is_index(parts[0]):
        index, rest = 0, parts
    else:
        hint = f"Say which by its number from 0, as in {parent}.0, or by its name."
        raise ConfigError(f"'{parent}' is a list of {len(items)}.", hint=hint, where=place)
    if index == len(items):
        items.append(None)
    items[index] = _with_entry(items[index], parent, rest, value, place)
    if not rest:
        items.places[str(index % len(items))] = place
    return items


def _is_index(part: str) -> bool:
    return part.removeprefix("-").isdecimal() and len(part) < 10


def _name_length(parent: str, parts: list[str], value: Any) -> int:
    """How many parts make up the next key: column names, metrics and the keys of a space may hold dots."""
    if parent in ("types", "date_format"):
        return len(parts)
    if parent == "columns":
        return next(
            (at for at in range(1, len(parts)) if parts[at] in ColumnSteps.model_fields), _all_but_last(parts, value)
        )
    if parent == "gates":
        return len(parts) if parts[-1] not in Gate.model_fields and value is None else _all_but_last(parts, value)
    if parent == "space":
        return _all_but_last(parts, value) if parts[-1] in Range.model_fields else len(parts)
    return 1


def _all_but_last(parts: list[str], value: Any) -> int:
    return len(parts) if isinstance(value, dict | list) else max(1, len(parts) - 1)
