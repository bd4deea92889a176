"""Encoders that need no target. Each learns its levels from the training rows; missing is a level of its own."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.rows import Array, Feature, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, Learned, PlanContext, Step, StepContext, step
from mlrun.pipeline.levels import UNSEEN, Coding, learn_coding, look_up
from mlrun.pipeline.options import FLAG, Option, Options, one_of, whole
from mlrun.pipeline.size import check_size

STEPS["encode"].add(Step("auto", "native where the model has it, else onehot; ordinal or target for many levels."))

_POOLING = {
    "max_categories": Option(None, "The most levels to keep; the rarest share the last.", whole(2), ("max_levels",)),
    "min_frequency": Option(1, "Levels with fewer training rows share one.", whole(1)),
}


def codings(rows: Rows, max_categories: int | None = None, min_frequency: int = 1) -> list[Coding]:
    return [
        learn_coding(feature, column, max_categories, min_frequency)
        for feature, column in zip(rows.features, rows.values.T, strict=True)
    ]


@stored("step.recode")
@dataclass(frozen=True, eq=False)
class Recode:
    # For each column, the number or numbers that stand for each slot.
    tables: tuple[Array, ...]

    def apply(self, rows: Rows) -> Array:
        return np.column_stack([look_up(*pair) for pair in zip(self.tables, rows.values.T, strict=True)])


@stored("step.native")
@dataclass(frozen=True, eq=False)
class NativeCodes(Recode):
    def apply(self, rows: Rows) -> Array:
        codes = super().apply(rows)
        # Handing back the same array spares the caller a copy of the whole table.
        return rows.values if np.array_equal(codes, rows.values) else codes


@stored("step.onehot")
@dataclass(frozen=True, eq=False)
class OneHot:
    # For each column, the output column that each slot sets, or UNSEEN for none.
    places: tuple[Array, ...]
    width: int
    sparse: bool

    def apply(self, rows: Rows) -> Matrix:
        places = np.column_stack([look_up(*pair) for pair in zip(self.places, rows.values.T, strict=True)])
        is_set = places != UNSEEN
        cells = (np.nonzero(is_set)[0], places[is_set])
        if self.sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix((np.ones(len(cells[0])), cells), shape=(len(rows), self.width))
        values = np.zeros((len(rows), self.width))
        values[cells] = 1.0
        return values


def _plan_onehot(options: Options, site: PlanContext) -> Options:
    if not site.sparse:
        most = options["max_categories"] or site.outline.rows // options["min_frequency"] + 1
        widest = max(site.columns, key=lambda column: column.levels)
        check_size(
            f"One-hot encoding ('{widest.name}' has {widest.levels:,} levels)",
            site.outline.rows,
            sum(min(column.levels, most) for column in site.columns),
            "Use encode: target or ordinal, or pool rare levels with {name: onehot, max_categories: 50}.",
        )
    return {**options, "drop_first": bool(options["drop_first"]), "sparse": site.sparse}


@step(
    "encode",
    "onehot",
    "A 0/1 column for each level. A level that training did not have is all zeros.",
    options={
        "drop_first": Option(False, "Leave out the first level, as the reference.", FLAG | one_of("first"), ("drop",)),
        **_POOLING,
    },
    plan=_plan_onehot,
)
def onehot(
    rows: Rows, context: StepContext, drop_first: bool, max_categories: int | None, min_frequency: int, sparse: bool
) -> Learned:
    places = []
    flags: list[Feature] = []
    for feature, coding in zip(rows.features, codings(rows, max_categories, min_frequency), strict=True):
        # A lone level stays, so that the table is never left without columns.
        first = int(drop_first and len(coding.names) > 1)
        places.append(np.where(coding.codes >= first, coding.codes - first + len(flags), UNSEEN))
        flags += [Feature(f"{feature.name}={name}", derived_from=feature.sources) for name in coding.names[first:]]
    return Learned(OneHot(tuple(places), len(flags), sparse), tuple(flags))


@step(
    "encode",
    "ordinal",
    "One column of codes: in the order given under data.types, else sorted, with -1 for an unseen level.",
    options=_POOLING,
)
def ordinal(rows: Rows, context: StepContext, max_categories: int | None, min_frequency: int) -> Learned:
    tables = tuple(
        # A declared order holds for levels that training lacks, and has no place for a missing one.
        np.array([*range(len(feature.levels)), np.nan, np.nan]) if feature.ordered else coding.codes.astype(np.float64)
        for feature, coding in zip(rows.features, codings(rows, max_categories, min_frequency), strict=True)
    )
    return Learned(Recode(tables), tuple(Feature(old.name, derived_from=old.sources) for old in rows.features))


def _plan_native(options: Options, site: PlanContext) -> Options:
    most = site.capabilities.category_levels
    return {**options, "max_categories": min(options["max_categories"] or most, most)}


@step(
    "encode",
    "native",
    "Hand the categories to a model that takes them. Past its limit on levels, the rarest share one.",
    options=_POOLING,
    plan=_plan_native,
)
def native(rows: Rows, context: StepContext, max_categories: int, min_frequency: int) -> Learned:
    learned = codings(rows, max_categories, min_frequency)
    tables = tuple(np.where(coding.codes == UNSEEN, np.nan, coding.codes) for coding in learned)
    features = (replace(old, levels=coding.names) for old, coding in zip(rows.features, learned, strict=True))
    return Learned(NativeCodes(tables), tuple(features))
