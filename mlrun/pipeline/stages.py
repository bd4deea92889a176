"""How steps are put together: one after another, on some of the columns, and side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import Learned, StepContext, Transform
from mlrun.pipeline.options import Options
from mlrun.pipeline.stage_keys import stage_key

Positions = tuple[int, ...]


def pick(rows: Rows, positions: Positions, text: tuple[str, ...] = ()) -> Rows:
    """Some of the columns, without a copy when they are all of them."""
    everything = positions == tuple(range(rows.values.shape[1]))
    return replace(
        rows,
        values=rows.values if everything else rows.values.take(np.array(positions, dtype=np.intp), axis=1),
        # Features are followed while fitting only.
        features=tuple(rows.features[position] for position in positions) if rows.features else (),
        text={name: rows.text[name] for name in text},
    )


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks, axis=1)
    from scipy import sparse

    return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")


def dense(values: Matrix) -> Array:
    return values if isinstance(values, np.ndarray) else values.toarray()


@stored("step.chain")
@dataclass(frozen=True, eq=False)
class Chain:
    transforms: tuple[Transform, ...]

    def apply(self, rows: Rows) -> Matrix:
        for transform in self.transforms:
            rows = replace(rows, values=transform.apply(rows), features=())
        return rows.values


@stored("step.on_columns")
@dataclass(frozen=True, eq=False)
class OnColumns:
    """Replaces the columns `writes` with what a transform of the columns `reads` makes of them."""

    transform: Transform
    reads: Positions
    writes: Positions

    def apply(self, rows: Rows) -> Array:
        given = pick(rows, self.reads)
        return self.merged(rows.values, given.values, self.transform.apply(given))

    def merged(self, values: Array, given: Array, made: Array) -> Array:
        if made is given:
            return values
        merged = values.copy()
        merged[:, self.writes] = made if self.reads == self.writes else made[:, np.isin(self.reads, self.writes)]
        return merged


@stored("step.assembly")
@dataclass(frozen=True, eq=False)
class Assembly:
    """Each chain's output for its own columns, side by side."""

    chains: tuple[Chain, ...]
    positions: tuple[Positions, ...]
    text: tuple[tuple[str, ...], ...]

    def apply(self, rows: Rows) -> Matrix:
        branches = zip(self.chains, self.positions, self.text, strict=True)
        return side_by_side([chain.apply(pick(rows, positions, text)) for chain, positions, text in branches])


@dataclass(frozen=True)
class Stage:
    """A step with its final arguments, ready to be fitted."""

    # Stands for the step in a search's journal, so it must outlast any renaming of `fit`.
    name: str
    fit: Callable[..., Any]
    arguments: Options = field(default_factory=dict)
    # For a step that keeps the number of columns and acts on some only. Empty: on all.
    reads: Positions = ()
    writes: Positions = ()
    # The config's key for it; empty for a step that the builder adds.
    kind: str = ""

    def identity(self) -> list[Any]:
        return [*stage_key(self.kind, self.name), self.arguments, self.reads, self.writes]

    def learn(self, rows: Rows, context: StepContext) -> tuple[Transform, Rows]:
        """The fitted step, and the training rows after it."""
        on_all = len(self.writes) in (0, len(rows.features))
        given = rows if on_all else pick(rows, self.reads)
        learned: Learned = self.fit(given, context, **self.arguments)
        values = learned.transform.apply(given) if learned.training is None else learned.training
        features = given.features if learned.features is None else learned.features
        if on_all:
            return learned.transform, replace(rows, values=values, features=features)
        transform = OnColumns(learned.transform, self.reads, self.writes)
        changed = dict(zip(self.reads, features, strict=True))
        features = tuple(changed.get(position, feature) for position, feature in enumerate(rows.features))
        return transform, replace(rows, values=transform.merged(rows.values, given.values, values), features=features)


@dataclass(frozen=True)
class Branch:
    """Some of the file's columns, the stages that they pass through, and the most columns that come out."""

    positions: Positions
    stages: tuple[Stage, ...]
    width: int
    text: tuple[str, ...] = ()

    def identity(self) -> list[Any]:
        return [self.positions, self.text, [stage.identity() for stage in self.stages]]

    def unscaled(self) -> "Branch":
        return replace(self, stages=tuple(stage for stage in self.stages if stage.kind != "scale"))


def learn_chain(stages: Sequence[Stage], rows: Rows, context: StepContext) -> tuple[Chain, Rows]:
    transforms = []
    for stage in stages:
        transform, rows = stage.learn(rows, context)
        transforms.append(transform)
    return Chain(tuple(transforms)), rows


def learn_assembly(branches: Sequence[Branch], rows: Rows, context: StepContext) -> tuple[Assembly, Rows]:
    learned = [learn_chain(branch.stages, pick(rows, branch.positions, branch.text), context) for branch in branches]
    assembly = Assembly(
        chains=tuple(chain for chain, _ in learned),
        positions=tuple(branch.positions for branch in branches),
        text=tuple(branch.text for branch in branches),
    )
    values = side_by_side([block.values for _, block in learned])
    features = tuple(feature for _, block in learned for feature in block.features)
    return assembly, replace(rows, values=values, features=features, text={})
