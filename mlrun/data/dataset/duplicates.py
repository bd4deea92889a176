"""Finds the rows that repeat others, and tells copies from repeats that are natural."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.data.arrays import spread
from mlrun.data.dataset.hashing import hash_features, with_target
from mlrun.data.dataset.identifiers import is_identifier
from mlrun.data.dataset.roles import Roles
from mlrun.data.dataset.rows import Usable
from mlrun.data.dataset.structure import group_codes
from mlrun.data.types.distinct import Distinct

_SAMPLE = 50_000
# Fewer different rows than this cannot be dealt into folds and a test set.
_FEWEST_GROUPS = 12
_COLUMNS_AT_ONCE = 8
# Where two rows share a target less often than this, equal rows are no coincidence.
_RARE_AGREEMENT = 0.01


@dataclass(frozen=True, eq=False)
class Copies:
    """A hash for each row. Rows that share one are equal."""

    without_target: Array
    with_target: Array
    # Whether separate observations would repeat about as often.
    are_natural: bool


def find_copies(usable: Sequence[Usable], rows: Rows, roles: Roles, by: Literal["rows", "features"]) -> Copies | None:
    """None if no two rows are alike. By `rows` the file's columns are compared, whichever of them are features."""
    sample: Callable[[Array], Rows]
    if by == "features":
        hashes, sample, width = hash_features(rows), rows.take, len(rows.features)
    else:
        names = _compared_columns(usable, roles)
        hashes, sample, width = _hash_columns(usable, names), partial(_as_rows, usable, names), len(names)
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    whole = with_target(hashes, rows.target)
    if by == "rows" and rows.target is not None and not _is_all_copied(whole) and _are_replicates(hashes, rows.target):
        return Copies(hashes, whole, are_natural=True)
    picked = spread(len(rows), min(_SAMPLE, max(2_000_000 // max(width, 1), 1000)))
    has_text = bool(rows.text) if by == "features" else any(usable[0].part.columns[n].type == "text" for n in names)
    return Copies(hashes, whole, _are_natural(sample(picked), hashes[picked], whole, has_text))


def _compared_columns(usable: Sequence[Usable], roles: Roles) -> list[str]:
    """Every column that describes a row. A copy may have its own identifier, group, test mark or fold."""
    columns = usable[0].part.columns
    apart = (roles.target, roles.group, roles.test, roles.fold)
    shared = [name for name in columns if name not in apart and all(name in one.part.columns for one in usable)]
    return [name for name in shared if not is_identifier(columns[name])] or shared


def _hash_columns(usable: Sequence[Usable], names: list[str]) -> Array:
    """A row is dropped from the work as soon as it differs from all others, which most do after a few columns."""
    hashes = np.zeros(sum(len(one.positions) for one in usable), np.uint64)
    alike = np.arange(len(hashes))
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        hashes[alike] += hash_features(_as_rows(usable, names[start : start + _COLUMNS_AT_ONCE], alike))
        _, pattern, counts = np.unique(hashes[alike], return_inverse=True, return_counts=True)
        alike = alike[counts[pattern] > 1]
        if not len(alike):
            break
    return hashes


def _as_rows(usable: Sequence[Usable], names: list[str], picked: Array) -> Rows:
    """The picked rows as numbers that are equal where the cells are."""
    values = np.empty((len(picked), len(names)))
    for position, name in enumerate(names):
        values[:, position] = _comparable(usable, name)[picked]
    return Rows(values, tuple(Feature(name) for name in names))


def _comparable(usable: Sequence[Usable], name: str) -> Array:
    columns = [(one.part.columns[name], one.positions) for one in usable]
    if not any(isinstance(column.contents, Distinct) for column, _ in columns):
        return np.concatenate([column.values[positions] for column, positions in columns])
    if len(columns) == 1:
        return columns[0][0].cells.codes[columns[0][1]]
    return group_codes(columns)


def _are_replicates(hashes: Array, target: Array) -> bool:
    """Whether rows that are otherwise equal often differ in their target, so that those that agree do so by chance."""
    shares = np.unique(target, return_counts=True)[1] / len(target)
    by_chance = (shares**2).sum() - 1 / len(target)
    order = np.random.default_rng(0).permutation(len(hashes))
    order = order[np.argsort(hashes[order], kind="stable")]
    is_pair = hashes[order[1:]] == hashes[order[:-1]]
    differing = np.mean(target[order[1:]][is_pair] != target[order[:-1]][is_pair])
    return bool(by_chance > _RARE_AGREEMENT and differing > 0.25 * (1 - by_chance))


def _is_all_copied(whole: Array) -> bool:
    """Whether nearly every row occurs a few times, as when a file is appended to itself."""
    copies = np.unique(whole, return_counts=True)[1]
    return bool(np.mean(copies > 1) > 0.95 and len(copies) >= len(whole) / 4)


def _are_natural(sample: Rows, hashes: Array, whole: Array, has_text: bool) -> bool:
    """Whether rows repeat about as often when each column is shuffled on its own, which would part true copies."""
    size, distinct = len(sample), len(np.unique(hashes))
    if distinct < _FEWEST_GROUPS:
        return True
    if _is_all_copied(whole) or has_text:
        return False
    generator = np.random.default_rng(0)
    shuffled = replace(sample, values=generator.permuted(sample.values, axis=0))
    by_chance = len(np.unique(hash_features(shuffled)))
    is_explained = size - by_chance >= (size - distinct) / 2 and distinct >= 0.8 * by_chance and by_chance < size
    # Columns that depend on each other, such as one-hot ones, allow far fewer rows than they seem to.
    return is_explained or (by_chance <= size / 2 and distinct <= size / 10)
