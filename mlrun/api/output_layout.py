"""Renames and chooses the columns that `predict` writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mlrun.core.errors import UsageError, suggest
from mlrun.data.names import Names


@dataclass(frozen=True)
class OutputLayout:
    """What `--rename` and `--columns` ask for."""

    # Pairs of a column's name and its new one.
    renames: Sequence[tuple[str, str]]
    # The columns to write, by either name. Empty for all.
    chosen: Sequence[str]

    @classmethod
    def parse(cls, rename: Mapping[str, str] | Sequence[str], columns: Sequence[str]) -> Self:
        """Read a mapping, or texts such as `prediction=SalePrice,id=Id`."""
        if isinstance(rename, Mapping):
            pairs = list(rename.items())
        else:
            pairs = [pair for text in _as_list(rename) for pair in _split_renames(text)]
        for old, new in pairs:
            if not (old.strip() and new.strip()):
                hint = "Write it like prediction=SalePrice."
                raise UsageError("--rename needs a column and its new name.", hint=hint)
        return cls([(old.strip(), new.strip()) for old, new in pairs], _as_list(columns))

    def new_name(self, name: str) -> str:
        """What a column is called in the output."""
        return next((new for old, new in self.renames if Names([name]).get(old)), name)

    def apply(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The chosen columns under their new names."""
        names = {name: name for name in columns}
        renamed = [(_find(old, list(columns), "--rename"), new) for old, new in self.renames]
        if len(dict(renamed)) < len(renamed):
            raise UsageError("--rename names a column twice.", hint="Give each column one new name.")
        names |= dict(renamed)
        # A new name wins over the same old one, as in probability_yes=prediction.
        by_any_name = {name: name for name in columns} | {new: old for old, new in renamed}
        asked = Names(by_any_name).split(self.chosen)
        chosen = dict.fromkeys([by_any_name[_find(name, list(by_any_name), "--columns")] for name in asked] or columns)
        for name, count in Counter(names[old] for old in chosen).items():
            if count > 1:
                hint = "Choose another name, or leave one out with --columns."
                raise UsageError(f"--rename would give two columns the name '{name}'.", hint=hint)
        return {names[old]: columns[old] for old in chosen}


def _as_list(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _split_renames(text: str) -> list[tuple[str, str]]:
    """The name of a class, and so of its probability, may hold a comma or an equals sign: `probability_<=50K`."""
    items = text.split(",")
    if not all("=" in item for item in items):
        items = [text]
    return [(old, new) for old, _, new in (item.rpartition("=") for item in items)]


def _find(typed: str, names: list[str], flag: str) -> str:
    name = typed if typed in names else Names(names).get(typed)
    if name is None:
        hint = f"{suggest(typed, names)} To copy a column from the data, give it to --keep."
        raise UsageError(f"{flag}: the output has no column '{typed}'.", hint=hint)
    return name
