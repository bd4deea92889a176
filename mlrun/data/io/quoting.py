"""Quotes that are not CSV's, and how to rewrite a line with CSV's."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

Requote = Callable[[str], str]

_WHOLLY_QUOTED = re.compile(r'^"((?:[^"]|"")*)"([\r\n]*)$')
# In a quoted value, \" before more text. A value that merely ends in a backslash has a delimiter or a quote next.
_ESCAPED_QUOTE = re.compile(r'(?:^|[,;\t|])"[^"]*\\"[^",;\t|\r\n]')


def for_double_quotes(head: list[str]) -> Requote | None:
    """Where the first lines are each quoted whole, or escape quotes with a backslash."""
    lines = [line for line in head if line.strip()]
    if len(lines) > 1 and all(map(_WHOLLY_QUOTED.fullmatch, lines)) and any(mark in lines[0] for mark in ",;\t|"):
        # A spreadsheet that opened the file as one column has saved each line as one value.
        return partial(_WHOLLY_QUOTED.sub, lambda found: found[1].replace('""', '"') + found[2])
    if any(map(_ESCAPED_QUOTE.search, lines)):
        return partial(re.sub, r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\")
    return None


def for_single_quotes(head: list[str], delimiter: str) -> Requote | None:
    """Where most cells that open with a single quote close with one, as '90s and a spreadsheet's '007 do not."""
    if not any("'" in line for line in head):
        return None
    between = r"\s" if delimiter == " " else re.escape(delimiter)
    start, end = rf"(?<![^{between}]) *", rf"(?= *(?:[{between}\r\n]|$))"
    # A cell in double quotes is matched only to be passed over.
    in_double = r'"(?:[^"]|"")*+"|(?P<spans_lines>")'
    in_single = rf"'(?P<text>(?:\\'|''|[^'])*)'{end}|(?P<unclosed>')"
    quoted_cell = re.compile(f"{start}(?:{in_double}|{in_single})")
    kinds = Counter(found.lastgroup for line in head for found in quoted_cell.finditer(line))
    is_quoted = kinds["text"] > kinds["unclosed"] and not kinds["spans_lines"]
    return partial(quoted_cell.sub, _double_quoted) if is_quoted else None


def _double_quoted(found: re.Match[str]) -> str:
    if found["text"] is None:
        return found[0]
    text = re.sub(r"[\\']'", "'", found["text"]).replace('"', '""')
    return f'"{text}"'
