"""Makes `auto`'s ensemble of the trials at hand: their weights, any second layer, and the models to save."""

from collections.abc import Sequence
from dataclasses import replace

from mlrun.automl.serving import ServingBudget
from mlrun.automl.serving_costs import second_layer_cost
from mlrun.config.settings import ModelEntry
from mlrun.engine.budget import Budget
from mlrun.engine.cv.cross_validator import CrossValidator
from mlrun.engine.cv.trials import Bag, SingleTrial
from mlrun.ensembles.base import EnsembleTrial
from mlrun.ensembles.second_layer import SecondLayer
from mlrun.ensembles.weights import learn_out_of_fold_weighting, weighted_ensemble


class Assembler:
    """Follows the options of an `auto` entry, which are all set."""

    def __init__(self, entry: ModelEntry, cv: CrossValidator) -> None:
        self._entry = entry
        self._cv = cv
        self._layer = SecondLayer(cv)
        self.may_add_layer = entry.options["second_layer"] == "auto" and self._layer.suits_run

    def ensemble(self, members: Sequence[SingleTrial]) -> EnsembleTrial:
        """Return the ensemble's trial, which is not yet scored."""
        serving = self._serving_budget(members)
        trial = weighted_ensemble(self._cv, self._entry, members, serving)
        if self.may_add_layer:
            outputs = [self._cv.out_of_fold(member) for member in members]
            if weighting := self._layer.weighting(members, outputs, serving):
                trial = self._layer.added_to(trial, outputs, weighting)
        assert trial.weights is not None
        trial.bags = self._bags(members, trial.weights)
        return trial

    def forecast(self, members: Sequence[SingleTrial], budget: Budget) -> tuple[dict[SingleTrial, float], Budget]:
        """Return each member's weight in the plain blend of these, and the budget less the time to finish the model."""
        if not members:
            return {}, budget
        cv = self._cv
        serving = self._serving_budget(members)
        outputs = [cv.out_of_fold(member) for member in members]
        started = budget.clock()
        plain = learn_out_of_fold_weighting(cv, outputs, serving)
        # Weights are learned once without each fold, and once from all.
        seconds = (budget.clock() - started) * (len(cv.resampling) + 1)
        final = plain
        if self.may_add_layer:
            started = budget.clock()
            final = self._layer.weighting(members, outputs, serving) or plain
            seconds += budget.clock() - started + self._layer.seconds(len(members))
        budget = budget.before_finishing_members(cv.costs, self._bags(members, final.weights), seconds)
        return dict(zip(members, plain.weights, strict=True)), budget

    def _serving_budget(self, members: Sequence[SingleTrial]) -> ServingBudget:
        problem = self._cv.maker.problem
        serving = ServingBudget.of(members, problem, self._entry.options["max_cost"])
        if self._entry.options["refit_trees"]:
            are_trees = [member.candidate.model.capabilities(member.candidate.setting).tree for member in members]
            serving = replace(serving, always_refitted=[place for place, is_tree in enumerate(are_trees) if is_tree])
        return serving.less(second_layer_cost(len(members), problem)) if self.may_add_layer else serving

    def _bags(self, members: Sequence[SingleTrial], weights: Sequence[float]) -> dict[SingleTrial, Bag]:
        """Return the models to save for each member that has weight."""
        resampling = self._cv.resampling
        n_folds = len(resampling) if resampling.fold_models_suffice else 0
        bags = self._serving_budget(members).bags(weights, n_folds)
        return {members[position]: bag for position, bag in bags.items()}
