"""Predicts many rows from LightGBM's trees by looking up bit masks (QuickScorer), several times faster than it does.

A tree's leaves are bits, from left to right. A split that sends a row to the right clears the leaves on its left, and
the row's leaf is the lowest bit that remains. What one feature clears in every tree is worked out beforehand for each
range of its values, so a row costs one look-up for each feature and no branch. The sums equal LightGBM's exactly.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from mlrun.core.rows import Array
from mlrun.core.threads import map_row_blocks

_MAX_LEAVES = 64
_MAX_TABLE_BYTES = 2**27
_ROWS_PER_TASK = 8192
# So many bytes of masks stay in the processor's cache.
_CACHED_BYTES = 2**19
# The masks of so many trees stay in it too.
_TREES_AT_ONCE = 128
# Measured nanoseconds for one row. Only their proportions matter.
_NS_PER_TREE = 1.6
_NS_PER_RANGE_LOOKUP = 25
_NS_PER_MASK_BYTE = 0.03
_NS_PER_TREE_LEVEL = 8
# The bits of a split's `decision_type` in LightGBM's model text.
_CATEGORICAL = 1
_MISSING_GO_LEFT = 2
_ZERO_IS_MISSING = 4
_NAN_IS_MISSING = 8
# LightGBM splits negative numbers from 0 here, and yet reads this very number as 0.
_JUST_BELOW_ZERO = float(np.float32(-1e-35))


@dataclass(frozen=True)
class _FeatureMasks:
    feature: int
    # The ascending upper ends of the feature's ranges. The last is infinity, and missing values come after it.
    bounds: Array
    # Shape (ranges + 1, trees): the leaves that stay within reach.
    masks: Array


@dataclass(frozen=True)
class LeafMasks:
    """LightGBM's trees as one table of bit masks for each feature that they split on."""

    features: list[_FeatureMasks]
    # Shape (trees, leaves), from left to right.
    leaf_values: Array
    # The trees of one round: 1, or one for each of three or more classes.
    outputs: int

    def margins(self, values: Array, threads: int) -> Array:
        """The sum of the trees for dense rows, shape (rows, outputs)."""
        return map_row_blocks(self._margins, values, _ROWS_PER_TASK, threads)

    def _margins(self, values: Array) -> Array:
        ranges = [np.searchsorted(each.bounds, values[:, each.feature]) for each in self.features]
        margins = np.zeros((self.outputs, len(values)))
        for start in range(0, len(self.leaf_values), _TREES_AT_ONCE):
            tables = [np.ascontiguousarray(each.masks[:, start : start + _TREES_AT_ONCE]) for each in self.features]
            for tree, reached in enumerate(_reached_leaves(tables, ranges), start):
                margins[tree % self.outputs] += self.leaf_values[tree].take(reached)
        return margins.T


def _reached_leaves(tables: list[Array], ranges: list[Array]) -> Array:
    """Shape (trees, rows), given each feature's masks and the range that each row has in it."""
    n_rows = len(ranges[0])
    leaves = np.empty((tables[0].shape[1], n_rows), np.uint8)
    size = math.ceil(_CACHED_BYTES / tables[0][0].nbytes)
    for start in range(0, n_rows, size):
        rows = slice(start, start + size)
        reachable = tables[0].take(ranges[0][rows], axis=0)
        for table, of_feature in zip(tables[1:], ranges[1:], strict=True):
            reachable &= table.take(of_feature[rows], axis=0)
        below_lowest_bit = ~reachable & (reachable - 1)
        leaves[:, rows] = np.bitwise_count(below_lowest_bit).T
    return leaves


def masking_nanoseconds(n_trees: int, n_leaves: int, n_features: int) -> float:
    """About how long the masks take for one row, given the largest tree's leaves and the features that are split on."""
    if n_leaves > _MAX_LEAVES:
        return math.inf
    row_bytes = n_trees * _mask_type(n_leaves).itemsize
    return n_trees * _NS_PER_TREE + n_features * (_NS_PER_RANGE_LOOKUP + row_bytes * _NS_PER_MASK_BYTE)


def walking_nanoseconds(n_trees: int, n_leaves: float) -> float:
    """About how long the library takes for one row."""
    return n_trees * math.log2(n_leaves) * _NS_PER_TREE_LEVEL


def _mask_type(n_leaves: int) -> np.dtype:
    return np.min_scalar_type(2**n_leaves - 1)


def read_leaf_masks(model_text: str) -> LeafMasks | None:
    """The masks for a model in LightGBM's text format; None where they cannot stand for it, or would be slower."""
    text = _ModelText(model_text)
    leaf_counts = text.numbers("num_leaves")
    n_trees = len(leaf_counts)
    n_leaves = int(leaf_counts.max())
    if n_leaves == 1 or text.numbers("is_linear").any():
        return None
    feature = text.numbers("split_feature")
    used = np.unique(feature)
    if masking_nanoseconds(n_trees, n_leaves, len(used)) > walking_nanoseconds(n_trees, leaf_counts.mean()):
        return None
    decision = text.numbers("decision_type")
    if (decision & _ZERO_IS_MISSING).any():
        return None

    threshold = text.numbers("threshold", float)
    threshold[threshold == _JUST_BELOW_ZERO] = np.nextafter(_JUST_BELOW_ZERO, -1)
    is_categorical = (decision & _CATEGORICAL).astype(bool)
    category_sets = _category_sets(text)
    threshold[is_categorical] = [8 * len(each) - 1 for each in category_sets]
    left_leaves, leaf_values = _order_leaves(text, leaf_counts)
    all_splits = _Splits(np.repeat(np.arange(n_trees), leaf_counts - 1), decision, threshold, left_leaves)
    splits = [all_splits.take(feature == position) for position in used]
    bounds = [_bounds(each) for each in splits]
    if sum(map(len, bounds)) * n_trees * left_leaves.itemsize > _MAX_TABLE_BYTES:
        return None

    features = []
    for position, own_splits, own_bounds in zip(used, splits, bounds, strict=True):
        cleared = np.zeros((len(own_bounds) + 1, n_trees), left_leaves.dtype)
        if own_sets := list(compress(category_sets, feature[is_categorical] == position)):
            _clear_by_category(cleared, own_splits, own_sets)
        else:
            _clear_by_threshold(cleared, own_splits, own_bounds)
        features.append(_FeatureMasks(position, own_bounds, ~cleared))
    return LeafMasks(features, leaf_values, int(text.numbers("num_tree_per_iteration")[0]))


