"""Decides whether the columns are assembled as a sparse matrix."""

import sys
from collections.abc import Sequence

from mlrun.pipeline.auto import ONEHOT_LEVELS
from mlrun.pipeline.choices import Choices, Chosen
from mlrun.pipeline.data_profile import ColumnProfile
from mlrun.pipeline.declaration import PlanContext

# A one-hot block with more columns or cells than these is kept sparse where that is allowed.
SPARSE_ONEHOT_COLUMNS = 1000
SPARSE_ONEHOT_CELLS = 100_000_000
# The most columns that a selection may leave of a sparse table for a model that takes only dense ones.
DENSE_SELECTION = 2000


def is_sparse(choices: Choices, table: Sequence[Chosen], site: PlanContext) -> bool:
    """Whether there is text or a wide one-hot, and everything that would receive it takes a sparse matrix."""
    encoders = [(column, choices.of("encode", column)) for column in site.outline.of_type("categorical")]
    if any(encoder.name == "native" for _, encoder in encoders):
        return False
    flags = sum(_flag_count(column, encoder, site) for column, encoder in encoders)
    is_wide = flags > SPARSE_ONEHOT_COLUMNS or flags * site.outline.rows > SPARSE_ONEHOT_CELLS
    if not (is_wide or site.outline.of_type("text")) or not all(chosen.step.takes_sparse for chosen in table):
        return False
    return site.capabilities.sparse or any(map(_narrows, table))


def _flag_count(column: ColumnProfile, encoder: Chosen, site: PlanContext) -> int:
    if encoder.name == "onehot":
        return min(column.levels, encoder.options["max_categories"] or column.levels)
    model = site.capabilities
    is_onehot = encoder.name == "auto" and not (model.tree or model.category_levels or column.ordered)
    return column.levels if is_onehot and column.levels <= ONEHOT_LEVELS else 0


def _narrows(chosen: Chosen) -> bool:
    """Whether it leaves few enough columns of any table to make them dense."""
    if chosen.kind == "select" and chosen.step.width:
        return chosen.step.width(chosen.options, sys.maxsize) <= DENSE_SELECTION
    return chosen.kind == "reduce"
