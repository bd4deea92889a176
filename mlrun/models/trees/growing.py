"""Grows the trees of a scikit-learn forest one by one, so that the deadline is watched and each can be freed early."""

import copy
import math
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.models.declaration import FitContext
from mlrun.models.scikit import weight_argument

# The forest's own `fit` is called for chunks of trees that take about this long.
_CHUNK_SECONDS = 0.5
_SEED_LIMIT = np.iinfo(np.int32).max


def grow_trees(forest: Any, rows: Rows, context: FitContext) -> Iterator[Any]:
    """Yield the `tree_` of each member of an unfitted forest, in order."""
    values = single_precision(rows, context)
    weighs_rows = rows.weight is not None or getattr(forest, "class_weight", None) is not None
    draws_plainly = not weighs_rows and forest.max_samples is None and isinstance(forest.random_state, int)
    if draws_plainly and isinstance(values, np.ndarray):
        return _grow_directly(forest, values, rows.y, context)
    return _grow_in_chunks(forest, values, rows, context)


def bootstrap_samples(forest: Any, row_count: int) -> Iterable[Array]:
    """The rows that each tree drew, after `grow_trees`."""
    if hasattr(forest, "estimators_"):
        return forest.estimators_samples_
    return (_draw_rows(np.random.RandomState(seed), row_count) for seed in _tree_seeds(forest))


def single_precision(rows: Rows, context: FitContext) -> Matrix:
    """The features as the trees read them, column by column."""
    if "tree_columns" not in context.cache:
        dense = isinstance(rows.values, np.ndarray)
        columns = np.asfortranarray(rows.values, np.float32) if dense else rows.values.tocsc().astype(np.float32)
        context.cache["tree_columns"] = columns
    return context.cache["tree_columns"]


def _grow_in_chunks(forest: Any, values: Matrix, rows: Rows, context: FitContext) -> Iterator[Any]:
    forest.set_params(warm_start=True, n_jobs=context.threads)
    wanted = forest.n_estimators
    grown = 0
    chunk = context.threads
    while grown < wanted:
        context.check_deadline()
        started = time.perf_counter()
        forest.set_params(n_estimators=min(grown + chunk, wanted)).fit(values, rows.y, **weight_argument(rows))
        for member in forest.estimators_[grown:]:
            yield member.tree_
            del member.tree_
        grown = forest.n_estimators
        affordable = chunk * _CHUNK_SECONDS / (time.perf_counter() - started)
        chunk = context.threads * math.ceil(affordable / context.threads)


def _grow_directly(forest: Any, values: Array, target: Array, context: FitContext) -> Iterator[Any]:
    """The same trees without the forest's `fit`, which spends as long on setting up a small tree as on growing it."""
    from sklearn import clone, config_context

    template = clone(forest.estimator).set_params(**{name: getattr(forest, name) for name in forest.estimator_params})
    has_missing = bool(np.isnan(values).any())

    def grow(position: int, seed: int) -> Any:
        context.check_deadline()
        member = copy.copy(template)
        member.random_state = random = np.random.RandomState(seed)
        counts = None
        if forest.bootstrap:
            counts = np.bincount(_draw_rows(random, len(target)), minlength=len(target))
            random.seed(seed)
        # One check of the input serves all trees, except that a tree learns of missing values only from its own.
        with config_context(skip_parameter_validation=True):
            return member.fit(values, target, counts, check_input=has_missing or position == 0).tree_

    positions = range(forest.n_estimators)
    if context.threads == 1:
        yield from map(grow, positions, _tree_seeds(forest))
        return
    with ThreadPoolExecutor(context.threads) as pool:
        yield from pool.map(grow, positions, _tree_seeds(forest))


def _tree_seeds(forest: Any) -> list[int]:
    return np.random.RandomState(forest.random_state).randint(_SEED_LIMIT, size=forest.n_estimators).tolist()


def _draw_rows(random: np.random.RandomState, row_count: int) -> Array:
    return random.randint(0, row_count, row_count)
