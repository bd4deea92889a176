"""YAML text to a tree and back, with the scalars of YAML 1.2: `1e-3` is a number, `no` is text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from mlrun.config.tree import Block, Budget, Items, WrittenFloat, WrittenInt
from mlrun.core.errors import ConfigError

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_WHOLE = re.compile(r"[-+]?[0-9]{1,100}(_[0-9]{3}){0,9}")
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")

_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_SPACE_AFTER_KEY = re.compile(r"^([-\t \xa0]*[\w.]+:)\xa0", re.MULTILINE)
_INDENT = re.compile(r"^[-\t \xa0]+", re.MULTILINE)
_QUOTED_PATH = re.compile(r'(?:path|extends):[ \t]+"[^"\n]*"')
_FOLDER_MARK = re.compile(r"\\\\|\\(?!x[0-9A-F]{2}|u[0-9a-fA-F]{4}|U[0-9A-F]{8})")


def scalar(text: str) -> Any:
    """The value of an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if _WHOLE.fullmatch(text):
        return WrittenInt(text).spelled(text)
    if _OTHER_BASE.fullmatch(text):
        return WrittenInt(text, 0).spelled(text)
    if _NOT_FINITE.fullmatch(text):
        return WrittenFloat(text.replace(".", "")).spelled(text)
    if not _FRACTION.fullmatch(text):
        return text
    number = float(text)
    # `1e3` counts as whole, since libraries refuse a float for `n_estimators` but take a whole number for `C`.
    whole = "." not in text and number.is_integer() and abs(number) <= 1e15
    return (WrittenInt(number) if whole else WrittenFloat(number)).spelled(text)


def parse(text: str, source: str, *, numbered: bool = True) -> Any:
    """The tree of one YAML document. `source` names it in errors and places."""
    builder = _Builder(yaml.parse(_as_meant(text), yaml.CSafeLoader), source, numbered)
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise ConfigError(
            f"This is not valid YAML: {error.problem}{began}.",
            hint="Check the indentation and brackets, and put quotes around a value that holds punctuation.",
            where=builder.place(error.problem_mark),
        ) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError("This is not YAML: it holds characters that are not text.", where=source) from error


def _as_meant(text: str) -> str:
    """Undo what YAML punishes: tabs, what pasting from a web page brings, and Windows paths between double quotes."""
    text = _FENCE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    text = _SPACE_AFTER_KEY.sub(r"\1 ", text)
    width = min(map(len, re.findall(r"^ +(?=\w)", text, re.MULTILINE)), default=2)
    text = _INDENT.sub(lambda indent: indent[0].replace("\xa0", " ").expandtabs(min(width, 8)), text)
    return _QUOTED_PATH.sub(lambda path: _FOLDER_MARK.sub("/", path[0]), text)


class _Builder:
    """Works from the parser's events, so that limits hold before anything large or deep is built."""

    def __init__(self, events: Iterator[Any], source: str, numbered: bool) -> None:
        self._events = events
        self._source = source
        self._numbered = numbered
        self._anchors: dict[str, Any] = {}
        self._budget = Budget()

    def place(self, mark: Any) -> str:
        return f"{self._source}, line {mark.line + 1}" if self._numbered else self._source

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if found is not None and value is not None:
                    raise ConfigError("A second document begins here.", where=self.place(event.start_mark))
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        place = self.place(event.start_mark)
        self._budget.spend(depth, place)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ConfigError(f"The alias *{event.anchor} names nothing complete above it.", where=place)
            return self._budget.copy(self._anchors[str(event.anchor)], depth, place)
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "!", "str", "int", "float", "bool", "null", "seq", "map"):
            raise ConfigError(f"A config cannot use the tag '{tag}'.", where=place)
        if isinstance(event, yaml.ScalarEvent):
            is_text = tag in ("str", "!") or (event.style and not tag)
            value = event.value if is_text else scalar(event.value)
        else:
            value = self._block(depth + 1) if isinstance(event, yaml.MappingStartEvent) else self._items(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _items(self, depth: int) -> Items:
        items = Items()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.places[str(len(items))] = self.place(event.start_mark)
            items.append(self._value(event, depth))
        return items

    def _block(self, depth: int) -> Block:
        block, shared = Block(), []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            place = self.place(event.start_mark)
            if not isinstance(event, yaml.ScalarEvent) or not (event.value or event.style):
                raise ConfigError("A key should be a name.", hint="Put quotes around it.", where=place)
            if event.value in block:
                first = block.places[event.value]
                raise ConfigError(f"The key '{event.value}' is written twice (first at {first}).", where=place)
            value = self._value(next(self._events), depth)
            if event.value == "<<" and not event.style:
                others = value if isinstance(value, list) else [value]
                if not all(isinstance(other, Block) for other in others):
                    raise ConfigError("Only mappings can be merged with '<<'.", where=place)
                shared += others
            else:
                block.put(event.value, value, place)
        for other in shared:
            for key in [key for key in other if key not in block]:
                block.put(key, other[key], other.places[key])
        return block


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if not text.isprintable() else None if isinstance(scalar(text), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Any]) -> yaml.SequenceNode:
        on_one_line = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, on_one_line)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def dump(mapping: dict[str, Any]) -> str:
    """Text that `parse` reads back equal, as do YAML 1.1 readers."""
    return yaml.dump(mapping, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
