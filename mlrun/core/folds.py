"""Folds, and the protocol through which steps and models ask for inner ones."""

from dataclasses import dataclass
from typing import Protocol

from mlrun.core.rows import Array, Rows


@dataclass(frozen=True, eq=False)
class Fold:
    """Ascending positions, within the rows that were split, to train on and to score."""

    train: Array
    valid: Array
    repeat: int = 0
    number: int = 0
    # Whether it holds only some of its rows.
    is_sample: bool = False


class Splitter(Protocol):
    """Splits any rows the way the experiment does: by their groups and times, stratified for classes."""

    def folds(self, rows: Rows, count: int = 5) -> list[Fold]:
        """Up to `count` folds. They partition the rows, except under time, where the earliest are never scored."""

    def holdout(self, rows: Rows, share: float = 0.2) -> Fold:
        """One fold that scores about `share` of the rows."""
