"""Fitted boosters: the library's live object while it is at hand, its native bytes when saved or sent."""

import threading
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.models.boosters.leaf_masks import LeafMasks
from mlrun.models.declaration import Fitted, FittedPath
from mlrun.models.scores import LINKS

# Writing a model's text and making leaf masks from it take about as long as the library does for this many rows.
_ROWS_WORTH_MASKS = 3000
# On fewer rows at once, the library is the quicker.
_MIN_ROWS_FOR_MASKS = 200


@dataclass(eq=False, repr=False)
class _SavedTrees:
    model: bytes
    rounds: int
    # The name in `LINKS` of the function from the sum of the trees to the task's output.
    link: str
    # Multiplies the margins before the link.
    scale: float


class Trees(_SavedTrees, Fitted):
    """The first `rounds` rounds of a booster. Of `model` and `native`, one is given and the other made on demand."""

    _rows_predicted = 0

    @abstractmethod
    def _dump(self) -> bytes:
        """The first `rounds` rounds of `native` in the library's own format."""

    @abstractmethod
    def _load(self) -> Any:
        """The library's object for `model`, set to predict on the CPU."""

    @abstractmethod
    def _add_rounds(self, inputs: Any, margins: Array | None, start: int, stop: int, threads: int) -> Array:
        """The margins after `stop` rounds, given those after `start`."""

    def _inputs(self, rows: Rows, threads: int) -> Any:
        return rows.values

    @cached_property
    def _masks(self) -> LeafMasks | None:
        """The same trees in a form that is quicker on many rows, where there is one."""
        return None

    @classmethod
    def from_native(cls, native: Any, rounds: int, link: str, scale: float = 1.0) -> Self:
        """Wrap the library's own object, without converting it to bytes before that is needed."""
        trees = cls.__new__(cls)
        trees.native = native
        trees.rounds = rounds
        trees.link = link
        trees.scale = scale
        return trees

    @cached_property
    def model(self) -> bytes:  # type: ignore[override]
        """The trees in the library's own format."""
        with self.lock:
            return self._dump()

    @cached_property
    def native(self) -> Any:
        """The library's own object, which may hold more rounds than `rounds`."""
        return self._load()

    @cached_property
    def lock(self) -> threading.Lock:
        """Guards `native`, in which the libraries keep a prediction's range of rounds and its threads."""
        return threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.rounds, self.link, self.scale)

    def first(self, rounds: int) -> Self:
        """The model of only the first rounds. It shares `native` with this one."""
        shorter = self.from_native(self.native, min(rounds, self.rounds), self.link, self.scale)
        shorter.lock = self.lock
        return shorter

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        self._rows_predicted += len(rows)
        is_worth_masks = len(rows) >= _MIN_ROWS_FOR_MASKS and self._rows_predicted > _ROWS_WORTH_MASKS
        if is_worth_masks and isinstance(rows.values, np.ndarray) and self._masks:
            return LINKS[self.link](self.scale * self._masks.margins(rows.values, threads))
        return next(iter(self.staged(rows, [self.rounds], threads)))

    def output_at(self, scores: Array) -> Array | None:
        return LINKS[self.link](scores)

    def staged(self, rows: Rows, stops: Sequence[int], threads: int) -> Iterable[Array]:
        """The output after each of some ascending numbers of rounds. Every tree is evaluated once."""
        inputs = self._inputs(rows, threads)
        margins = None
        start = 0
        for stop in stops:
            if margins is None or stop > start:
                with self.lock:
                    margins = self._add_rounds(inputs, margins, start, stop, threads)
                start = stop
            scores = self.scale * margins.reshape(len(rows), -1).astype(np.float64)
            yield LINKS[self.link](scores)


@dataclass(frozen=True, eq=False)
class RoundsPath(FittedPath):
    """A booster at each number of rounds up to those that it ran."""

    trees: Trees
    # How many rounds the booster held after each that it ran. LightGBM discards a round that finds no split.
    kept_rounds: Sequence[int]

    def at(self, value: Any) -> Fitted:
        return self.trees.first(self._kept_after(value))

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        stops = [self._kept_after(value) for value in values]
        if stops == sorted(stops):
            return self.trees.staged(rows, stops, threads)
        outputs = dict(zip(sorted(stops), self.trees.staged(rows, sorted(stops), threads), strict=True))
        return [outputs[stop] for stop in stops]

    def _kept_after(self, rounds: int) -> int:
        if rounds > len(self.kept_rounds):
            raise ValueError(f"Round {rounds} was asked of a booster that ran {len(self.kept_rounds)}.")
        return self.kept_rounds[rounds - 1]
