"""The encoding of a config or a table that does not state its own."""

import math

WESTERN = "cp1252"
# Western text full of accents stays below this on the library's scale of disorder, and Greek or Russian does not.
_GARBLED = 1.0


def likely_encoding(raw: bytes, legacy: str = WESTERN) -> str | None:
    """UTF-8, UTF-16 or `legacy`, which is what to expect of text that is not Unicode. None if it is none of them."""
    if raw.isascii():
        return "utf_8"

    from charset_normalizer import from_bytes

    # The library's own `best` takes UTF-8 with many euro or minus signs for Windows-1252.
    found = from_bytes(raw, cp_isolation=["utf_8", "utf_16", legacy], threshold=math.inf)
    best = min(found, key=lambda match: match.encoding != "utf_8", default=None)
    return None if best is None or (best.encoding == WESTERN and best.chaos > _GARBLED) else best.encoding
