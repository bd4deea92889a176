"""The rows that one search may learn from, and how they are folded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrun.core.folds import Fold, Splitter
from mlrun.core.rows import Array, Rows
from mlrun.engine.exec.tasks import Part

_WARM_UP_SHARE = 0.5
_FEWEST_ROWS_FOR_WARM_UP = 10


@dataclass(frozen=True, eq=False)
class WarmUp:
    """An extra fold inside the earliest training rows. Its predictions are learned from, and never scored.

    Under time the first fold has no earlier out-of-fold predictions. These take their place, so that its calibration,
    threshold and ensemble weights are learned from the past, like those of every other fold.
    """

    part: Part
    # The rows that it predicts.
    truth: Rows
    # The out-of-fold predictions to which what is learned from it is applied.
    serves: Array
    # The rows of the out-of-fold predictions followed by its own, and the positions of its own among those.
    joint_truth: Rows
    own: Array
    # Where each row of `joint_truth` stands among the experiment's rows.
    joint_positions: Array


class Resampling:
    """Out-of-fold outputs are always laid out as the folds' scored rows, one fold after another."""

    def __init__(self, all_rows: Rows, whole: Part, folds: Sequence[Fold], strategy: str, splitter: Splitter) -> None:
        self.whole = whole
        self.rows = all_rows.take(whole.train)
        self.splitter = splitter
        self._positions = np.arange(len(all_rows))[whole.train]
        self._folds = folds
        self.strategy = strategy
        # Scored once over all predictions, because single rows, or a single fit, have no per-fold score.
        self.pooled = strategy in ("loo", "oob", "clusters")

    def __len__(self) -> int:
        return 1 if self.strategy in ("oob", "clusters") else len(self._folds)

    def part(self, index: int) -> Part:
        name = f"{self.whole.name}/{index}"
        if self.strategy == "clusters":
            return Part(name, self.whole.train, self.whole.train, "clusters")
        if self.strategy == "oob":
            return Part(name, self.whole.train, self._positions[self._scored[0]], "out_of_bag")
        fold = self._folds[index]
        return Part(name, self._positions[fold.train], self._positions[fold.valid])

    @property
    def order(self) -> list[int]:
        """The order to run folds in. Under time the last is first, since it is most like the final fit."""
        return list(range(len(self)))[:: 1 if self.rows.time is None else -1]

    @property
    def has_fold_curve(self) -> bool:
        """Whether a mean over folds can choose the rounds. One fold alone would choose on the rows that score it."""
        return not self.pooled and len(self) > 1

    @property
    def fold_models_suffice(self) -> bool:
        """Whether the folds' models, averaged, have learned from every row and so can stand in for a final fit."""
        return self.strategy == "kfold" and self.rows.time is None and len(self) > 1

    @cached_property
    def scouting_part(self) -> Part:
        """A slice of the training rows on which to choose the rounds, where there is no curve over folds."""
        train = self._folds[0].train if len(self._folds) == 1 else np.arange(len(self.rows))
        inner = self.splitter.holdout(self.rows.without_features().take(train))
        return Part(
            f"{self.whole.name}/rounds", self._positions[train[inner.train]], self._positions[train[inner.valid]]
        )

    @cached_property
    def _scored(self) -> list[Array]:
        everything = np.arange(len(self.rows))
        if self.strategy == "oob" and self.rows.group is not None:
            # A row is not out of the bag while a copy of it is in.
            return [everything[np.bincount(self.rows.group)[self.rows.group] == 1]]
        return [everything] if self.strategy in ("oob", "clusters") else [fold.valid for fold in self._folds]

    @cached_property
    def positions(self) -> Array:
        """Where each out-of-fold prediction's row stands among the experiment's rows."""
        return self._positions[self._local_positions]

    @cached_property
    def _local_positions(self) -> Array:
        return np.concatenate(self._scored) if self._scored else np.empty(0, dtype=np.intp)

    @cached_property
    def truth(self) -> Rows:
        return self.rows.without_features().take(self._local_positions)

    @cached_property
    def unscored_targets(self) -> Array:
        """Of the rows that are only ever trained on: the earliest under time, and most under a holdout."""
        return np.delete(self.rows.y, self._local_positions)

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([len(scored) for scored in self._scored]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @cached_property
    def repeats_and_numbers(self) -> tuple[Array, Array]:
        labels = [(fold.repeat, fold.number) for fold in self._folds] or [(0, 0)] * len(self)
        each_row = np.repeat(np.array(labels, dtype=int).reshape(-1, 2), [len(rows) for rows in self._scored], axis=0)
        return each_row[:, 0], each_row[:, 1]

    @property
    def valid_to_train_ratio(self) -> float:
        return len(self._folds[-1].valid) / len(self._folds[-1].train) if self._folds else 0.0

    def cross_fits(self) -> Iterator[tuple[Array, Array]]:
        """Pairs of out-of-fold predictions: those to learn from, and those to apply what was learned to.

        This is how anything fitted on predictions is scored honestly. Under time the earliest predictions are in no
        pair, and learn from `warm_up`.
        """
        if not self.has_fold_curve and self.rows.time is None:
            yield from ((fold.train, fold.valid) for fold in self.splitter.folds(self.truth))
            return
        repeats, _ = self.repeats_and_numbers
        for fold, span in zip(self._folds, self.spans, strict=True):
            may_learn = np.zeros(len(self.rows), dtype=bool)
            may_learn[fold.train] = True
            # Exactly the rows that this fold's models trained on: no shared group, and nothing later in time.
            usable = may_learn[self._local_positions]
            if self.strategy == "kfold":
                usable &= repeats == fold.repeat
            if usable.any():
                yield np.flatnonzero(usable), np.arange(span.start, span.stop)

    @cached_property
    def warm_up(self) -> WarmUp | None:
        """None where every prediction has others to learn from, or where too few rows came before to learn anything."""
        if self.rows.time is None or self.pooled:
            return None
        is_served = np.ones(len(self.truth), dtype=bool)
        for _, apply in self.cross_fits():
            is_served[apply] = False
        served_folds = [fold for fold, span in zip(self._folds, self.spans, strict=True) if is_served[span].any()]
        if not served_folds:
            return None
        # A long gap can leave several folds without earlier predictions. All of them must be allowed these rows.
        earlier = served_folds[0].train
        for fold in served_folds[1:]:
            shared = np.intersect1d(earlier, fold.train)
            earlier = shared if len(shared) >= _FEWEST_ROWS_FOR_WARM_UP else earlier
        if len(earlier) < _FEWEST_ROWS_FOR_WARM_UP:
            return None
        rows = self.rows.without_features().take(earlier)
        inner = self.splitter.holdout(rows, _WARM_UP_SHARE)
        if not len(inner.valid):
            return None
        positions = self._positions[earlier]
        part = Part(f"{self.whole.name}/warm-up", positions[inner.train], positions[inner.valid])
        joint_truth = self.rows.without_features().take(np.append(self._local_positions, earlier[inner.valid]))
        own = np.arange(len(self.truth), len(joint_truth))
        joint_positions = np.append(self.positions, positions[inner.valid])
        return WarmUp(part, rows.take(inner.valid), np.flatnonzero(is_served), joint_truth, own, joint_positions)
