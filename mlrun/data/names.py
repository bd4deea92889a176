"""Tidies column names, makes them unique, and finds them as people type them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from mlrun.core.errors import ConfigError, suggest
from mlrun.core.wording import bounded
from mlrun.core.words import normalize_text

# What `unique_names` calls the column in which R writes its row names, and pandas its index.
UNNAMED_FIRST_COLUMN = "column_1"


def tidy_name(written: str) -> str:
    """The name with its accents composed, invisible characters removed, whitespace collapsed and length bounded."""
    return bounded(_tidy_text(written))


def _tidy_text(written: str) -> str:
    visible = unicodedata.normalize("NFC", written).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(visible.split())


def name_key(name: str) -> str:
    """A key that is equal for names that differ only in case, spacing, single quotes or the encoding of accents."""
    key = _tidy_text(name).casefold().replace("’", "'")
    is_quoted = len(key) > 2 and key[0] == key[-1] == "'"
    return key[1:-1] if is_quoted else key


def _loose_key(name: str) -> str:
    """A `name_key` without accents, separators and the `#` of a header that is written as a comment."""
    letters = unicodedata.normalize("NFKD", name_key(name).removeprefix("#"))
    return "".join(letter for letter in letters if letter not in " _-" and not unicodedata.combining(letter))


def name_words(name: str) -> str:
    """A column's name as lower-case words: `CustomerID` and `customer_id` become `customer id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize_text(name))
    return " ".join(re.findall(r"[^\W\d_]+|#", spaced.lower()))


def unique_names(written: Sequence[str]) -> list[str]:
    """Tidy the names and make them unique: a second `a` becomes `a.1`, and an unnamed third column `column_3`."""
    names = [tidy_name(name) or f"column_{position + 1}" for position, name in enumerate(written)]
    taken = set(names)
    # The last suffix that each name was given. Its first use has none.
    suffixes = dict.fromkeys(names, -1)
    for position, name in enumerate(names):
        suffixes[name] += 1
        if suffixes[name]:
            while f"{name}.{suffixes[name]}" in taken:
                suffixes[name] += 1
            names[position] = f"{name}.{suffixes[name]}"
            taken.add(names[position])
    return names


class Names:
    """Finds a name exactly, else regardless of case, else regardless of accents and separators; never one of two."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)

    @cached_property
    def _indexes(self) -> dict[Callable[[str], str], dict[str, list[str]]]:
        """For each kind of key, strictest first, the names that have each key."""
        indexes: dict[Callable[[str], str], dict[str, list[str]]] = {name_key: {}, _loose_key: {}}
        for make_key, index in indexes.items():
            for name in self._names:
                index.setdefault(make_key(name), []).append(name)
        return indexes

    def get(self, typed: str) -> str | None:
        """The column that a user means by `typed`, or None if no column fits or several do."""
        if tidy_name(typed) in self._names:
            return tidy_name(typed)
        for make_key, index in self._indexes.items():
            candidates = index.get(make_key(typed), [])
            if len(candidates) == 1:
                return candidates[0]
        return None

    def split(self, written: Iterable[str]) -> list[str]:
        """Expand items that are each a name or a list such as `id,region`. Known names get the data's spelling."""
        names: list[str] = []
        for item in written:
            parts = [part.strip() for part in item.split(",") if part.strip()]
            is_one_name = self.get(item) is not None or not parts
            names += [item] if is_one_name else parts
        return list(dict.fromkeys(self.get(name) or name for name in names))

    def find(self, typed: str, key: str) -> str:
        """Like `get`, but raises an error that blames the config's `key` if there is no such column."""
        name = self.get(typed)
        if name is None:
            raise ConfigError(f"The data has no column '{typed}'.", hint=suggest(typed, self._names), key=key)
        return name
