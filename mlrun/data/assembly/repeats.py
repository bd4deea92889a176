"""Copies of a row: found, told from natural repeats, and kept on one side of every split."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.wording import counted
from mlrun.data.arrays import spread
from mlrun.data.hashing import hash_features, with_target

REPEATED_ROWS = FindingKind(
    "repeated-rows",
    "info",
    "Some rows have the same features as others. The message says what was done with them.",
    "data.duplicates takes group (copies stay on one side of every split), drop or keep.",
)
COPIES_ACROSS_SPLITS = FindingKind(
    "copies-across-splits",
    "warning",
    "Copies of training rows are among the rows that score the model, so memorising them raises the score.",
    "Remove the copies, or set data.duplicates: drop.",
)

_SAMPLE = 50_000
# Fewer different rows than this cannot be dealt into folds and a test set.
_FEWEST_GROUPS = 12


@dataclass(frozen=True, eq=False)
class Repeats:
    are_natural: bool
    findings: list[Finding]
    group: Array | None
    # The rows to keep, when copies are dropped.
    kept: Array | None = None


def handle_repeats(rows: Rows, config: Config, given_test: Array | None, is_clustering: bool) -> Repeats:
    hashes = hash_features(rows)
    ordered = np.sort(hashes)
    count = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    if not count:
        return Repeats(False, [], rows.group)

    policy, whole = config.data.duplicates, with_target(hashes, rows.target)
    are_natural = _are_natural(rows, hashes, whole)
    said = f"{counted(count, 'row')} with the same features as an earlier row"
    findings = [] if are_natural or given_test is None else _copies_in_test(whole, given_test)
    if policy == "drop":
        # A given test row stays even if training has its copy: that set is the user's to define.
        sided = whole if given_test is None else whole + given_test.astype(np.uint64)
        kept = np.sort(np.unique(sided, return_index=True)[1])
        dropped = REPEATED_ROWS(
            f"Dropped {counted(len(rows) - len(kept), 'row')} equal to an earlier one, target included."
        )
        return Repeats(are_natural, [*findings, dropped], rows.group, kept)
    if is_clustering or rows.time is not None:
        return Repeats(are_natural, findings, rows.group)

    if policy == "keep" or (policy == "auto" and (config.cv.strategy == "loo" or config.cv.fold_column)):
        kind = COPIES_ACROSS_SPLITS if not are_natural and count > 0.05 * len(rows) else REPEATED_ROWS
        return Repeats(are_natural, [*findings, kind(f"{said} may fall on either side of a split.")], rows.group)
    if policy == "auto" and are_natural:
        finding = REPEATED_ROWS(f"{said} were left alone: so few possible values make repeats natural.")
        return Repeats(True, [finding], rows.group)

    group = _grouped(hashes, rows.group, is_auto=policy == "auto")
    if group is None:
        finding = COPIES_ACROSS_SPLITS(
            f"{said} were left alone: they link most of the groups, which could not be split."
        )
        return Repeats(are_natural, [*findings, finding], rows.group)
    if rows.group is None and group.max() + 1 == len(rows):
        return Repeats(True, [*findings, REPEATED_ROWS(f"{said} were left alone: they are one common case.")], None)
    finding = REPEATED_ROWS(f"{said} stay on the same side of every split as that row.")
    return Repeats(are_natural, [*findings, finding], group)


def _grouped(hashes: Array, given: Array | None, *, is_auto: bool) -> Array | None:
    """Groups of copies, joined with the given groups. None if that would put most rows in one."""
    group = np.unique(hashes, return_inverse=True)[1]
    if is_auto:
        group = _without_default_pattern(group)
    if given is not None:
        group = _joined(given, group)
        if is_auto and np.bincount(group).max() > max(len(group) / 2, np.bincount(given).max()):
            return None
    return _in_order_of_appearance(group)


def _are_natural(rows: Rows, hashes: Array, whole: Array) -> bool:
    """Whether rows repeat about as often when each column is shuffled on its own, which would part true copies."""
    picked = spread(len(rows), min(_SAMPLE, max(2_000_000 // max(len(rows.features), 1), 1000)))
    sample, size = rows.take(picked), len(picked)
    distinct = len(np.unique(hashes[picked]))
    if distinct < _FEWEST_GROUPS:
        return True
    copies = np.unique(whole, return_counts=True)[1]
    is_all_copied = np.mean(copies > 1) > 0.95 and len(copies) >= len(rows) / 4
    if is_all_copied or rows.text:
        return False
    generator = np.random.default_rng(0)
    shuffled = replace(sample, values=generator.permuted(sample.values, axis=0))
    by_chance = len(np.unique(hash_features(shuffled)))
    is_explained = size - by_chance >= (size - distinct) / 2 and distinct >= 0.8 * by_chance and by_chance < size
    # Columns that depend on each other, such as one-hot ones, allow far fewer rows than they seem to.
    return is_explained or (by_chance <= size / 2 and distinct <= size / 10)


def _without_default_pattern(copies: Array) -> Array:
    """One pattern that dwarfs the rest, such as all zeros, is a common case and no copy. It would swamp a fold."""
    sizes = np.bincount(copies)
    second, largest = np.sort(np.append(sizes, 0))[-2:]
    if largest < max(0.1 * len(copies), 5 * second, 20):
        return copies
    return np.where(copies == sizes.argmax(), len(sizes) + np.arange(len(copies)), copies)


def _joined(first: Array, second: Array) -> Array:
    """Groups such that rows which share either code are in one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), shape=(size, size))
    return connected_components(links, directed=False)[1][first]


def _in_order_of_appearance(codes: Array) -> Array:
    """Renumbered so that splits do not depend on what the columns or groups are called."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def _copies_in_test(whole: Array, given_test: Array) -> list[Finding]:
    count = int(np.isin(whole[given_test], whole[~given_test]).sum())
    kind = COPIES_ACROSS_SPLITS if count > 0.05 * given_test.sum() else REPEATED_ROWS
    return [kind(f"The given test set has {counted(count, 'row')} that training has too.")] if count else []
