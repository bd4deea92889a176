"""Wording that every layer shares."""

import unicodedata
from collections.abc import Iterable, Sequence

_LONGEST_QUOTE = 60


def canonical(word: str) -> str:
    """A keyword or catalogue name in its usual spelling: `Random Forest` as `random_forest`."""
    return unicodedata.normalize("NFKC", word).strip().casefold().replace("-", "_").replace(" ", "_")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: object) -> str:
    """A user's name or value, cut short if it is long."""
    return f"'{str(text)[:_LONGEST_QUOTE]}'"


def first_few(items: Iterable[str], most: int = 8) -> str:
    """`a, b and 3 more`."""
    every = list(items)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


def listed(names: Iterable[object], most: int = 8) -> str:
    """`'a', 'b' and 3 more`."""
    return first_few(map(quoted, names), most)


def listed_ends(names: Sequence[object], most: int = 8) -> str:
    """`'a', 'b', ... (22 more), 'y', 'z'`: for columns, of which the last is as likely to be wanted as the first."""
    if len(names) <= most:
        return listed(names, most)
    half = most // 2
    return f"{listed(names[:half], half)}, ... ({len(names) - 2 * half:,} more), {listed(names[-half:], half)}"
