"""YAML text to a tree and back, with the scalars of YAML 1.2: `1e-3` is a number, `no` is text."""

import re
from typing import Any

import yaml

from mlrun.config.tree import MAX_DEPTH, ListTree, MappingTree, SizeLimit, WrittenFloat, WrittenInt
from mlrun.core.errors import ConfigError

_KEYWORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}(_[0-9]{3}){0,9}")
_HEX_OR_OCTAL = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_LARGEST_EXACT_INTEGER = 1e15

_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
# The tag that the YAML specification gives to a scalar without quotes.
_UNQUOTED = "?"
_ALLOWED_TAGS = (_UNQUOTED, "str", "int", "float", "bool", "null", "seq", "map")

# The dashes of list items count as indentation.
_INDENTATION = re.compile(r"^[-\t ]+", re.MULTILINE)
_INDENTATION_BY_SPACES = re.compile(r"^ +(?=\w)", re.MULTILINE)
_USUAL_INDENTATION = 2
_WIDEST_TAB = 8
_CODE_FENCE = re.compile(r"^```", re.MULTILINE)
_NO_BREAK_SPACE_AS_SYNTAX = re.compile(r"[-\t ]*([\w.]+:)?\xa0")


def parse_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if _INTEGER.fullmatch(text):
        return WrittenInt(text).with_text(text)
    if _HEX_OR_OCTAL.fullmatch(text):
        return WrittenInt(text, base=0).with_text(text)
    if _NOT_FINITE.fullmatch(text):
        return WrittenFloat(text.replace(".", "")).with_text(text)
    if not _FLOAT.fullmatch(text):
        return text
    number = float(text)
    # `1e3` is an integer, since libraries refuse a float for `n_estimators` but take an integer for `C`.
    if "." not in text and number.is_integer() and abs(number) <= _LARGEST_EXACT_INTEGER:
        return WrittenInt(number).with_text(text)
    return WrittenFloat(number).with_text(text)


def parse(text: str, source: str, *, line_numbers: bool = True) -> Any:
    """Return the tree of one YAML document, or None if it is empty. `source` names it in errors and locations."""
    converter = _Converter(source, line_numbers)
    text = _expand_tabs(text)
    _refuse_no_break_spaces(text, converter)
    try:
        documents = list(yaml.compose_all(text, _Composer))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, converter) from error
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        problem = f"This is not YAML: it holds the control character U+{error.character:04X}."
        raise ConfigError(problem, hint="Delete it, and save the file as UTF-8.", where=converter.at(line)) from error
    except UnicodeError as error:
        raise ConfigError("This is not YAML: it holds characters that are not text.", where=source) from error
    # A closing `---` begins an empty document.
    documents = [root for root in documents if not _is_blank(root)]
    if len(documents) > 1:
        raise ConfigError("A second document begins here.", where=converter.locate(documents[1]))
    return converter.convert(documents[0]) if documents else None


def _is_blank(node: yaml.Node) -> bool:
    return node.tag == _UNQUOTED and not node.value


def _expand_tabs(text: str) -> str:
    """YAML forbids tabs in indentation. Each counts as one level, as wide as the file's other lines make it."""
    widths = [len(spaces) for spaces in _INDENTATION_BY_SPACES.findall(text)]
    tab_width = min(*widths, _WIDEST_TAB) if widths else _USUAL_INDENTATION
    return _INDENTATION.sub(lambda indentation: indentation[0].expandtabs(tab_width), text)


def _refuse_no_break_spaces(text: str, converter: "_Converter") -> None:
    """YAML takes a no-break space for a letter, so its own error would be about something else."""
    for number, line in enumerate(text.splitlines()):
        if _NO_BREAK_SPACE_AS_SYNTAX.match(line):
            raise ConfigError(
                "This line has a no-break space (U+00A0) where YAML needs an ordinary one.",
                hint="They come from copying a web page. Replace each with a space.",
                where=converter.at(number),
            )


