"""Predicts many rows from LightGBM's trees by looking up bit masks (QuickScorer), several times faster than it does.

A tree's leaves are bits, from left to right. A split that sends a row to the right clears the leaves on its left, and
the row's leaf is the lowest bit that remains. What one feature clears in every tree is worked out beforehand for each
range of its values, so a row costs one look-up for each feature and no branch. The sums equal LightGBM's exactly.
"""

import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array

_MAX_LEAVES = 64
_MAX_TABLE_BYTES = 2**27
# So many bytes of masks stay in the processor's cache.
_CACHED_BYTES = 2**19
_ROWS_PER_TASK = 8192
# Measured nanoseconds for one row. They only choose between the masks and the library.
_NS_PER_RANGE_LOOKUP = 35
_NS_PER_MASK_BYTE = 0.025
_NS_PER_TREE_LEVEL = 5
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
    # For each tree, from left to right.
    leaf_values: list[Array]
    # The trees of one round: 1, or one for each of three or more classes.
    outputs: int

    def margins(self, values: Array, threads: int) -> Array:
        """The sum of the trees for dense rows, shape (rows, outputs)."""
        tasks = threads * math.ceil(len(values) / (threads * _ROWS_PER_TASK))
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(self._margins, np.array_split(values, tasks))))

    def _margins(self, values: Array) -> Array:
        margins = np.zeros((self.outputs, len(values)))
        for tree, (leaf_values, reached) in enumerate(zip(self.leaf_values, self._leaves(values), strict=True)):
            margins[tree % self.outputs] += leaf_values.take(reached)
        return margins.T

    def _leaves(self, values: Array) -> Array:
        """Shape (trees, rows)."""
        first, *others = self.features
        first_ranges, *other_ranges = (np.searchsorted(each.bounds, values[:, each.feature]) for each in self.features)
        leaves = np.empty((len(self.leaf_values), len(values)), np.uint8)
        size = math.ceil(_CACHED_BYTES / first.masks[0].nbytes)
        for start in range(0, len(values), size):
            rows = slice(start, start + size)
            reachable = first.masks.take(first_ranges[rows], axis=0)
            for other, ranges in zip(others, other_ranges, strict=True):
                reachable &= other.masks.take(ranges[rows], axis=0)
            below_lowest_bit = ~reachable & (reachable - 1)
            leaves[:, rows] = np.bitwise_count(below_lowest_bit).T
        return leaves


@dataclass(frozen=True)
class _Split:
    tree: int
    decision: int
    # The highest number that goes left, or the categories that do.
    left_values: Array
    left_leaves: int

    def goes_left(self, bounds: Array) -> Array:
        """For each range, and then for a missing value."""
        if self.decision & _CATEGORICAL:
            return np.append(np.isin(bounds, self.left_values), False)
        if self.decision & _NAN_IS_MISSING:
            missing_goes_left = bool(self.decision & _MISSING_GO_LEFT)
        else:
            # Where training had no missing values, LightGBM reads one as 0.
            missing_goes_left = bool(self.left_values >= 0)
        return np.append(bounds <= self.left_values, missing_goes_left)


def read_leaf_masks(model_text: str) -> LeafMasks | None:
    """The masks for a model in LightGBM's text format; None where they cannot stand for it, or would be slower."""
    header, *trees = map(_fields, model_text.partition("\nend of trees")[0].split("\nTree="))
    leaf_counts = [int(tree["num_leaves"]) for tree in trees]
    if not 1 < max(leaf_counts) <= _MAX_LEAVES or not all(map(_is_plain, trees)):
        return None
    mask_type = np.min_scalar_type(2 ** max(leaf_counts) - 1)
    row_bytes = len(trees) * mask_type.itemsize
    used_features = {feature for tree in trees for feature in tree["split_feature"].split()}
    masking_cost = len(used_features) * (_NS_PER_RANGE_LOOKUP + row_bytes * _NS_PER_MASK_BYTE)
    walking_cost = np.log2(leaf_counts).sum() * _NS_PER_TREE_LEVEL
    if masking_cost > walking_cost:
        return None
    splits: dict[int, list[_Split]] = defaultdict(list)
    leaf_values = [_read_tree(position, tree, splits) for position, tree in enumerate(trees)]
    bounds = {feature: _bounds(of_feature) for feature, of_feature in splits.items()}
    if sum(map(len, bounds.values())) * row_bytes > _MAX_TABLE_BYTES:
        return None
    features = []
    for feature, of_feature in splits.items():
        cleared = np.zeros((len(trees), len(bounds[feature]) + 1), mask_type)
        for split in of_feature:
            cleared[split.tree] |= ~split.goes_left(bounds[feature]) * mask_type.type(split.left_leaves)
        features.append(_FeatureMasks(feature, bounds[feature], np.ascontiguousarray(~cleared.T)))
    return LeafMasks(features, leaf_values, int(header["num_tree_per_iteration"]))


def _fields(section: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in section.split("\n") if "=" in line)


def _is_plain(tree: dict[str, str]) -> bool:
    return tree["is_linear"] == "0" and not any(int(each) & _ZERO_IS_MISSING for each in tree["decision_type"].split())


def _read_tree(position: int, tree: dict[str, str], splits: dict[int, list[_Split]]) -> Array:
    """Add the tree's splits to those of their features, and return its leaves' values from left to right."""

    def integers(name: str) -> list[int]:
        return list(map(int, tree.get(name, "").split()))

    feature = integers("split_feature")
    decision = integers("decision_type")
    left = integers("left_child")
    right = integers("right_child")
    word_starts = integers("cat_boundaries")
    words = integers("cat_threshold")
    thresholds = np.array(tree["threshold"].split(), float)
    thresholds[thresholds == _JUST_BELOW_ZERO] = np.nextafter(_JUST_BELOW_ZERO, -1)
    leaves: list[int] = []

    def left_values(node: int) -> Array:
        if not decision[node] & _CATEGORICAL:
            return thresholds[node]
        # The threshold then points to a set of bits, in 32-bit words.
        at = int(thresholds[node])
        bits = np.array(words[word_starts[at] : word_starts[at + 1]], "<u4").view(np.uint8)
        return np.flatnonzero(np.unpackbits(bits, bitorder="little"))

    def visit(node: int) -> None:
        if node < 0:
            leaves.append(~node)
            return
        first_leaf = len(leaves)
        visit(left[node])
        left_leaves = 2 ** len(leaves) - 2**first_leaf
        splits[feature[node]].append(_Split(position, decision[node], left_values(node), left_leaves))
        visit(right[node])

    # A negative node is the complement of a leaf's index, and a tree without splits is just leaf 0.
    visit(0 if feature else ~0)
    return np.array(tree["leaf_value"].split(), float)[leaves]


def _bounds(splits: list[_Split]) -> Array:
    named = np.hstack([split.left_values for split in splits])
    if splits[0].decision & _CATEGORICAL:
        # Each category has a range to itself, between the negative codes and those that no split names.
        named = np.arange(-1, named.max() + 1)
    return np.unique(np.append(named, np.inf))
