"""The terms of an inference table: the run's own steps without scaling, and with one reference level a category."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrun.config.settings import Choice, Preprocessing
from mlrun.config.step_settings import ColumnSteps
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Feature, Rows
from mlrun.pipeline.builder import build_recipe
from mlrun.pipeline.declaration import StepContext
from mlrun.pipeline.recipe import Recipe
from mlrun.pipeline.stages import dense
from mlrun.pipeline.steps.impute import flag_name

MOST_TERMS = 1000
_MOST_CELLS = 50_000_000
# A standardised term is aliased when less than this much of it is its own.
_OWN_PART = 1e-7
_NONE = Choice(name="none")


class NoTable(Exception):
    """Says in words why these rows give no table."""


@dataclass(frozen=True, eq=False)
class Design:
    # The intercept, then each term centred and scaled. Fitting on these keeps every digit on ill-conditioned data.
    matrix: Array
    # Takes coefficients of `matrix` to coefficients in the data's own units.
    to_units: Array
    terms: list[str]
    vif: Array
    # With the target as the model takes it.
    rows: Rows
    # Their places in the file.
    numbers: Array
    steps: list[str]
    imputed: dict[str, int]
    # By column: the missing values for which rows were left out, where the run itself would have kept them.
    incomplete: dict[str, int]
    reference_levels: dict[str, list[str]]
    aliased: list[str]

    @cached_property
    def clusters(self) -> Array | None:
        """The rows' groups, numbered from 0."""
        return None if self.rows.group is None else np.unique(self.rows.group, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows for a table, with their places in the file."""

    rows: Rows
    numbers: Array
    # Whether rows with a missing value in a term are left out, whatever the run does with them.
    complete_only: bool = False


def build_design(
    training: Rows,
    settings: Preprocessing,
    context: StepContext,
    selected: tuple[Feature, ...] | None = None,
    sample: Sample | None = None,
) -> Design:
    """The design of `sample`, by default all the `training` rows, from which the run's model learned.

    `selected` are the features that the model was left with, if it selects.
    """
    sample = sample or Sample(training, np.arange(len(training)))
    recipe = _recipe(training, settings, context)
    needed = _columns_in_terms(training, recipe, selected) if sample.complete_only else []
    is_missing = np.isnan(sample.rows.values)
    is_usable = ~is_missing[:, [*recipe.required, *needed]].any(axis=1)
    if sample.rows.weight is not None:
        is_usable &= sample.rows.weight > 0
    rows = sample.rows.take(np.flatnonzero(is_usable))
    numeric_terms = sum(feature.type != "categorical" for feature in rows.features)
    _check_size(len(rows), numeric_terms if selected is None and not recipe.table else 1)
    if settings.reduce.name == "none":
        [prepared] = recipe.fit(rows, context).training
    else:
        # The components, and any selection before them, stay those of the training rows.
        prepared = recipe.fit(training, context).steps.transform(rows)
    kept, references = _chosen_terms(rows, prepared.features, selected)
    unused_flags = {flag_name(rows.features[at].name) for at in needed}
    kept = [at for at in kept if prepared.features[at].name not in unused_flags]
    gaps_in_needed = {
        rows.features[at].name: int(is_missing[:, at].sum()) for at in needed if at not in recipe.required
    }
    _check_size(len(rows), len(kept))
    values, names = dense(prepared.values[:, kept]), [prepared.features[at].name for at in kept]
    centre = np.average(values, axis=0, weights=rows.weight)
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    matrix = np.column_stack([np.ones(len(rows)), (values - centre) / spread])
    weighted = matrix if rows.weight is None else matrix * np.sqrt(rows.weight)[:, None]
    triangle = np.asarray(np.linalg.qr(weighted, mode="r"))
    own = _independent(triangle)
    if own.sum() < 2:
        raise NoTable("No term varies between the rows.")
    to_units = np.diag(np.r_[1, 1 / spread])
    to_units[0, 1:] = -centre / spread
    sources = {source for at in kept for source in prepared.features[at].sources}
    gaps = zip(rows.features, np.isnan(rows.values).sum(axis=0).tolist(), strict=True)
    return Design(
        matrix=matrix[:, own],
        to_units=to_units[np.ix_(own, own)],
        terms=["intercept", *(name for name, is_own in zip(names, own[1:], strict=True) if is_own)],
        vif=_inflation(triangle[:, own]),
        rows=prepared.without_features(),
        numbers=sample.numbers[is_usable],
        steps=recipe.describe(),
        imputed={each.name: count for each, count in gaps if count and each.name in sources - references.keys()},
        incomplete={name: count for name, count in gaps_in_needed.items() if count},
        reference_levels=references,
        aliased=[name for name, is_own in zip(names, own[1:], strict=True) if not is_own],
    )


def _columns_in_terms(rows: Rows, recipe: Recipe, selected: tuple[Feature, ...] | None) -> list[int]:
    """The positions of the columns whose values enter a term. A flag for missing values needs none."""
    read = sorted({position for branch in recipe.branches for position in branch.positions})
    if selected is None:
        return read
    terms = [each for each in selected if each.name != flag_name(each.sources[0])]
    sources = {source for each in terms for source in each.sources}
    # A component names no column as its source, and is made of them all.
    if not sources <= {*rows.names, *rows.text}:
        return read
    return [at for at in read if rows.features[at].name in sources]


def _recipe(rows: Rows, settings: Preprocessing, context: StepContext) -> Recipe:
    plain = settings.model_copy(update={"balance": _NONE, "encode": _encoder(settings.encode)})
    columns = {name: _changed(steps, encode=_encoder(steps.encode)) for name, steps in settings.columns.items()}
    # Components are defined by the scaling and selection before them, so then those stay.
    if settings.reduce.name == "none":
        plain = plain.model_copy(update={"scale": _NONE, "select": _NONE})
        columns = {name: _changed(steps, scale=None) for name, steps in columns.items()}
    if settings.encode.name == "auto":
        for name in (feature.name for feature in rows.features if feature.ordered):
            own = columns.get(name, ColumnSteps())
            columns[name] = _changed(own, encode=own.encode or Choice(name="ordinal"))
    try:
        return build_recipe(
            plain.model_copy(update={"columns": columns}), Capabilities(), rows, context.task, "a table"
        )
    except ConfigError as error:
        raise NoTable(error.problem) from error


def _changed(steps: ColumnSteps, **changes: Choice | None) -> ColumnSteps:
    return steps.model_copy(update=changes)


def _encoder(written: Choice | None) -> Choice | None:
    """Target means would put the target on both sides, so every level gets a term unless ranks were asked for."""
    if written is None or written.name == "ordinal":
        return written
    pooling = {name: value for name, value in written.options.items() if name not in ("drop", "drop_first")}
    return Choice(name="onehot", options=pooling if written.name == "onehot" else {})


def _chosen_terms(
    rows: Rows, features: tuple[Feature, ...], selected: tuple[Feature, ...] | None
) -> tuple[list[int], dict[str, list[str]]]:
    kept = set(range(len(features)))
    if selected is not None:
        names = {feature.name for feature in selected}
        whole = {feature.sources for feature in selected if not _is_level(feature)}
        kept = {
            at for at, each in enumerate(features) if each.name in names or (_is_level(each) and each.sources in whole)
        }
    levels: dict[str, list[int]] = {feature.name: [] for feature in rows.features if feature.type == "categorical"}
    for at, feature in enumerate(features):
        if _is_level(feature) and feature.sources[0] in levels:
            levels[feature.sources[0]].append(at)
    references = {}
    for column, places in levels.items():
        if kept.intersection(places):
            left_out = [at for at in places if at not in kept] or places[:1]
            kept.difference_update(left_out)
            references[column] = [features[at].name.removeprefix(f"{column}=") for at in left_out]
    return sorted(kept), references


def _is_level(feature: Feature) -> bool:
    return len(feature.sources) == 1 and feature.name.startswith(f"{feature.sources[0]}=")


def _check_size(rows: int, terms: int) -> None:
    if terms + 1 >= rows:
        raise NoTable(
            f"There are {terms + 1:,} terms and only {rows:,} rows, which any coefficients could fit exactly."
        )
    if terms > MOST_TERMS or rows * terms > _MOST_CELLS:
        limits = f"{MOST_TERMS:,} terms and {_MOST_CELLS:,} cells"
        raise NoTable(f"{terms:,} terms on {rows:,} rows are past the limit of {limits}.")


def _independent(triangle: Array) -> Array:
    """Marks each column that those before it do not determine, so that of two copies the first stays."""
    own, basis = np.zeros(len(triangle), dtype=bool), np.zeros_like(triangle)
    for at, column in enumerate(triangle.T):
        rest = column - basis.T @ (basis @ column)
        rest -= basis.T @ (basis @ rest)
        if (length := np.linalg.norm(rest)) > _OWN_PART * np.linalg.norm(column):
            own[at], basis[at] = True, rest / length
    return own


def _inflation(triangle: Array) -> Array:
    """Every variance inflation factor from one inverse, instead of a regression for each. The intercept has none."""
    factors = (np.linalg.pinv(triangle) ** 2).sum(axis=1) * (triangle**2).sum(axis=0)
    return np.r_[np.nan, factors[1:]]
