"""Marks the classes whose instances may be part of a saved model."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

# Filled as the modules that declare them are imported.
STORED_KINDS: dict[str, type] = {}


def stored(kind: str) -> Callable[[T], T]:
    """Save a dataclass as `{kind, state}`, so that moving or renaming the class breaks no stored run.

    The state is the dataclass's `init` fields. They may hold None, booleans, numbers, text, bytes, numeric arrays,
    sparse matrices, lists, tuples, dicts with text keys, other stored dataclasses and scikit-learn estimators.
    The kind and the field names are part of the run format: changing either needs a migration.
    """

    def register(cls: T) -> T:
        if kind in STORED_KINDS:
            raise ValueError(f"The stored kind '{kind}' is declared twice.")
        STORED_KINDS[kind] = cls
        return cls

    return register
