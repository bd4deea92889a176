"""What is done with copies of a row: they are dropped, left alone, or kept on one side of every split."""

from dataclasses import dataclass

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.wording import counted
from mlrun.data.dataset.duplicates import Copies

REPEATED_ROWS = FindingKind(
    "repeated-rows",
    "info",
    "Some rows repeat others. The message says what was done with them.",
    "data.duplicates takes group (copies stay on one side of every split), drop or keep.",
)
COPIES_ACROSS_SPLITS = FindingKind(
    "copies-across-splits",
    "warning",
    "Copies of training rows are among the rows that score the model, so memorising them raises the score.",
    "Remove the copies, or set data.duplicates: drop.",
)


@dataclass(frozen=True, eq=False)
class Repeats:
    are_natural: bool
    findings: list[Finding]
    group: Array | None
    # The rows to keep, when copies are dropped.
    kept: Array | None = None


def handle_repeats(
    rows: Rows, copies: Copies | None, config: Config, given_test: Array | None, is_clustering: bool
) -> Repeats:
    """Applies `data.duplicates`."""
    if copies is None:
        return Repeats(False, [], rows.group)
    policy, whole, are_natural = config.data.duplicates, copies.with_target, copies.are_natural
    by_features = config.split.copies == "features" or policy == "group"
    hashes = copies.without_target if by_features else whole
    count = len(hashes) - len(np.unique(hashes))
    if not count:
        return Repeats(False, [], rows.group)

    said = f"{counted(count, 'row')} {'with the same features as' if by_features else 'equal to'} an earlier row"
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
        finding = REPEATED_ROWS(f"{said} were left alone: separate observations would repeat as often.")
        # Under split.group no row falls alone, so there is nothing to explain.
        return Repeats(True, [finding] if rows.group is None else [], rows.group)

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
