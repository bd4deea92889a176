"""How steps are composed: one after another, on some of the columns, and side by side.

`Stage` and `Branch` are the plan. Fitting them gives `Chain`, `OnColumns` and `Assembly`, which are stored.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlrun.core.options import Options
from mlrun.core.rows import Array, Matrix, Rows, dense
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import StepContext, StepResult, Transform
from mlrun.pipeline.stage_keys import stage_key

Positions = tuple[int, ...]


def take_columns(rows: Rows, positions: Positions, text: tuple[str, ...] = ()) -> Rows:
    """The rows with only these columns. All of the columns are handed on without a copy."""
    values = rows.values
    if positions != tuple(range(values.shape[1])):
        values = values.take(np.array(positions, dtype=np.intp), axis=1)
    # The features are tracked only while fitting.
    features = tuple(rows.features[position] for position in positions) if rows.features else ()
    return replace(rows, values=values, features=features, text={name: rows.text[name] for name in text})


def hstack(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks of columns. The result is sparse if any block is."""
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks, axis=1)
    from scipy import sparse

    return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")


@stored("step.densify")
@dataclass(frozen=True)
class Densify:
    """Makes a sparse table dense."""

    def apply(self, rows: Rows) -> Array:
        return dense(rows.values)


def _densify(rows: Rows, context: StepContext) -> StepResult:
    return StepResult(Densify())


@stored("step.keep")
@dataclass(frozen=True, eq=False)
class KeepColumns:
    """Keeps the columns at `positions`. Every selection step is fitted to one of these."""

    positions: Array

    def apply(self, rows: Rows) -> Matrix:
        if isinstance(rows.values, np.ndarray):
            return rows.values.take(self.positions, axis=1)
        return rows.values[:, self.positions]


def keep_columns(rows: Rows, context: StepContext, positions: Array) -> StepResult:
    """The result of a step that keeps the columns at `positions`."""
    return StepResult(KeepColumns(positions), tuple(rows.features[position] for position in positions))


@stored("step.chain")
@dataclass(frozen=True, eq=False)
class Chain:
    """Applies transforms one after another."""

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
        given = take_columns(rows, self.reads)
        return self.write_back(rows.values, given.values, self.transform.apply(given))

    def write_back(self, values: Array, given: Array, transformed: Array) -> Array:
        """`values` with the columns `writes` taken from `transformed`, which is the transform's output for `given`."""
        if transformed is given:
            return values
        if self.reads != self.writes:
            transformed = transformed[:, np.isin(self.reads, self.writes)]
        merged = values.copy()
        merged[:, self.writes] = transformed
        return merged


@stored("step.assembly")
@dataclass(frozen=True, eq=False)
class Assembly:
    """Applies each chain to its own columns, and joins the outputs. The fitted form of a recipe's branches."""

    chains: tuple[Chain, ...]
    positions: tuple[Positions, ...]
    text: tuple[tuple[str, ...], ...]

    def apply(self, rows: Rows) -> Matrix:
        branches = zip(self.chains, self.positions, self.text, strict=True)
        return hstack([chain.apply(take_columns(rows, positions, text)) for chain, positions, text in branches])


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
        """What the stage adds to its recipe's key. The names of its arguments are therefore part of the run format."""
        return [*stage_key(self.kind, self.name), self.arguments, self.reads, self.writes]

    def fit_transform(self, rows: Rows, context: StepContext) -> tuple[Transform, Rows]:
        """Fit the step. Return its transform, and the training rows after it."""
        is_on_all_columns = not self.writes or len(self.writes) == len(rows.features)
        given = rows if is_on_all_columns else take_columns(rows, self.reads)
        result: StepResult = self.fit(given, context, **self.arguments)
        values = result.transform.apply(given) if result.training is None else result.training
        features = given.features if result.features is None else result.features
        if is_on_all_columns:
            return result.transform, replace(rows, values=values, features=features)

        transform = OnColumns(result.transform, self.reads, self.writes)
        values = transform.write_back(rows.values, given.values, values)
        changed = dict(zip(self.reads, features, strict=True))
        features = tuple(changed.get(position, feature) for position, feature in enumerate(rows.features))
        return transform, replace(rows, values=values, features=features)


DENSIFY = Stage("densify", _densify)


@dataclass(frozen=True)
class Branch:
    """Some of the file's columns, the stages that they pass through, and the most columns that come out."""

    positions: Positions
    stages: tuple[Stage, ...]
    width: int
    text: tuple[str, ...] = ()

    def identity(self) -> list[Any]:
        """What the branch adds to its recipe's key."""
        return [self.positions, self.text, [stage.identity() for stage in self.stages]]

    def without_scaling(self) -> "Branch":
        """The same branch with its `scale` stages left out."""
        return replace(self, stages=tuple(stage for stage in self.stages if stage.kind != "scale"))


def fit_chain(stages: Sequence[Stage], rows: Rows, context: StepContext) -> tuple[Chain, Rows]:
    """Fit each stage on the output of the one before. Return the chain, and the training rows after it."""
    transforms = []
    for stage in stages:
        transform, rows = stage.fit_transform(rows, context)
        transforms.append(transform)
    return Chain(tuple(transforms)), rows


def fit_assembly(branches: Sequence[Branch], rows: Rows, context: StepContext) -> tuple[Assembly, Rows]:
    """Fit each branch on its own columns. Return the assembly, and the training rows after it."""
    chains = []
    blocks = []
    for branch in branches:
        chain, block = fit_chain(branch.stages, take_columns(rows, branch.positions, branch.text), context)
        chains.append(chain)
        blocks.append(block)
    assembly = Assembly(
        chains=tuple(chains),
        positions=tuple(branch.positions for branch in branches),
        text=tuple(branch.text for branch in branches),
    )
    values = hstack([block.values for block in blocks])
    features = tuple(feature for block in blocks for feature in block.features)
    return assembly, replace(rows, values=values, features=features, text={})
