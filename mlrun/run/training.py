"""The whole procedure on one set of rows: try the models, choose one, and fit it. Nested CV repeats exactly this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlrun.config.settings import ModelEntry, Search
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding
from mlrun.core.predictions import Predictions
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.final_fit import FinalFits
from mlrun.engine.cv.trials import Trial
from mlrun.ensembles.declaration import out_of_fold
from mlrun.ensembles.planner import Planner
from mlrun.predictor.learners import Learner
from mlrun.predictor.postprocessing import Postprocessor
from mlrun.results.run import Chosen
from mlrun.run.postprocessing import fit_postprocessor
from mlrun.search.budget import Clock
from mlrun.search.entry_plan import FixedEntry, run_plans, share_trials, singles
from mlrun.search.entry_search import DEFAULT_TRIALS
from mlrun.search.selection import choose


@dataclass(frozen=True)
class Trained:
    winner: Trial
    # Whether the winner's CV score also chose it.
    was_chosen: bool
    learner: Learner
    finish: Postprocessor
    # Before calibration and a tuned threshold. None without cross-validation.
    held_out: Predictions | None
    findings: list[Finding]

    @property
    def chosen_on_folds(self) -> list[Chosen]:
        """What was chosen on the folds that give the winner's CV score, which makes that score optimistic."""
        choices: dict[Chosen, bool] = {"winner": self.was_chosen, "rounds": self.winner.chose_rounds_on_folds}
        return [choice for choice, was_made in choices.items() if was_made]


class Training:
    """Making one checks every entry, and fits nothing."""

    def __init__(self, engine: Engine, entries: Sequence[ModelEntry], search: Search, tunes: bool) -> None:
        self.engine = engine
        self.plans = Planner(engine, search if tunes else None).plans(entries)
        self.final_fits = FinalFits(engine)
        self._rule = search.select
        self._tunes = tunes
        self._trials: float = (search.trials or (math.inf if search.time_limit else DEFAULT_TRIALS)) if tunes else 0
        self._check_can_choose()

    @property
    def expected_trials(self) -> int | None:
        total = sum(share_trials(self.plans, self._trials))
        return int(total) if math.isfinite(total) else None

    def run(self, clock: Clock) -> Trained:
        engine, [first, *others] = self.engine, self.plans
        if not engine.scorer.task.is_supervised:
            engine.terms = replace(engine.terms, keeps_models=True)
        elif isinstance(first, FixedEntry) and not others and not clock.is_limited:
            # With nothing to choose, the final fit need not wait for the folds.
            [only] = first.known_candidates()
            if not only.chooses_rounds and math.isinf(engine.terms.trial_timeout):
                engine.evaluate([only], alongside=[self.final_fits.course(only)])
        found = run_plans(self.plans, engine, self._trials, clock)
        contenders = list(dict.fromkeys(trial for trials in found for trial in trials))
        winner = choose(contenders, engine.scorer.primary.name, self._rule)
        final_fit = [self.final_fits.course(trial.candidate) for trial in singles([winner])]
        engine.confirm(singles([winner]), clock.deadline, alongside=final_fit)
        engine.progress.stage(f"Fitting {winner.label}")
        learner = self.final_fits.learner(winner, deadline=clock.deadline)
        held_out = engine.held_out(out_of_fold(engine, winner), winner.feature_count) if len(engine.folding) else None
        finish = fit_postprocessor(engine, winner, learner, held_out)
        was_chosen = len(contenders) > 1 or (self._tunes and len(engine.trials) > 1)
        findings = [finding for plan in self.plans for finding in plan.findings(winner)]
        return Trained(winner, was_chosen, learner, finish, held_out, findings)

    def _check_can_choose(self) -> None:
        folding, primary = self.engine.folding, self.engine.scorer.primary
        if self.expected_trials == 1:
            return
        if not len(folding):
            problem = "With none there are no scores by which to choose among candidates, or to combine them."
            raise ConfigError(problem, key="cv.strategy", hint="Use kfold or holdout, or fit one named model.")
        if folding.strategy == "loo" and primary.reads == "ranking" and (self._tunes or len(self.plans) > 1):
            problem = (
                f"loo pools its predictions, which biases {primary.name}, so that metric cannot choose the winner."
            )
            raise ConfigError(problem, key="cv.strategy", hint="Put log_loss or brier first in metrics, or use kfold.")
