"""A recipe is the planned steps. Fitting it on training rows gives the steps to apply to any other rows."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from mlrun.core.errors import DataError
from mlrun.core.findings import Finding
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import StepContext, Transform
from mlrun.pipeline.selection import Keep, keep
from mlrun.pipeline.stages import Branch, Chain, Positions, Stage, learn_assembly, learn_chain


class Invertible(Transform, Protocol):
    def invert(self, values: Array) -> Array: ...


@stored("steps")
@dataclass(frozen=True, eq=False)
class FittedSteps:
    chain: Chain
    features: tuple[Feature, ...]
    target: Invertible | None = None

    def transform(self, rows: Rows) -> Rows:
        """The same rows in the same order, as the model takes them."""
        values = self.chain.apply(replace(rows, features=()))
        return replace(_on_scale(rows, self.target), values=values, features=self.features, text={})

    def restore(self, output: Array) -> Array:
        """The model's output in the target's own units."""
        return output if self.target is None else self.target.invert(output.reshape(-1, 1)).reshape(output.shape)


@dataclass(frozen=True, eq=False)
class Prepared:
    steps: FittedSteps
    # One set of rows, or several whose models are averaged.
    training: list[Rows]


@dataclass(frozen=True)
class Recipe:
    branches: tuple[Branch, ...]
    table: tuple[Stage, ...] = ()
    target: Stage | None = None
    balance: Stage | None = None
    # Training rows with a gap in one of these columns are left out.
    required: Positions = ()
    # Whether the training rows are no longer the given ones, one for one.
    resamples: bool = False
    # Whether the selection judges the columns as they are before scaling.
    selects_unscaled: bool = False
    description: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @cached_property
    def key(self) -> str:
        """Equal for recipes with equal steps, in any process."""
        parts = [part and part.identity() for part in (*self.branches, *self.table, self.target, self.balance)]
        written = json.dumps([parts, self.required, self.selects_unscaled], sort_keys=True)
        return hashlib.sha256(written.encode()).hexdigest()[:16]

    @property
    def shifts_probabilities(self) -> bool:
        return self.balance is not None

    def describe(self) -> list[str]:
        return list(self.description)

    def fit(self, rows: Rows, context: StepContext) -> Prepared:
        rows = self._without_gaps(rows)
        target = self.fit_target(rows.y, context) if self.target else None
        rows = _on_scale(rows, target)
        stages = self._with_selection_made(rows, context) if self.selects_unscaled else self.table
        assembly, rows = learn_assembly(self.branches, rows, context)
        table, rows = learn_chain(stages, rows, context)
        steps = FittedSteps(Chain((assembly, *table.transforms)), rows.features, target)
        return Prepared(steps, self.balance.fit(rows, context, **self.balance.arguments) if self.balance else [rows])

    def fit_target(self, values: Array, context: StepContext) -> Invertible:
        """The target's transform, learned from these values of it."""
        assert self.target is not None
        return self.target.fit(target_column(values), context, **self.target.arguments).transform

    def _with_selection_made(self, rows: Rows, context: StepContext) -> tuple[Stage, ...]:
        at = [stage.kind for stage in self.table].index("select")
        _, unscaled = learn_assembly([branch.unscaled() for branch in self.branches], rows, context)
        selection = learn_chain(self.table[: at + 1], unscaled, context)[0].transforms[-1]
        assert isinstance(selection, Keep)
        return (*self.table[:at], Stage("keep", keep, {"positions": selection.positions}), *self.table[at + 1 :])

    def _without_gaps(self, rows: Rows) -> Rows:
        if not self.required:
            return rows
        complete = ~np.isnan(rows.values[:, self.required]).any(axis=1)
        if complete.sum() < 2:
            raise DataError(
                f"drop_rows leaves {complete.sum()} of {len(rows):,} training rows.",
                key="preprocessing.impute",
                hint="Fill the gaps with impute: median, or leave the emptiest columns out with data.drop.",
            )
        return rows.take(np.flatnonzero(complete))


def target_column(values: Array) -> Rows:
    """Values of the target, as its transform takes them."""
    return Rows(values.astype(np.float64).reshape(-1, 1), (Feature("target"),))


def _on_scale(rows: Rows, transform: Invertible | None) -> Rows:
    if transform is None or rows.target is None:
        return rows
    return replace(rows, target=transform.apply(target_column(rows.y))[:, 0])
