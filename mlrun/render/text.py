"""Users' text, made safe to show. It imports no library, so that errors and notes stay quick."""

import re

# Control characters, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII = {"±": "+/-", "²": "2", "×": "x", "…": "...", "─": "-", "━": "-", "│": "|", "█": "#", "·": ".", "•": "*"}


def safe(text: object) -> str:
    """One line that a terminal shows rather than obeys."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def safe_lines(text: str) -> str:
    return "\n".join(safe(line) for line in text.split("\n"))


def nearest_ascii(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler for terminals that are not UTF-8: drawings get look-alikes, names get escapes."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_look_alike, error.object[error.start : error.end])), error.end


def _look_alike(character: str) -> str:
    if character in _ASCII:
        return _ASCII[character]
    if "\u2500" <= character <= "\u259f":
        return "+" if character < "\u2580" else "*"
    return character.encode("ascii", "backslashreplace").decode()


def shortened(text: str, most: int = 20) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
