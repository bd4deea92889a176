"""What a terminal can show, and text made safe to show. It imports no library, so that errors stay quick."""

import os
import re
from typing import TextIO

# Control characters, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII = {"±": "+/-", "²": "2", "×": "x", "…": "...", "─": "-", "━": "-", "│": "|", "█": "#", "·": ".", "•": "*"}
_DEFAULT_WIDTH = 80
_NARROWEST = 40


def safe(text: object) -> str:
    """The text as one line with its control characters escaped, so that a terminal shows them and obeys none."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def safe_lines(text: str) -> str:
    """The same as `safe`, but line breaks are kept."""
    return "\n".join(safe(line) for line in text.split("\n"))


def nearest_ascii(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler for terminals that are not UTF-8: drawings get look-alikes, names get escapes."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_look_alike, error.object[error.start : error.end])), error.end


def _look_alike(character: str) -> str:
    if character in _ASCII:
        return _ASCII[character]
    is_box_drawing = "\u2500" <= character <= "\u257f"
    if is_box_drawing:
        return "+"
    is_block = "\u2580" <= character <= "\u259f"
    if is_block:
        return "*"
    return character.encode("ascii", "backslashreplace").decode()


def shortened(text: str, most: int = 20) -> str:
    """The text cut to at most `most` characters, with an ellipsis if it was longer."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def supports_animation(stream: TextIO) -> bool:
    """Whether the stream is a terminal on which the user allows colour and animation."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def terminal_width(stream: TextIO) -> int:
    """The number of columns: from $COLUMNS, or else the terminal's own, and at least 40."""
    asked = os.environ.get("COLUMNS", "")
    if asked.isdecimal():
        return max(int(asked), _NARROWEST)
    measured = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
    return max(measured or _DEFAULT_WIDTH, _NARROWEST)
