"""Fitted boosters: the library's live object while it is at hand, its native bytes when saved or sent."""

import threading
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.models.boosters.leaf_masks import LeafMasks
from mlrun.models.declaration import Fitted, FittedPath
from mlrun.models.scores import sigmoid, softmax

# How the sum of the trees becomes the task's output.
Link = Literal["identity", "exp", "square", "logistic", "binary", "softmax", "one_vs_rest"]
# Making leaf masks takes about as long as the library does to predict half this many rows.
_ROWS_WORTH_MASKS = 30_000


def apply_link(link: Link, margins: Array) -> Array:
    """`margins` has one column, or one for each of three or more classes."""
    if link == "softmax":
        return softmax(margins)
    if link == "one_vs_rest":
        return softmax(-np.logaddexp(0, -margins))
    margin = margins[:, 0]
    if link in ("binary", "logistic"):
        positive = sigmoid(margin)
        return np.column_stack([1 - positive, positive]) if link == "binary" else positive
    if link == "square":
        return margin * np.abs(margin)
    return np.exp(margin) if link == "exp" else margin


@dataclass(eq=False, repr=False)
class _SavedTrees:
    model: bytes
    rounds: int
    link: Link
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
    def live(cls, native: Any, rounds: int, link: Link, scale: float = 1.0) -> Self:
        trees = cls.__new__(cls)
        trees.native, trees.rounds, trees.link, trees.scale = native, rounds, link, scale
        return trees

    @cached_property
    def model(self) -> bytes:  # type: ignore[override]
        with self.lock:
            return self._dump()

    @cached_property
    def native(self) -> Any:
        return self._load()

    @cached_property
    def lock(self) -> threading.Lock:
        """The libraries keep a prediction's range of rounds and its threads in the native object."""
        return threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.rounds, self.link, self.scale)

    def first(self, rounds: int) -> Self:
        shorter = self.live(self.native, min(rounds, self.rounds), self.link, self.scale)
        shorter.lock = self.lock
        return shorter

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        self._rows_predicted += len(rows)
        is_worth_masks = len(rows) > 0 and self._rows_predicted > _ROWS_WORTH_MASKS
        if is_worth_masks and isinstance(rows.values, np.ndarray) and self._masks:
            return apply_link(self.link, self.scale * self._masks.margins(rows.values, threads))
        return next(iter(self.staged(rows, [self.rounds], threads)))

    def staged(self, rows: Rows, stops: Sequence[int], threads: int) -> Iterable[Array]:
        """The output after each of some ascending numbers of rounds. Every tree is evaluated once."""
        inputs = self._inputs(rows, threads)
        margins, start = None, 0
        for stop in stops:
            if margins is None or stop > start:
                with self.lock:
                    margins = self._add_rounds(inputs, margins, start, stop, threads)
                start = stop
            yield apply_link(self.link, self.scale * margins.reshape(len(rows), -1).astype(np.float64))


@dataclass(frozen=True, eq=False)
class RoundsPath(FittedPath):
    trees: Trees
    # How many rounds the booster held after each that it ran. LightGBM discards a round that finds no split.
    held: Sequence[int]

    def at(self, value: Any) -> Fitted:
        return self.trees.first(self._held_after(value))

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        stops = [self._held_after(value) for value in values]
        if stops == sorted(stops):
            return self.trees.staged(rows, stops, threads)
        outputs = dict(zip(sorted(stops), self.trees.staged(rows, sorted(stops), threads), strict=True))
        return [outputs[stop] for stop in stops]

    def _held_after(self, rounds: int) -> int:
        if rounds > len(self.held):
            raise ValueError(f"Round {rounds} was asked of a booster that ran {len(self.held)}.")
        return self.held[rounds - 1]
