"""Powers and products of columns, added after the columns themselves."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations, combinations_with_replacement, product
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError, suggest
from mlrun.core.rows import Array, Feature, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, Learned, PlanContext, Step, StepContext, step
from mlrun.pipeline.fixed_steps import flag_name
from mlrun.pipeline.options import FLAG, Option, Options, Values, whole
from mlrun.pipeline.size import check_size
from mlrun.pipeline.stages import dense, side_by_side

STEPS["polynomial"].add(Step("none", "Add no products."))

Term = tuple[int, ...]


@stored("step.products")
@dataclass(frozen=True, eq=False)
class Products:
    # The columns that occur in any product.
    columns: Array
    # For each degree, an array of (products, degree) indices into `columns`.
    factors: tuple[Array, ...]

    def apply(self, rows: Rows) -> Matrix:
        used = dense(rows.values[:, self.columns])
        blocks = [rows.values]
        for factors in self.factors:
            block = used.take(factors[:, 0], axis=1)
            for further in factors.T[1:]:
                block *= used.take(further, axis=1)
            blocks.append(block)
        return side_by_side(blocks)


def _is_pairs(value: Any) -> bool:
    def is_pair(pair: Any) -> bool:
        return isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(name, str) for name in pair)

    return isinstance(value, list | tuple) and bool(value) and all(map(is_pair, value))


def _count_pairs(pairs: Sequence[Sequence[str]], site: PlanContext) -> int:
    columns = {column.name: column for column in site.outline.of_type("numeric", "categorical")}

    def most_columns(name: str) -> int:
        if name not in columns:
            hint = suggest(name, columns)
            raise ConfigError(f"'{name}' is no numeric or categorical feature.", key="pairs", hint=hint)
        return min(columns[name].levels or 1, site.width)

    return sum(most_columns(first) * most_columns(second) for first, second in pairs)


def _plan_polynomial(options: Options, site: PlanContext) -> Options:
    count, degree = len(site.columns), options["degree"]
    if options["pairs"]:
        added = _count_pairs(options["pairs"], site)
    elif not count:
        raise ConfigError("There is no numeric column to multiply.", hint="Name categorical columns under pairs.")
    elif options["interactions_only"]:
        added = sum(math.comb(count, size) for size in range(2, degree + 1))
    else:
        added = math.comb(count + degree, degree) - 1 - count
    check_size(
        "These pairs" if options["pairs"] else f"Degree {degree} on {count:,} numeric columns",
        site.outline.rows,
        added + (0 if site.sparse else site.width),
        "Lower the degree, name a few products with pairs: [[a, b]], or use a tree model, which finds them itself.",
    )
    return {**options, "numbers": [column.position for column in site.columns], "added": added}


def _paired_terms(features: Sequence[Feature], pairs: Sequence[Sequence[str]]) -> list[Term]:
    def made_from(name: str) -> list[int]:
        return [at for at, made in enumerate(features) if made.sources == (name,) and made.name != flag_name(name)]

    terms = (tuple(sorted(term)) for pair in pairs for term in product(*map(made_from, pair)))
    return list(dict.fromkeys(terms))


def _term_feature(features: Sequence[Feature], term: Term) -> Feature:
    powers = (features[at].name + (f"^{power}" if power > 1 else "") for at, power in Counter(term).items())
    sources = dict.fromkeys(source for at in term for source in features[at].sources)
    return Feature("*".join(powers), derived_from=tuple(sources))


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
) -> Learned:
    if pairs:
        by_degree = [_paired_terms(rows.features, pairs)]
    else:
        combine = combinations if interactions_only else combinations_with_replacement
        by_degree = [list(combine(numbers, size)) for size in range(2, degree + 1)]
    every_term = list(chain.from_iterable(by_degree))
    columns = np.array(sorted(set(chain.from_iterable(every_term))), dtype=np.intp)
    products = Products(columns, tuple(np.searchsorted(columns, terms) for terms in by_degree if terms))
    made = (_term_feature(rows.features, term) for term in every_term)
    return Learned(products, (*rows.features, *made))
