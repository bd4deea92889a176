"""Changes to a config: one laid over another by `extends`, and single keys set by `--set` or by a search."""

from collections.abc import Mapping
from typing import Any

from mlrun.config import yaml_text
from mlrun.config.section import Range, validate
from mlrun.config.settings import Gate
from mlrun.config.spelling import as_names
from mlrun.config.step_settings import ColumnSteps, Preprocessing
from mlrun.config.tree import MAX_DEPTH, ListTree, MappingTree, tree_from_python
from mlrun.config.writing import written
from mlrun.core.errors import ConfigError, under_key

# Keys whose single entry is short for a list of one.
_LIST_KEYS = ("model", "members", "metrics")
# Keys whose bare name is short for `{name: ...}`.
_NAME_KEYS = {*_LIST_KEYS, "final", *Preprocessing.model_fields} - {"columns", "missing_indicator"}
_MAX_INDEX_LENGTH = 9


def merge(base: MappingTree, changes: MappingTree) -> MappingTree:
    """Return `base` with `changes` laid over it. Mappings merge; lists and single values replace."""
    result = MappingTree(base)
    for key, value in changes.items():
        inherited = _expand_shorthand(key, base.get(key))
        if isinstance(value, MappingTree) and isinstance(inherited, MappingTree):
            value = merge(inherited, value)
        result.put(key, value, changes.locations.get(key, ""))
    return result


def apply_override(tree: MappingTree, override: str) -> None:
    """Carry out one `--set key.path=value`."""
    key, equals, text = (part.strip() for part in override.partition("="))
    location = f"--set {override}"
    if not equals or not key:
        raise ConfigError("It should be KEY=VALUE.", hint="For example: --set cv.folds=10", where=location)
    is_yaml = text.startswith(("[", "{", '"', "'"))
    value = yaml_text.parse(text, location, line_numbers=False) if is_yaml else yaml_text.parse_scalar(text)
    _set_key(tree, key, value, location)


def apply_step_values(preprocessing: Preprocessing, values: Mapping[str, Any]) -> Preprocessing:
    """Return the steps with the values that a search chose, keyed like `scale`, `select.k` or `columns.age.scale`."""
    if not values:
        return preprocessing
    tree = tree_from_python(written(preprocessing, keep_set=True))
    # Shortest first, so that a step's name is set before its options.
    for key in sorted(values, key=len):
        value = values[key]
        current = tree.get(key)
        if isinstance(current, dict) and current.get("name") == value:
            # Naming the step that is configured already keeps its options.
            continue
        if value is None and "." not in key:
            value = "none"
        _set_key(tree, key, tree_from_python(written(value)))
    with under_key("preprocessing"):
        return validate(Preprocessing, tree)


def _expand_shorthand(key: str, value: Any) -> Any:
    if key == "polynomial" and isinstance(value, int | str):
        return MappingTree({"degree": value}) if str(value).isdigit() else None
    if key in _NAME_KEYS and isinstance(value, str):
        return MappingTree({"name": value})
    return value


def _set_key(tree: MappingTree, key: str, value: Any, location: str = "") -> None:
    """Set a dotted key in place, expanding any shorthand on the way to it."""
    if key.startswith(_LIST_KEYS):
        # `model[1]` means `model.1`. Elsewhere, brackets may be part of a column's name.
        key = key.replace("[", ".").replace("]", "")
    parts = key.split(".")
    if len(parts) > MAX_DEPTH:
        raise ConfigError(f"The key has more than {MAX_DEPTH} parts.", where=location)
    changed = _set_in_node(tree, "", parts, value, location)
    tree.update(changed)
    tree.locations = changed.locations


def _set_in_node(node: Any, parent: str, parts: list[str], value: Any, location: str) -> Any:
    """Return a copy of `node`, which stands under the key `parent`, with `value` at the path `parts`."""
    if not parts:
        return value
    if isinstance(node, list):
        return _set_in_list(ListTree(node), parent, parts, value, location)
    if parent == "join" and _is_index(parts[0]):
        return _set_in_list(ListTree([node] if node else []), parent, parts, value, location)
    if parent in _LIST_KEYS and (node is not None or _is_index(parts[0])):
        items = _set_in_list(ListTree(as_names(node or [])), parent, parts, value, location)
        # One mapping that was written without a list stays so, and errors then spell its keys as the user did.
        is_one_mapping = len(items) == 1 and isinstance(items[0], dict)
        return items[0] if is_one_mapping else items
    return _set_in_mapping(node, parent, parts, value, location)


def _set_in_mapping(node: Any, parent: str, parts: list[str], value: Any, location: str) -> MappingTree:
    node = _expand_shorthand(parent, node)
    mapping = MappingTree(node if isinstance(node, dict) else ())
    length = _count_parts_of_key(parent, parts, value)
    key = ".".join(parts[:length])
    rest = parts[length:]
    child = _set_in_node(mapping.get(key), key, rest, value, location)
    # A key that is only passed through keeps the line that wrote it.
    mapping.put(key, child, mapping.locations.get(key, location) if rest else location)
    return mapping


def _set_in_list(items: ListTree, parent: str, parts: list[str], value: Any, location: str) -> ListTree:
    index, rest = _select_item(items, parent, parts, location)
    if index == len(items):
        items.append(None)
    if rest:
        items[index] = _set_in_mapping(items[index], parent, rest, value, location)
    else:
        items[index] = value
        items.locations[str(index % len(items))] = location
    return items


def _select_item(items: ListTree, parent: str, parts: list[str], location: str) -> tuple[int, list[str]]:
    """The index of the item that `parts` begins with, and the path inside it. The index after the last appends."""
    first, *rest = parts
    if _is_index(first) and abs(int(first)) <= len(items):
        return int(first), rest
    names = [_item_name(item) for item in items]
    if names.count(first) == 1:
        return names.index(first), rest
    if len(items) == 1 and parent in _LIST_KEYS and not _is_index(first):
        return 0, parts
    hint = f"Say which by its number from 0, as in {parent}.0, or by its name."
    raise ConfigError(f"'{parent}' is a list of {len(items)}.", hint=hint, where=location)


def _item_name(item: Any) -> Any:
    if isinstance(item, dict):
        return item.get("label") or item.get("name")
    return item


def _is_index(part: str) -> bool:
    return part.removeprefix("-").isdecimal() and len(part) <= _MAX_INDEX_LENGTH


def _count_parts_of_key(parent: str, parts: list[str], value: Any) -> int:
    """How many parts make up the next key: column names, metrics and the keys of a space may hold dots."""
    every_part = len(parts)
    # The last part is a field under the key, unless the value is a whole mapping or list.
    before_field = every_part if isinstance(value, dict | list) else max(1, every_part - 1)
    if parent in ("types", "date_format", "sentinels", "derive"):
        return every_part
    if parent == "columns":
        step_positions = (at for at in range(1, every_part) if parts[at] in ColumnSteps.model_fields)
        return next(step_positions, before_field)
    if parent == "gates":
        removes_gate = value is None and parts[-1] not in Gate.model_fields
        return every_part if removes_gate else before_field
    if parent == "space":
        return before_field if parts[-1] in Range.model_fields else every_part
    return 1
