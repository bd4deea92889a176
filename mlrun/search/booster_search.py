"""The built-in search of LightGBM, XGBoost and CatBoost.

1. A first batch runs at a high learning rate, which keeps trials quick.
2. Its best trial is tried with ratios of the columns. If the folds favour them, all later trials get them.
3. The strategy searches. With time for many trials, the learning rate is lowered.
4. The best few trials are refined: tried again at a much lower learning rate.
5. Any time that is left goes to more search.
"""

import math
from dataclasses import replace

from mlrun.config.settings import Search
from mlrun.engine.budget import Budget, Refinement
from mlrun.engine.candidates import STEP_PREFIX, Candidate
from mlrun.engine.cv.job import CVOptions
from mlrun.engine.cv.trials import SingleTrial
from mlrun.engine.evaluator import Evaluator
from mlrun.models.protocols import RefinableModel
from mlrun.pipeline.steps.ratios import may_benefit_from_ratios
from mlrun.search.entry_plan import Batch, Batches, options_within
from mlrun.search.entry_search import EntrySearch
from mlrun.search.entry_space import EntrySpace
from mlrun.search.racing import is_behind

_LEARNING_RATE = "learning_rate"
# One trial in ten is a refinement, up to three, in any search of at least three trials.
_TRIALS_PER_REFINEMENT = 10
_MAX_REFINEMENTS = 3
_MIN_TRIALS_TO_REFINE = 3
_MIN_TRIALS_TO_TRY_RATIOS = 6
# A wrong choice either way costs little, so the paired test for the ratios is a loose one.
_RATIOS_P_VALUE = 0.3
# Found in the names of parameters that hold something for each column, and so rule out added columns.
_PARAMETERS_BY_COLUMN = ("constraints", "feature_weights", "feature_contri", "_by_feature", "penalt", "per_float")


class BoosterSearch(EntrySearch):
    """Searches at a high learning rate, and refines the best trials at a low one."""

    def __init__(self, evaluator: Evaluator, space: EntrySpace, settings: Search, options: CVOptions) -> None:
        super().__init__(evaluator, space, settings, options)
        self._given_params = evaluator.maker.given_setting(space.entry, space.origin).params
        self._refined_trials: list[SingleTrial] = []
        # By the quick candidate's key. Under a time limit the budget asks for these after every fit.
        self._refined_candidates: dict[str, Candidate | None] = {}

    def batches(self, n_trials: float, budget: Budget) -> Batches:
        n_refinements = self._count_refinements(n_trials)
        if not n_refinements:
            yield from super().batches(n_trials, budget)
            return
        costs = self._evaluator.costs
        before_finishing = self._before_finishing(budget)
        before_refining = before_finishing.before_refining(
            costs, lambda: self._best_refinements(n_refinements), budget.seconds_left
        )
        self._start_strategy(n_trials - n_refinements)
        yield from self._search(self._first_batch_size, before_finishing)
        if min(n_trials, self._affordable_trials(budget)) >= _MIN_TRIALS_TO_TRY_RATIOS:
            yield from self._try_ratios(before_finishing)
        if math.isinf(n_trials):
            self._lower_learning_rate(budget.trial_slowdown(costs, self._best_trial()))
        yield from self._search(n_trials - n_refinements, before_refining)
        yield from self._refine(n_refinements, budget, before_finishing, has_final_fit=True)
        if budget.is_limited:
            yield from self._search(n_trials, before_finishing)

    def extend(self, n_more_trials: float, search_budget: Budget, budget: Budget, *, has_final_fit: bool) -> None:
        super().extend(n_more_trials, search_budget, budget, has_final_fit=has_final_fit)
        self.run_batches(self._refine(1, budget, budget, has_final_fit=has_final_fit))

    def _ranked_trials(self) -> list[SingleTrial]:
        # No quick trial could keep up with a refined one in a race.
        return [trial for trial in super()._ranked_trials() if trial not in self._refined_trials]

    def _count_refinements(self, n_trials: float) -> int:
        if self._is_grid or n_trials < _MIN_TRIALS_TO_REFINE or not self._refined_candidate(self._example):
            return 0
        return int(min(_MAX_REFINEMENTS, max(1, n_trials / _TRIALS_PER_REFINEMENT)))

    def _try_ratios(self, budget: Budget) -> Batches:
        best = self._best_trial()
        if best is None or not self._evaluator.resampling.has_fold_scores or not self._may_add_ratios():
            return
        with_ratios = replace(self._space, fixed_steps={f"{STEP_PREFIX}polynomial": "ratios"})
        [trial] = yield Batch([with_ratios.candidate(best.searched)], self._options_for_search(budget), budget)
        if trial is None:
            return
        self.trials.append(trial)
        if trial.status == "complete" and is_behind(best.fold_losses, trial.fold_losses, _RATIOS_P_VALUE):
            self._space = with_ratios

    def _may_add_ratios(self) -> bool:
        """Return whether ratios could help, and the entry does not ask for the columns as they are."""
        maker = self._evaluator.maker
        entry = self._space.entry
        chooses_columns = maker.steps_of(entry).model_fields_set & {"polynomial", "select", "reduce"}
        names_columns = any(word in name for name in self._given_params for word in _PARAMETERS_BY_COLUMN)
        if entry.defaults == "library" or chooses_columns or names_columns:
            return False
        return may_benefit_from_ratios(maker.problem)

    def _lower_learning_rate(self, factor: float) -> None:
        params = self._space.quick_params
        rate = round(params[_LEARNING_RATE] / factor, 3)
        self._space = replace(self._space, quick_params={**params, _LEARNING_RATE: rate})

    def _refine(self, count: int, budget: Budget, before_finishing: Budget, *, has_final_fit: bool) -> Batches:
        """Refine the best `count` trials, as far as there is time `before_finishing`."""
        evaluator = self._evaluator
        for trial in self._ranked_trials()[:count]:
            candidate = self._refined_candidate(trial.candidate)
            if candidate is None or evaluator.history.find(candidate):
                continue
            if not before_finishing.can_afford_refinement(evaluator.costs, self._refinement(trial)):
                continue
            options = options_within(budget, evaluator, self._options, has_final_fit=has_final_fit)
            [refined] = yield Batch([candidate], options, before_finishing)
            if refined:
                self._refined_trials.append(refined)
                self.trials.append(refined)

    def _best_refinements(self, count: int) -> list[Refinement]:
        return [self._refinement(trial) for trial in self._ranked_trials()[:count]]

    def _refinement(self, trial: SingleTrial) -> Refinement:
        refined = self._refined_candidate(trial.candidate)
        quick_rate = trial.candidate.setting.params.get(_LEARNING_RATE)
        if refined is None or not quick_rate:
            return Refinement(trial, slowdown=1.0)
        return Refinement(trial, slowdown=quick_rate / refined.setting.params[_LEARNING_RATE])

    def _refined_candidate(self, quick: Candidate) -> Candidate | None:
        """Return the slower, better form of a candidate, unless the entry pins what that would change."""
        if quick.key not in self._refined_candidates:
            space = self._space
            assert isinstance(quick.model, RefinableModel)
            changes = quick.model.refined_params(quick.setting.params, space.maker.problem)
            refined = None
            if changes and changes.keys().isdisjoint(self._given_params):
                refined = space.maker.make(space.entry, space.origin, quick.searched, {**space.quick_params, **changes})
            self._refined_candidates[quick.key] = refined
        return self._refined_candidates[quick.key]
