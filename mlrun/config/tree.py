"""A config before validation: mappings and lists that remember where each entry was written."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from mlrun.core.errors import ConfigError

MAX_DEPTH = 32
MAX_VALUES = 100_000


class WrittenNumber:
    """A number with its spelling, for the places where `007` or `1.10` turns out to be a label."""

    written: str
    real: Any

    def spelled(self, written: str) -> Self:
        self.written = written
        return self


class WrittenInt(int, WrittenNumber):
    pass


class WrittenFloat(float, WrittenNumber):
    pass


class Block(dict[str, Any]):
    """A mapping whose `places` say, by key, in which file and line or flag an entry stands."""

    def __init__(self, entries: Any = ()) -> None:
        super().__init__(entries)
        self.places: dict[str, str] = dict(getattr(entries, "places", {}))

    def put(self, key: str, value: Any, place: str) -> None:
        self[key] = value
        self.places[key] = place


class Items(list[Any]):
    """A list whose `places` are keyed by the index as text."""

    def __init__(self, entries: Iterable[Any] = ()) -> None:
        super().__init__(entries)
        self.places: dict[str, str] = dict(getattr(entries, "places", {}))


class Budget:
    """Counts values as a config is read, so that a huge or endless one is refused before it is expanded."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, depth: int, place: str = "") -> None:
        self.spent += 1
        if depth > MAX_DEPTH:
            raise ConfigError(f"The config is nested more than {MAX_DEPTH} levels deep.", where=place)
        if self.spent > MAX_VALUES:
            raise ConfigError(f"The config holds more than {MAX_VALUES:,} values, aliases expanded.", where=place)

    def copy(self, value: Any, depth: int = 0, place: str = "") -> Any:
        """A tree of its own for an alias, or for the dicts, tuples, paths and arrays that Python callers pass."""
        self.spend(depth, place)
        if hasattr(value, "tolist"):
            value = value.tolist()
        copied: Block | Items
        if isinstance(value, Mapping):
            copied = Block((str(key), self.copy(item, depth + 1, place)) for key, item in value.items())
        elif isinstance(value, list | tuple | range):
            copied = Items(self.copy(item, depth + 1, place) for item in value)
        elif value is None or isinstance(value, str | int | float | os.PathLike):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        else:
            raise ConfigError(
                f"A config cannot hold a {type(value).__name__}.",
                hint="Name a class or function as package.module.Name, and pass a DataFrame as data=.",
            )
        copied.places.update(getattr(value, "places", {}))
        return copied


def locate(tree: Block, key: str) -> tuple[str, str]:
    """The place of a dotted key, or of its nearest written parent, and the key as this config spells it."""
    node: Any = tree
    place, walked, rest = "", [], key
    while rest:
        entries = {str(index): item for index, item in enumerate(node)} if isinstance(node, list) else node
        names = entries if isinstance(entries, dict) else ()
        # Column names and a space's keys hold dots themselves.
        name = max((name for name in names if f"{rest}.".startswith(f"{name}.")), key=len, default=None)
        if name is not None:
            place = node.places.get(name) or place
            node, rest = entries[name], rest[len(name) + 1 :]
            walked.append(name)
        elif f"{rest}.".startswith("0.") and not isinstance(node, list):
            rest = rest[2:]
        else:
            break
    return place, ".".join([*walked, rest] if rest else walked)
