"""A fitted GradientBoosting estimator as plain arrays, which are saved and loaded in a fraction of its own time."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows, dense
from mlrun.core.stored import stored
from mlrun.models.declaration import Fitted
from mlrun.models.scores import LINKS
from mlrun.models.trees.arrays import TreeArrays, TreeCollector

# On many rows, trying every split on every row is quicker than descending, while a tree's leaves fit in a byte.
_MAX_SPLITS_TO_TRY = 255
_MIN_ROWS_TO_TRY = 2000


@stored("boosted_trees")
@dataclass(frozen=True)
class BoostedTrees(Fitted):
    """Regression trees that add up to the margins. Each round has one tree for each margin."""

    trees: TreeArrays
    # The margins before the first round.
    start: Array
    rate: float
    # A name in `LINKS`.
    link: str
    feature_importances: Array

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        margins = np.repeat(self.start[:, np.newaxis], len(rows), axis=1)
        # Of a text's many words, only those that the trees read are made dense.
        used, feature = np.unique(self.trees.feature, return_inverse=True)
        steps = self.rate * self.trees.outputs
        trees = replace(self.trees, feature=feature, feature_count=max(len(used), 1), outputs=steps)
        are_small = np.diff(trees.ends[:, 0], prepend=0).max() <= _MAX_SPLITS_TO_TRY

        def add_trees(block: slice) -> None:
            values = rows.values[block][:, used]
            tries_all = are_small and values.shape[0] >= _MIN_ROWS_TO_TRY
            outputs = _try_all_splits(trees, values) if tries_all else trees.each_output(values)
            for position, output in enumerate(outputs):
                margins[position % len(margins), block] += output.ravel()

        trees.for_each_block(add_trees, len(rows), threads)
        return LINKS[self.link](margins.T)

    def importances(self) -> Array:
        return self.feature_importances


def _try_all_splits(trees: TreeArrays, values: Matrix) -> Iterator[Array]:
    """What `each_output` gives, for regression trees of at most 256 leaves and for rows without missing values."""
    columns = np.asfortranarray(dense(values), np.float32).T
    spans = pairwise([(0, 0), *trees.ends.tolist()])
    for root, ((first_split, first_leaf), (end_split, end_leaf)) in zip(trees.roots, spans, strict=True):
        # For each node, the leaf of this tree that each row would reach from there.
        reached: dict[int, Any] = {~leaf: np.uint8(leaf - first_leaf) for leaf in range(first_leaf, end_leaf)}
        for split in reversed(range(first_split, end_split)):
            left, right = map(reached.pop, trees.children[split].tolist())
            goes_right = columns[trees.feature[split]] > trees.threshold[split]
            # This is `np.where`, without its branches.
            reached[split] = left ^ goes_right.view(np.uint8) * (left ^ right)
        yield trees.outputs[first_leaf:end_leaf, 0].take(reached[root])


def read_boosted_trees(estimator: Any) -> BoostedTrees:
    """The trees of a fitted GradientBoostingClassifier or GradientBoostingRegressor."""
    collector = TreeCollector(0, estimator.n_features_in_)
    for member in estimator.estimators_.ravel():
        collector.add(member.tree_)
    is_classifier = hasattr(estimator, "classes_")
    # At a rate of 0 the trees add nothing, which leaves the start.
    idle = copy.copy(estimator).set_params(learning_rate=0.0)
    margins_of = idle.decision_function if is_classifier else idle.predict
    start = margins_of(np.zeros((1, estimator.n_features_in_))).ravel()
    # The exponential loss works on half of the log-odds.
    factor = 2.0 if estimator.loss == "exponential" else 1.0
    link = "softmax" if is_classifier else "identity"
    rate = factor * estimator.learning_rate
    return BoostedTrees(collector.arrays(), factor * start, rate, link, estimator.feature_importances_)
