"""Powers and products of columns, added after the columns themselves."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations, combinations_with_replacement, product
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError, suggest
from mlrun.core.options import FLAG, Option, Options, Values, whole
from mlrun.core.rows import Array, Feature, Matrix, Rows, dense
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, PlanContext, Step, StepContext, StepResult, step
from mlrun.pipeline.size import check_size
from mlrun.pipeline.stages import hstack
from mlrun.pipeline.steps.impute import indicator_name

STEPS["polynomial"].add(Step("none", "Add no products."))

# The positions of the columns that are multiplied. A position is repeated for a power.
Term = tuple[int, ...]


@stored("step.products")
@dataclass(frozen=True, eq=False)
class Products:
    """Appends products of columns to the table."""

    # The columns that occur in any product.
    columns: Array
    # For each degree, an array of (products, degree) indices into `columns`.
    factors: tuple[Array, ...]

    def apply(self, rows: Rows) -> Matrix:
        used = dense(rows.values[:, self.columns])
        blocks = [rows.values]
        for factors in self.factors:
            block = used.take(factors[:, 0], axis=1)
            for next_factor in factors.T[1:]:
                block *= used.take(next_factor, axis=1)
            blocks.append(block)
        return hstack(blocks)


def _is_pairs(value: Any) -> bool:
    def is_pair(pair: Any) -> bool:
        return isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(name, str) for name in pair)

    return isinstance(value, list | tuple) and bool(value) and all(map(is_pair, value))


def _count_pairs(pairs: Sequence[Sequence[str]], context: PlanContext) -> int:
    """The most products that these pairs can make. A categorical column makes one for each level."""
    columns = {column.name: column for column in context.profile.of_type("numeric", "categorical")}

    def encoded_width(name: str) -> int:
        if name not in columns:
            hint = suggest(name, columns)
            raise ConfigError(f"'{name}' is no numeric or categorical feature.", key="pairs", hint=hint)
        return min(max(columns[name].n_levels, 1), context.width)

    return sum(encoded_width(first) * encoded_width(second) for first, second in pairs)


def _plan_polynomial(options: Options, context: PlanContext) -> Options:
    n_numeric = len(context.columns)
    degree = options["degree"]
    if options["pairs"]:
        added = _count_pairs(options["pairs"], context)
    elif not n_numeric:
        raise ConfigError("There is no numeric column to multiply.", hint="Name categorical columns under pairs.")
    elif options["interactions_only"]:
        added = sum(math.comb(n_numeric, size) for size in range(2, degree + 1))
    else:
        # All monomials up to the degree, less the constant and the columns themselves.
        added = math.comb(n_numeric + degree, degree) - 1 - n_numeric
    check_size(
        "These pairs" if options["pairs"] else f"Degree {degree} on {n_numeric:,} numeric columns",
        context.profile.rows,
        added if context.sparse else added + context.width,
        "Lower the degree, name a few products with pairs: [[a, b]], or use a tree model, which finds them itself.",
    )
    return {**options, "numbers": [column.position for column in context.columns], "added": added}


def _paired_terms(features: Sequence[Feature], pairs: Sequence[Sequence[str]]) -> list[Term]:
    def derived_from(name: str) -> list[int]:
        return [
            position
            for position, feature in enumerate(features)
            if feature.sources == (name,) and feature.name != indicator_name(name)
        ]

    terms: list[Term] = []
    for first, second in pairs:
        terms += [tuple(sorted(term)) for term in product(derived_from(first), derived_from(second))]
    return list(dict.fromkeys(terms))


def _term_feature(features: Sequence[Feature], term: Term) -> Feature:
    factors = []
    for position, power in Counter(term).items():
        name = features[position].name
        factors.append(f"{name}^{power}" if power > 1 else name)
    sources = dict.fromkeys(source for position in term for source in features[position].sources)
    return Feature("*".join(factors), derived_from=tuple(sources))


@step(
    "polynomial",
    "polynomial",
    "Powers and products of the numeric columns, after scaling. `polynomial: 2` is short for degree 2.",
    options={
        "degree": Option(2, "The most factors in a product.", whole(1, 20)),
        "interactions_only": Option(False, "Leave out the powers.", FLAG, ("interaction_only",)),
        "pairs": Option(
            None, "Only these products; a categorical column gives one a level.", Values("[[a, b], ...]", _is_pairs)
        ),
    },
    plan=_plan_polynomial,
    width=lambda arguments, width: width + arguments["added"],
    needs_complete=True,
    needs_numeric=True,
)
def polynomial(
    rows: Rows,
    context: StepContext,
    degree: int,
    interactions_only: bool,
    pairs: Sequence[Sequence[str]] | None,
    numbers: list[int],
    added: int,
) -> StepResult:
    """List the products to add: those of `pairs`, or else all of the columns at the positions `numbers`.

    `added` is the plan's count of them, which only the declared `width` reads.
    """
    if pairs:
        by_degree = [_paired_terms(rows.features, pairs)]
    else:
        combine = combinations if interactions_only else combinations_with_replacement
        by_degree = [list(combine(numbers, size)) for size in range(2, degree + 1)]
    every_term = list(chain.from_iterable(by_degree))
    columns = np.array(sorted(set(chain.from_iterable(every_term))), dtype=np.intp)
    factors = tuple(np.searchsorted(columns, terms) for terms in by_degree if terms)
    new_features = (_term_feature(rows.features, term) for term in every_term)
    return StepResult(Products(columns, factors), (*rows.features, *new_features))
