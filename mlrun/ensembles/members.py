"""The plan of an ensemble whose members are listed: each is fitted or tuned once, and then they are combined."""

from collections.abc import Callable, Sequence

from mlrun.config.settings import ModelEntry
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import Trial
from mlrun.ensembles.declaration import EnsembleTrial
from mlrun.ensembles.planner import Planner
from mlrun.search.budget import Clock
from mlrun.search.entry_plan import EntryPlan, run_plans, singles
from mlrun.search.selection import causes, choose

# The rest of a time limit is for the final fits of all the members.
_SHARE_FOR_MEMBERS = 0.8


class MembersPlan(EntryPlan):
    turn = 3

    def __init__(
        self, entry: ModelEntry, origin: str, planner: Planner, combine: Callable[[Engine, list[Trial]], EnsembleTrial]
    ) -> None:
        if len(entry.members) < 2:
            hint = "For example: members: [logistic, random_forest, lightgbm]."
            raise ConfigError(f"{entry.name} needs at least two members.", key=f"{origin}.members", hint=hint)
        self._entry = entry
        self._combine = combine
        self._rule = planner.search.select if planner.search else "best"
        self._plans = planner.plans([planner.member(member, entry) for member in entry.members], f"{origin}.members")
        self._chosen: list[Trial] = []
        self.size = 1 + sum(plan.size for plan in self._plans)
        self.required = 1 + sum(plan.required for plan in self._plans)

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return [candidate for plan in self._plans for candidate in plan.first_candidates]

    def known_candidates(self) -> Sequence[Candidate]:
        return [candidate for plan in self._plans for candidate in plan.known_candidates()]

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        found = run_plans(self._plans, engine, trials - 1, clock.share(_SHARE_FOR_MEMBERS))
        for tried in found:
            if not any(trial.status == "complete" for trial in tried):
                error = f"A member has no result: {'; '.join(causes(tried)) or 'the time limit was reached.'}"
                return [EnsembleTrial(written=self._entry, status="failed", error=error).scored_by(engine)]
        self._chosen = [choose(tried, engine.scorer.primary.name, self._rule) for tried in found]
        engine.confirm(singles(self._chosen), clock.deadline)
        return [self._combine(engine, self._chosen).scored_by(engine)]

    def findings(self, winner: Trial) -> list[Finding]:
        return [each for plan, chosen in zip(self._plans, self._chosen, strict=False) for each in plan.findings(chosen)]
