"""Rows of features with their target, weights, groups and times: what steps and models work on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlrun.core.stored import stored

Array: TypeAlias = NDArray[Any]
# A dense float64 array, or a SciPy CSR matrix once a step has made the features sparse.
Matrix: TypeAlias = Any


@stored("feature")
@dataclass(frozen=True)
class Feature:
    """One column of `Rows.values`. NaN is missing in every type.

    A categorical holds indices into `levels`, with `len(levels)` for a level outside them. The levels are only a
    dictionary of the whole file: which of them occur must be learned from the training rows. A date holds seconds
    since 1970 in UTC.
    """

    name: str
    type: Literal["numeric", "categorical", "date"] = "numeric"
    levels: tuple[str, ...] = ()
    ordered: bool = False
    # The file's columns that a derived feature was made from.
    derived_from: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        return self.derived_from or (self.name,)


@dataclass(frozen=True, eq=False)
class Rows:
    """Shared between threads and candidates, so its arrays are never written to."""

    values: Matrix
    features: tuple[Feature, ...]
    # Free-text columns by name, as object arrays of str with "" for missing.
    text: Mapping[str, Array] = field(default_factory=dict)
    # Class indices (integers) or float values. For clustering, the known classes if any. None when predicting.
    target: Array | None = None
    weight: Array | None = None
    # Integer codes. Rows that share one (a patient's visits, copies of a row) stay on one side of every split.
    group: Array | None = None
    # Float. Training rows are always earlier than the rows that score them. Seconds since 1970 for dates.
    time: Array | None = None

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def y(self) -> Array:
        """The target of rows that are known to have one."""
        if self.target is None:
            raise ValueError("These rows have no target.")
        return self.target

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def nbytes(self) -> int:
        if isinstance(self.values, np.ndarray):
            return self.values.nbytes
        return self.values.data.nbytes + self.values.indices.nbytes

    def without_features(self) -> Self:
        """Only the target, weights, groups and times: all that splitting and scoring need, and cheap to copy."""
        return replace(self, values=np.empty((len(self), 0)), features=(), text={})

    def take(self, positions: Array | slice) -> Self:
        def pick(array: Array | None) -> Array | None:
            return None if array is None else array[positions]

        return replace(
            self,
            values=self.values[positions],
            text={name: column[positions] for name, column in self.text.items()},
            target=pick(self.target),
            weight=pick(self.weight),
            group=pick(self.group),
            time=pick(self.time),
        )


def spread(count: int, most: int) -> Array:
    """The ascending positions of a random sample of at most `most` of `count` rows, which is the same on every call."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
