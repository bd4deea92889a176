"""Column names: tidied, made unique, and found as people type them."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from mlrun.core.errors import ConfigError, suggest


def tidy_name(written: str) -> str:
    return " ".join(unicodedata.normalize("NFC", written).replace("\ufeff", "").replace("\u200b", "").split())


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, single quotes or how their accents are encoded."""
    key = tidy_name(name).casefold().replace("’", "'")
    return key[1:-1] if len(key) > 2 and key[0] == key[-1] == "'" else key


def _loose_key(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name_key(name))
    return "".join(letter for letter in letters if letter not in " _-" and not unicodedata.combining(letter))


def unique_names(written: Sequence[str]) -> list[str]:
    """Tidy names. A second `a` becomes `a.1`, and a nameless third column `column_3`."""
    names = [tidy_name(name) or f"column_{position + 1}" for position, name in enumerate(written)]
    taken, copies = set(names), dict.fromkeys(names, -1)
    for position, name in enumerate(names):
        copies[name] += 1
        if copies[name]:
            while f"{name}.{copies[name]}" in taken:
                copies[name] += 1
            names[position] = f"{name}.{copies[name]}"
            taken.add(names[position])
    return names


class Names:
    """Finds a name exactly, else regardless of case, else regardless of accents and separators; never one of two."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)

    @cached_property
    def _by_key(self) -> dict[tuple[int, str], list[str]]:
        found: dict[tuple[int, str], list[str]] = {}
        for name in self._names:
            for key in enumerate((name_key(name), _loose_key(name))):
                found.setdefault(key, []).append(name)
        return found

    def get(self, typed: str) -> str | None:
        if tidy_name(typed) in self._names:
            return tidy_name(typed)
        for key in enumerate((name_key(typed), _loose_key(typed))):
            if len(found := self._by_key.get(key, [])) == 1:
                return found[0]
        return None

    def split(self, written: Iterable[str]) -> list[str]:
        """Each item is a name, or else a list such as `id,region`. Names that are found come as the data has them."""
        names: list[str] = []
        for item in written:
            parts = [part.strip() for part in item.split(",") if part.strip()]
            names += [item] if self.get(item) or not parts else parts
        return list(dict.fromkeys(self.get(name) or name for name in names))

    def find(self, typed: str, key: str) -> str:
        """The column that the config's `key` names."""
        name = self.get(typed)
        if name is None:
            raise ConfigError(f"The data has no column '{typed}'.", hint=suggest(typed, self._names), key=key)
        return name
