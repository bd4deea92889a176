"""Walks the models of a config."""

from collections.abc import Iterable, Iterator

from mlrun.config.settings import ModelEntry


def with_members(entries: Iterable[ModelEntry]) -> Iterator[ModelEntry]:
    """The entries, and at any depth the members and final models of those that are ensembles."""
    for entry in entries:
        yield entry
        yield from with_members([*entry.members, *filter(None, [entry.final])])
