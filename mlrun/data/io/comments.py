"""Tells comments from column names and from data, all of which may begin with `#`."""

import re
from collections.abc import Collection, Iterable, Iterator

from mlrun.data.io.source import Line

# Past this many opening lines, a file's rows themselves begin with `#`, and are not held in memory.
MAX_COMMENT_LINES = 100_000

_MARKED = re.compile(r'\s*"?#')
# Values such as #12, #ff0000 and #tag have no space after the mark.
_PROSE = re.compile(r"\s*#(?:[\s#]|$)")
# In `# of rooms` and in a lone `#`, the mark is the word "number".
_MARK_BEFORE_NAME = re.compile(r"^\s*+#++\s*+(?!of |$)")
_FUNCTION_WORD = re.compile(r" (?:an?|the|and|of|by|in|on|for|from|to|with|is|are|was|were) ", re.IGNORECASE)


def is_marked(text: str) -> bool:
    """Whether a line or a cell begins with `#`."""
    return _MARKED.match(text) is not None


def is_prose(text: str) -> bool:
    """Whether a line or a cell begins as comments do and values do not: with `#` and a space, or `##`."""
    return _PROSE.match(text) is not None


def is_bare_mark(cell: str) -> bool:
    """Whether a cell is the mark alone, as a comment's first is where spaces separate the cells."""
    return set(cell.strip()) == {"#"}


def is_phrase(text: str) -> bool:
    """Whether a comment reads more like words than like names: it has a word such as "by", or begins as a sentence."""
    is_sentence_case = text[:1].isupper() and text[1:].islower()
    has_words = any(len(word) > 1 for word in text.split())
    return is_marked(text) or (has_words and (is_sentence_case or _FUNCTION_WORD.search(f" {text} ") is not None))


def without_mark(line: Line, field_count: int, known_names: Collection[str]) -> Line:
    """A comment as a header. A first name that `known_names` spells with its `#` keeps it."""
    first, *others = line.cells
    if is_bare_mark(first) and len(others) >= field_count and others[field_count - 1].strip():
        return Line(line.number, others)
    if first.strip() in known_names:
        return line
    return Line(line.number, [_MARK_BEFORE_NAME.sub("", first), *others])


def without_stray_quotes(text: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a file, without those quotes in its opening comments that would join lines."""
    lines = iter(text)
    for line in lines:
        is_stray = is_prose(line) and line.count('"') % 2
        yield line.replace('"', "") if is_stray else line
        if line.strip() and not is_marked(line):
            break
    yield from lines
