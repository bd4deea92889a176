"""Which levels of a categorical column the training rows hold, and the code that each gets."""

import re
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Feature

MISSING_LEVEL = "(missing)"
POOLED_LEVEL = "(other)"
UNSEEN = -1
_NUMERAL = re.compile(r"[-+]?\d+(\.\d+)?")


def level_slots(values: Array, level_count: int) -> Array:
    """Integer slots: the dictionary's levels, then one for those outside it, then one for missing."""
    return np.where(np.isnan(values), level_count + 1, values).astype(np.intp)


def look_up(table: Array, values: Array) -> Array:
    """Each row's entry in a table that has one for every slot."""
    return table[level_slots(values, len(table) - 2)]


@dataclass(frozen=True, eq=False)
class Coding:
    names: tuple[str, ...]
    # By slot: an index into `names`, or UNSEEN.
    codes: Array


def learn_coding(feature: Feature, values: Array, max_categories: int | None = None, min_frequency: int = 1) -> Coding:
    """Code the levels that occur in sorted order, then missing, then the infrequent ones as one."""
    outside = len(feature.levels)
    counts = np.bincount(level_slots(values, outside), minlength=outside + 2)
    seen = _in_order(feature, np.flatnonzero(counts[:outside]).tolist())
    present = np.array([*seen, outside + 1] if counts[-1] else seen, dtype=np.intp)
    kept = present[counts[present] >= min_frequency]
    if max_categories is not None and len(kept) + (len(kept) < len(present)) > max_categories:
        commonest = np.argsort(-counts[kept], kind="stable")[: max_categories - 1]
        kept = kept[np.sort(commonest)]
    codes = np.full(outside + 2, UNSEEN, dtype=np.intp)
    codes[present] = len(kept)
    codes[kept] = np.arange(len(kept))
    names = tuple(feature.levels[slot] if slot < outside else MISSING_LEVEL for slot in kept.tolist())
    return Coding((*names, POOLED_LEVEL) if len(kept) < len(present) else names, codes)


def _in_order(feature: Feature, slots: list[int]) -> list[int]:
    if feature.ordered:
        return slots
    if all(_NUMERAL.fullmatch(feature.levels[slot]) for slot in slots):
        return sorted(slots, key=lambda slot: (float(feature.levels[slot]), feature.levels[slot]))
    return sorted(slots, key=feature.levels.__getitem__)