class _ModelText:
    """The fields of LightGBM's model text. Each is read for all trees at once, since a model has thousands."""

    def __init__(self, model_text: str) -> None:
        self.fields: dict[str, list[str]] = defaultdict(list)
        for line in model_text.partition("\nend of trees")[0].split("\n"):
            name, _, value = line.partition("=")
            self.fields[name].append(value)

    def numbers(self, name: str, dtype: type = np.int64) -> Array:
        """The field's numbers, tree after tree."""
        return np.fromstring(" ".join(filter(None, self.fields[name])), dtype, sep=" ")


class _Splits(NamedTuple):
    """An entry for each split, tree after tree."""

    tree: Array
    decision: Array
    # The highest number that goes left, or the highest category that could.
    threshold: Array
    # The bits of the leaves that are cleared for a row that goes right.
    left_leaves: Array

    def take(self, positions: Array) -> "_Splits":
        return _Splits(*(each[positions] for each in self))


def _order_leaves(text: _ModelText, leaf_counts: Array) -> tuple[Array, Array]:
    """Return the bits of the leaves to the left of each split, and each tree's leaf values from left to right."""
    n_leaves = int(leaf_counts.max())
    is_leaf = np.arange(n_leaves) < leaf_counts[:, None]
    is_split = is_leaf[:, 1:]
    left, right = np.zeros((2, *is_split.shape), np.intp)
    left[is_split] = text.numbers("left_child")
    right[is_split] = text.numbers("right_child")
    # For each tree and node, the number of leaves under it and the place of the first. A leaf's node is the complement
    # of its index, so the leaves fill each row from its end. A split comes before those under it.
    size = np.ones((len(leaf_counts), 2 * n_leaves), np.intp)
    first = np.zeros_like(size)
    splits = [(node, np.flatnonzero(is_split[:, node])) for node in range(n_leaves - 1)]
    for node, trees in reversed(splits):
        size[trees, node] = size[trees, left[trees, node]] + size[trees, right[trees, node]]
    for node, trees in splits:
        first[trees, left[trees, node]] = first[trees, node]
        first[trees, right[trees, node]] = first[trees, node] + size[trees, left[trees, node]]

    # The bits of the leaves before each place.
    before = np.array([2**place - 1 for place in range(n_leaves)], _mask_type(n_leaves))
    trees, nodes = np.nonzero(is_split)
    left_leaves = before[first[trees, right[is_split]]] - before[first[trees, nodes]]
    leaf_values = np.zeros(is_leaf.shape)
    trees, leaves = np.nonzero(is_leaf)
    leaf_values[trees, first[trees, ~leaves]] = text.numbers("leaf_value", float)
    return left_leaves, leaf_values


def _bounds(splits: _Splits) -> Array:
    named = splits.threshold
    if splits.decision[0] & _CATEGORICAL:
        # Each category has a range to itself, between the negative codes and those that no split names.
        named = np.arange(-1, named.max() + 1)
    return np.append(np.unique(named), np.inf)


def _clear_by_threshold(cleared: Array, splits: _Splits, bounds: Array) -> None:
    """Fill in the leaves that a numeric feature clears in each range, and where it is missing."""
    first_range_on_right = np.searchsorted(bounds, splits.threshold) + 1
    np.bitwise_or.at(cleared, (first_range_on_right, splits.tree), splits.left_leaves)
    np.bitwise_or.accumulate(cleared[:-1], out=cleared[:-1])
    # Where training had no missing values, LightGBM reads one as 0.
    goes_left = np.where(splits.decision & _NAN_IS_MISSING, splits.decision & _MISSING_GO_LEFT, splits.threshold >= 0)
    np.bitwise_or.at(cleared[-1], splits.tree, splits.left_leaves * (goes_left == 0))


def _category_sets(text: _ModelText) -> list[Array]:
    """For each categorical split in order, the categories that go left, as the bits of some bytes."""
    words = text.numbers("cat_threshold").astype("<u4").view(np.uint8)
    # Each tree's boundaries start again from 0.
    lengths = np.diff(text.numbers("cat_boundaries"))
    ends = np.cumsum(4 * lengths[lengths > 0]).tolist()
    return [words[start:end] for start, end in pairwise([0, *ends])]


def _clear_by_category(cleared: Array, splits: _Splits, category_sets: list[Array]) -> None:
    """Fill in the leaves that a categorical feature clears for negative codes, each code, higher ones and none."""
    lengths = np.array([len(each) for each in category_sets])
    padded = np.zeros((len(lengths), lengths.max()), np.uint8)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(category_sets)
    # A tree's splits take turns, so that no turn writes to a tree twice.
    turns = np.arange(len(lengths)) - np.searchsorted(splits.tree, splits.tree)
    for turn in range(turns.max() + 1):
        now = turns == turn
        goes_left = np.pad(np.unpackbits(padded[now], axis=1, bitorder="little"), [(0, 0), (1, 2)])
        cleared[:, splits.tree[now]] |= (goes_left.T == 0) * splits.left_leaves[now]
