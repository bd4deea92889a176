"""`auto`: a portfolio across model families, combined with weights learned on their out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlrun.compose.declaration import ENSEMBLES, Ensemble, EnsembleTrial
from mlrun.compose.planner import Planner
from mlrun.compose.portfolio import SEATS, work
from mlrun.compose.weights import greedy_weights
from mlrun.config.settings import ModelEntry
from mlrun.core.findings import FindingKind
from mlrun.engine.candidates import Candidate
from mlrun.engine.engine import Engine
from mlrun.engine.trials import SingleTrial, Trial
from mlrun.predictor.learners import Average, weighted_mean
from mlrun.search.clock import Clock
from mlrun.search.entry_plan import EntryPlan, terms_within

LEFT_OUT = FindingKind(
    "model-left-out",
    "info",
    "auto did not try some of its models, because the data is too large for them or the steps do not suit them.",
    "Name such a model under `model` to try it all the same.",
)


@ENSEMBLES.declare
class Auto(Ensemble):
    name = "auto"
    summary = "Boosters, a linear model, a forest and a network, weighted by their held-out predictions. The default."

    def plan(self, entry: ModelEntry, origin: str, planner: Planner) -> EntryPlan:
        return AutoPlan(entry, origin, planner)


class AutoPlan(EntryPlan):
    turn = 3

    def __init__(self, entry: ModelEntry, origin: str, planner: Planner) -> None:
        self._entry = entry
        self._left_out: list[str] = []
        maker = planner.engine.maker
        self._candidates = []
        for index, member in enumerate(entry.members):
            self._candidates.append(maker.make(planner.member(member, entry), f"{origin}.members.{index}"))
        for index, seat in enumerate(() if entry.members else SEATS):
            if work(maker.problem) <= seat.quick_up_to:
                self._candidates.append(
                    maker.make(planner.member(seat.entry(maker.problem), entry), f"{origin}.{index}")
                )
        self.size = self.required = len(self._candidates) + 1

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        terms = replace(terms_within(engine, clock), keeps_models=engine.folding.fold_models_suffice)
        tried = [*filter(None, engine.evaluate(self._candidates, terms, lambda: clock.end))]
        pool = [trial for trial in tried if trial.status == "complete"]
        return [weighted(engine, self._entry, pool).scored_by(engine)] if pool else [*tried]


def weighted(engine: Engine, entry: ModelEntry, pool: Sequence[SingleTrial]) -> EnsembleTrial:
    outputs = [engine.out_of_fold(trial) for trial in pool]
    truth, measure = engine.held_out(outputs[0]), engine.scorer.primary
    # Predictions with none before them to learn weights from are combined by their plain mean.
    output = weighted_mean(outputs).copy()
    for learn, apply in engine.folding.cross_fits():
        output[apply] = weighted_mean([each[apply] for each in outputs], greedy_weights(outputs, truth, learn, measure))
    weights = greedy_weights(outputs, truth, np.arange(len(truth)), measure).tolist()
    return EnsembleTrial(
        written=entry,
        parts=pool,
        weights=weights,
        output=output,
        combine=lambda fitted: Average(fitted, tuple(filter(None, weights))),
        averages_folds=True,
    )