def _syntax_error(error: Any, text: str, converter: "_Converter") -> ConfigError:
    mark = error.problem_mark
    context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    if _CODE_FENCE.search(text):
        hint = "Delete the lines of the Markdown code fence, ```."
    elif "escape" in error.problem or "hex" in error.problem:
        hint = "Between double quotes a backslash begins an escape. Use single quotes, or forward slashes in a path."
    else:
        hint = "Check the indentation and brackets, and put quotes around a value that holds punctuation."
    return ConfigError(f"This is not valid YAML: {error.problem}{context}.", hint=hint, where=converter.at(mark.line))


class _Composer(yaml.composer.Composer, yaml.CBaseLoader):
    """PyYAML's composer on libyaml's parser. The composer in C has no depth limit, so a deep file would crash it."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)
        self._depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > MAX_DEPTH:
            problem = f"it is nested more than {MAX_DEPTH} levels deep"
            raise yaml.composer.ComposerError(problem=problem, problem_mark=parent.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


# PyYAML resolves scalars by YAML 1.1, so all unquoted ones are left to `parse_scalar`.
_Composer.add_implicit_resolver(_UNQUOTED, re.compile(""), None)


class _Converter:
    """Turns PyYAML's nodes into a tree. Each use of an alias becomes a copy."""

    def __init__(self, source: str, line_numbers: bool) -> None:
        self._source = source
        self._line_numbers = line_numbers
        self._limit = SizeLimit()

    def at(self, line: int) -> str:
        """The location of a line, which PyYAML counts from 0."""
        return f"{self._source}, line {line + 1}" if self._line_numbers else self._source

    def locate(self, node: yaml.Node) -> str:
        """The location of the line on which a node begins."""
        return self.at(node.start_mark.line)

    def convert(self, node: yaml.Node, depth: int = 0) -> Any:
        """Return a node as a mapping, a list or a scalar's value."""
        self._limit.count(depth, self.locate(node))
        tag = node.tag.removeprefix(_STANDARD_TAG_PREFIX)
        if tag not in _ALLOWED_TAGS:
            raise ConfigError(f"A config cannot use the tag '{tag}'.", where=self.locate(node))
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            items = ListTree(self.convert(item, depth + 1) for item in node.value)
            items.locations = {str(index): self.locate(item) for index, item in enumerate(node.value)}
            return items
        return node.value if tag == "str" else parse_scalar(node.value)

    def _convert_mapping(self, node: yaml.MappingNode, depth: int) -> MappingTree:
        mapping = MappingTree()
        to_merge = []
        for key, value_node in node.value:
            location = self.locate(key)
            if not isinstance(key, yaml.ScalarNode) or _is_blank(key):
                raise ConfigError("A key should be a name.", hint="Put quotes around it.", where=location)
            if key.value in mapping:
                first = mapping.locations[key.value]
                raise ConfigError(f"The key '{key.value}' is written twice (first at {first}).", where=location)
            value = self.convert(value_node, depth + 1)
            if key.tag == _UNQUOTED and key.value == "<<":
                to_merge += _mappings_to_merge(value, location)
            else:
                mapping.put(key.value, value, location)
        for other in to_merge:
            for name, value in other.items():
                if name not in mapping:
                    mapping.put(name, value, other.locations[name])
        return mapping


def _mappings_to_merge(value: Any, location: str) -> list[MappingTree]:
    mappings = value if isinstance(value, list) else [value]
    if not all(isinstance(mapping, MappingTree) for mapping in mappings):
        raise ConfigError("Only mappings can be merged with '<<'.", where=location)
    return mappings


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quote text that would otherwise be read back as something else."""
        if not text.isprintable():
            quote = '"'
        elif not isinstance(parse_scalar(text), str):
            quote = "'"
        else:
            quote = None
        return self.represent_scalar(f"{_STANDARD_TAG_PREFIX}str", text, style=quote)

    def represent_items(self, items: list[Any]) -> yaml.SequenceNode:
        """Write a list on one line, unless it holds mappings."""
        on_one_line = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence(f"{_STANDARD_TAG_PREFIX}seq", items, flow_style=on_one_line)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def dump(mapping: dict[str, Any]) -> str:
    """Return YAML that `parse` reads back equal, as do YAML 1.1 readers."""
    return yaml.dump(mapping, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
