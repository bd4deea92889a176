"""Which columns of the files each column of the table is made from."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Origins:
    """Tells which columns would give a target away."""

    # For each derived column, the columns of the files that it is made from.
    derived: dict[str, frozenset[str]] = field(default_factory=dict)
    # For each joined column, the sources of the keys by which it is found, and of their own keys.
    _keys: dict[str, frozenset[str]] = field(default_factory=dict)

    def add_joined(self, names: Iterable[str], keys: Iterable[str]) -> None:
        """Note the columns that a join adds."""
        self._keys |= dict.fromkeys(names, self._with_keys(source for key in keys for source in self.sources(key)))

    def add_derived(self, name: str, inputs: Iterable[str]) -> None:
        """Note a derived column, which may replace one of its inputs."""
        self.derived[name] = frozenset().union(*map(self.sources, inputs))

    def sources(self, name: str) -> frozenset[str]:
        """The columns of the files that a column is made from. For a column of a file, that is itself."""
        return self.derived.get(name, frozenset([name]))

    def gives_away(self, name: str, target: str) -> bool:
        """Whether a column is a source of the target, is derived from one, or is joined by one."""
        return not self.sources(target).isdisjoint(self._with_keys(self.sources(name)))

    def _with_keys(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset().union(*({name, *self._keys.get(name, ())} for name in names))
