"""Keeps `auto`'s model cheap in use: what leaving members out is worth, and how many models each of the rest saves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from mlrun.automl.serving_costs import ServingCost, engineered_features_cost, reading_nanoseconds, serving_cost
from mlrun.engine.cv.trials import Bag, SingleTrial
from mlrun.models.declaration import Problem
from mlrun.models.trees.forest import ForestModel

# The size that is allowed for each multiple of one LightGBM's time.
_BYTES_PER_MULTIPLE = 2_500_000
# The costs are only estimates, so they are held to this share of the limit.
_SAFE_SHARE = 0.9
# One model of each member should take this share of the time, which leaves the rest to the folds' models.
_TIME_SHARE_FOR_MEMBERS = 1 / 3
# Beyond that share, or beyond the whole size, halving the time or the size is worth this much relative error.
_ERROR_PER_HALVED_TIME = 0.005
_ERROR_PER_HALVED_SIZE = 0.1
# A member saves all its folds' models, and is spared a final fit, if that adds at most this share of the limit.
_CHEAP_SHARE = 0.25
# The `complexity_rank` up to which a model varies too little between folds to gain from averaging.
_STABLE_RANK = 1
# A forest that takes the ensemble over its limit keeps at least this share of its trees.
_MIN_TREE_SHARE = 0.5


@dataclass(frozen=True)
class ServingBudget:
    """What the whole ensemble may cost in use, and what one model of each member costs. Members go by position."""

    limit: ServingCost
    costs: Sequence[ServingCost]
    gains_from_averaging: Sequence[bool]
    # The members that get a final fit even where their folds' models are cheap.
    always_refitted: Sequence[int] = ()
    # For each member that is a forest.
    tree_counts: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, members: Sequence[SingleTrial], problem: Problem, multiple: float) -> Self:
        """Return the budget that allows `multiple` times the time of the first LightGBM, or else of a default one."""
        names = [member.candidate.model.name for member in members]
        costs = [
            serving_cost(name, member.candidate.setting.params, member.feature_count, problem)
            for name, member in zip(names, members, strict=True)
        ]
        for position, member in enumerate(members):
            if member.candidate.entry.preprocessing.polynomial.name == "engineered":
                costs[position] += engineered_features_cost(problem)
        if "lightgbm" in names:
            lightgbm = costs[names.index("lightgbm")]
        else:
            lightgbm = serving_cost("lightgbm", {}, len(problem.features), problem)
        unit = ServingCost(lightgbm.nanoseconds + reading_nanoseconds(problem), _BYTES_PER_MULTIPLE)
        varies = [member.candidate.model.complexity_rank > _STABLE_RANK for member in members]
        tree_counts = {
            position: member.candidate.setting.params.get("n_estimators", 100)
            for position, member in enumerate(members)
            if isinstance(member.candidate.model, ForestModel)
        }
        return cls(unit * (multiple * _SAFE_SHARE), costs, varies, tree_counts=tree_counts)

    def less(self, cost: ServingCost) -> Self:
        """Return the budget that is left for the members after a cost that they share, which takes at most half."""
        return replace(self, limit=self.limit * max(0.5, 1 - self._share(cost)))

    def penalty(self, members: Sequence[int]) -> float:
        """Return the relative error that it would be worth to make one model of each member cheap enough."""
        total = self._total(members)
        time_halvings = math.log2(max(1, total.nanoseconds / (self.limit.nanoseconds * _TIME_SHARE_FOR_MEMBERS)))
        size_halvings = math.log2(max(1, total.size_bytes / self.limit.size_bytes))
        return _ERROR_PER_HALVED_TIME * time_halvings + _ERROR_PER_HALVED_SIZE * size_halvings

    def bags(self, weights: Sequence[float], n_folds: int) -> dict[int, Bag]:
        """Return the models to save for each member that has weight.

        Each gets a final fit. Whatever that leaves of the limit goes to the models of up to `n_folds` folds, which
        lower the variance.
        """
        used = [member for member, weight in enumerate(weights) if weight]
        total = self._total(used)
        if self._share(total) > 1 or not n_folds:
            return self._final_fits_only(used)
        bags = {member: Bag() for member in used}
        fold_counts = {member: 0 for member in used if self.gains_from_averaging[member]}
        for member in sorted(fold_counts, key=lambda member: self._share(self.costs[member])):
            extra = self.costs[member] * (n_folds - 1)
            is_cheap = self._share(extra) <= _CHEAP_SHARE and self._share(total + extra) <= 1
            if is_cheap and member not in self.always_refitted:
                total += extra
                bags[member] = Bag(has_final_fit=False, folds=tuple(range(n_folds)))
                del fold_counts[member]

        def variance_saved(member: int) -> float:
            n_models = 1 + fold_counts[member]
            return weights[member] ** 2 * (1 / n_models - 1 / (n_models + 1))

        def has_room(member: int) -> bool:
            return fold_counts[member] < n_folds and self._share(total + self.costs[member]) <= 1

        while candidates := list(filter(has_room, fold_counts)):
            chosen = max(candidates, key=lambda member: variance_saved(member) / self._share(self.costs[member]))
            fold_counts[chosen] += 1
            total += self.costs[chosen]
        # The members take the folds in turn, so that they do not all miss the same rows.
        next_fold = 0
        for member, count in fold_counts.items():
            bags[member] = Bag(folds=tuple((next_fold + step) % n_folds for step in range(count)))
            next_fold += count
        return bags

    def _final_fits_only(self, members: Sequence[int]) -> dict[int, Bag]:
        """Return a final fit for each member. Where these are over the limit, the forests give up some trees."""
        bags = {member: Bag() for member in members}
        forests = [member for member in members if member in self.tree_counts]
        excess = self._share(self._total(members)) - 1
        if forests and excess > 0:
            kept_share = max(1 - excess / self._share(self._total(forests)), _MIN_TREE_SHARE)
            for member in forests:
                bags[member] = Bag(changed_params={"n_estimators": math.ceil(kept_share * self.tree_counts[member])})
        return bags

    def _total(self, members: Sequence[int]) -> ServingCost:
        return sum((self.costs[member] for member in members), ServingCost())

    def _share(self, cost: ServingCost) -> float:
        """Return the share of the limit that a cost takes: of the time or of the size, whichever is the larger."""
        return max(cost.nanoseconds / self.limit.nanoseconds, cost.size_bytes / self.limit.size_bytes)
