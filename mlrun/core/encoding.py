"""Detects the encoding of a config or a data file."""

import math

WESTERN = "cp1252"
# On charset_normalizer's scale of disorder, Western text full of accents stays below this and Greek or Russian read
# as Windows-1252 does not. The default, 0.2, rejects a column of prices in euros.
_MAX_CHAOS = 1.0


def likely_encoding(raw: bytes, legacy: str = WESTERN) -> str | None:
    """UTF-8, UTF-16 or `legacy`, which is what to expect of text that is not Unicode. None if it is none of them."""
    # Valid UTF-8 needs no guess, and the library would take a column of euro signs in it for Windows-1252.
    # UTF-16 without a byte-order mark can be valid UTF-8 too, but it is only read where `legacy` names it.
    may_be_unmarked_utf16 = b"\0" in raw and b"\0" in "a".encode(legacy)
    if _is_utf8(raw) and not may_be_unmarked_utf16:
        return "utf_8"

    from charset_normalizer import from_bytes

    # Only Windows-1252 is a guess. Any other was named for the training file, and may look as odd as it likes.
    threshold = _MAX_CHAOS if legacy == WESTERN else math.inf
    best = from_bytes(raw, cp_isolation=["utf_8", "utf_16", legacy], threshold=threshold).best()
    return best.encoding if best else None


def _is_utf8(raw: bytes) -> bool:
    try:
        raw.decode()
    except UnicodeDecodeError:
        return False
    return True
