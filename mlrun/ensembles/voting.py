"""Voting: a fixed, weighted mean of the members."""

from collections.abc import Sequence

from mlrun.config.settings import ModelEntry
from mlrun.core.errors import ConfigError
from mlrun.core.predictions import mixed_kind
from mlrun.core.rows import Array
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import Trial
from mlrun.ensembles.declaration import ENSEMBLES, Ensemble, EnsembleTrial, out_of_fold
from mlrun.ensembles.members import MembersPlan
from mlrun.ensembles.planner import Planner
from mlrun.predictor.learners import Average, Learner, Vote, as_vote, weighted_mean
from mlrun.search.entry_plan import EntryPlan


@ENSEMBLES.declare
class Voting(Ensemble):
    name = "voting"
    summary = "The weighted mean of its `members`."
    options = {
        "weights": "One for each member; equal by default.",
        "variant": "soft averages probabilities (the default); hard counts the predicted classes.",
    }

    def plan(self, entry: ModelEntry, origin: str, planner: Planner) -> EntryPlan:
        variants = ("soft", "hard") if planner.engine.scorer.task.is_classification else ("soft",)
        is_hard = self.variant_of(entry, origin, variants) == "hard"
        weights = self._weights(entry, origin)

        def averaged(learners: tuple[Learner, ...]) -> Learner:
            return Average(tuple(map(Vote, learners)) if is_hard else learners, tuple(filter(None, weights)))

        def voted(outputs: Sequence[Array]) -> Array:
            return weighted_mean([*map(as_vote, outputs)] if is_hard else outputs, weights)

        def combine(engine: Engine, members: list[Trial]) -> EnsembleTrial:
            return EnsembleTrial(
                written=entry,
                parts=members,
                weights=weights,
                output=voted([out_of_fold(engine, member) for member in members]),
                combine=averaged,
                combine_warm_up=voted,
                combined_kind=mixed_kind(["scores", *(member.output_kind for member in members)]) if is_hard else None,
            )

        return MembersPlan(entry, origin, planner, combine)

    def _weights(self, entry: ModelEntry, origin: str) -> list[float]:
        weights = self.settings_of(entry, origin).get("weights") or [1] * len(entry.members)
        are_numbers = isinstance(weights, list) and all(isinstance(each, int | float) and each >= 0 for each in weights)
        if not are_numbers or len(weights) != len(entry.members) or (weights and not sum(weights)):
            problem = f"Give one weight for each of the {len(entry.members)} members: none negative, and not all 0."
            raise ConfigError(problem, key=f"{origin}.options.weights")
        return [weight / sum(weights) for weight in weights]
