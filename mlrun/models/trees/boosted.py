"""A fitted GradientBoosting estimator as plain arrays, which are saved and loaded in a fraction of its own time."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import Fitted
from mlrun.models.scores import LINKS
from mlrun.models.trees.arrays import TreeArrays, TreeCollector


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

        def add_trees(block: slice) -> None:
            for position, output in enumerate(self.trees.each_output(rows.values[block])):
                margins[position % len(margins), block] += self.rate * output[:, 0]

        self.trees.for_each_block(add_trees, len(rows), threads)
        return LINKS[self.link](margins.T)

    def importances(self) -> Array:
        return self.feature_importances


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
