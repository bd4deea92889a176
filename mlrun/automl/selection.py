"""Which of the portfolio's members are tried, given the data, the config and the time at hand."""

from dataclasses import dataclass, replace

from mlrun.automl.costs import ESTIMATED_FOLDS, lightgbm_seconds
from mlrun.automl.portfolio import PORTFOLIO, TUNE_ONLY_TIER
from mlrun.config.settings import ModelEntry, Preprocessing
from mlrun.core.errors import ConfigError
from mlrun.engine.budget import LEAST_SHARE_OF_A_MEMBER, CostModel
from mlrun.engine.candidates import Candidate, CandidateMaker
from mlrun.engine.cv.trials import SingleTrial
from mlrun.ensembles.base import inherit_steps
from mlrun.models.lookup import find_model
from mlrun.models.protocols import rounds_parameter

# With or without a time limit, the most that a member may cost, in seconds on one core.
_MAX_SECONDS_FOR_FIT = 6
_MAX_SECONDS_FOR_TUNE = 150
# A model that stops by itself seldom takes more than this many times its usual length.
_LONGEST_FIT = 3
TOO_SLOW = "too slow here"


@dataclass(frozen=True)
class PortfolioMember:
    """A member for this table and these folds. `PortfolioRow` explains the fields."""

    entry: ModelEntry
    # Its key in the config, for errors.
    origin: str
    seconds: float = 0
    searched_as: str | None = None
    similar_to: str | None = None
    length: tuple[str, int] | None = None
    is_essential: bool = True
    # Whether only `tune` tries it. Like a trial of a search, it is not missed when there is no time for it.
    is_extra: bool = False

    @property
    def label(self) -> str:
        """The name under which it is shown."""
        return self.entry.label or self.entry.name

    @property
    def is_booster(self) -> bool:
        """Whether it chooses its own rounds, and so can shorten itself."""
        return rounds_parameter(find_model(self.entry.name)) is not None

    def shorten(self, share: float) -> "PortfolioMember":
        """Return the member bounded to `share` times its usual length, if it might run longer."""
        if self.length is None:
            return self
        parameter, usual_length = self.length
        longest_share = 1 if parameter in self.entry.params else _LONGEST_FIT
        if share >= longest_share:
            return self
        params = {**self.entry.params, parameter: round(usual_length * share)}
        entry = self.entry.model_copy(update={"params": params})
        return replace(self, entry=entry, seconds=self.seconds * min(share, 1))


def members_within(members: list[PortfolioMember], core_seconds: float) -> list[PortfolioMember]:
    """Return the members that fit into some seconds of one core, in order, and shortened where they can be."""
    chosen = []
    for member in members:
        if member.is_essential:
            chosen.append(member)
            continue
        share = core_seconds / member.seconds
        can_shorten = member.length is not None or member.is_booster
        if share >= 1 or (can_shorten and share >= LEAST_SHARE_OF_A_MEMBER):
            chosen.append(member.shorten(share))
            # A booster shortens itself, so it counts at its least and leaves room for the rest of its tier.
            counted_share = LEAST_SHARE_OF_A_MEMBER if member.is_booster else 1
            core_seconds -= member.seconds * min(share, counted_share)
    return chosen


class Portfolio:
    """The members for one run, in tiers. If the entry lists `members`, as in a best.yaml, they are exactly those."""

    def __init__(self, entry: ModelEntry, origin: str, maker: CandidateMaker, costs: CostModel, tunes: bool) -> None:
        self._entry = entry
        self._maker = maker
        fold_scale = costs.sampled_share / ESTIMATED_FOLDS
        self._folds_scale = costs.n_folds * fold_scale
        # Beside sampled folds, the final fit is most of the work.
        self._cost_scale = self._folds_scale + (costs.final_fit_in_folds * fold_scale if costs.sampled_share < 1 else 0)
        # The reason for each model that was not tried, by label.
        self.left_out: dict[str, str] = {}
        # The labels of the members for which the time limit has left no room so far.
        self.without_time: list[str] = []
        self._taken: set[str] = set()
        self._refusals: list[ConfigError] = []
        self.tiers = [self._listed_members(origin)] if entry.members else self._built_in_tiers(origin, tunes)
        # Later tiers are checked only when they run, so that a short time limit is not spent on their imports.
        if not any(self.candidates(tier) for tier in self.tiers):
            raise self._refusals[0]

    @property
    def members(self) -> list[PortfolioMember]:
        """The members of all tiers, in order."""
        return [member for tier in self.tiers for member in tier]

    def candidates(self, members: list[PortfolioMember]) -> list[Candidate]:
        """Return the members' candidates. A built-in member that the config does not suit is left out."""
        candidates = []
        for member in members:
            try:
                candidates.append(self._maker.make(member.entry, member.origin))
            except ConfigError as error:
                is_users_mistake = self._entry.members or error.key.startswith(("compute", "cv"))
                if is_users_mistake:
                    raise
                self._refusals.append(error)
                self._leave_out(member, error.problem.rstrip("."))
        return candidates

    def untaken(self, members: list[PortfolioMember]) -> list[PortfolioMember]:
        """Return those of the members that have not been taken."""
        return [member for member in members if member.label not in self._taken]

    def take(self, members: list[PortfolioMember], core_seconds: float) -> list[Candidate]:
        """Return the candidates of those members that fit in and were not taken before."""
        offered = self.untaken(members)
        chosen = members_within(offered, core_seconds)
        self._taken.update(member.label for member in chosen)
        waiting = dict.fromkeys([*self.without_time, *(member.label for member in offered if not member.is_extra)])
        self.without_time = [label for label in waiting if label not in self._taken]
        return self.candidates(chosen)

    def correct_booster_costs(self, first_booster: SingleTrial) -> None:
        """Scale the boosters' costs by a measured one. The rounds that a table needs cannot be told from its shape."""
        estimated_seconds = lightgbm_seconds(self._maker.problem) * self._folds_scale
        factor = first_booster.seconds / estimated_seconds
        self.tiers = [
            [replace(member, seconds=member.seconds * factor) if member.is_booster else member for member in tier]
            for tier in self.tiers
        ]

    def _listed_members(self, origin: str) -> list[PortfolioMember]:
        return [
            PortfolioMember(inherit_steps(member, self._entry), f"{origin}.members.{index}")
            for index, member in enumerate(self._entry.members)
        ]

    def _built_in_tiers(self, origin: str, tunes: bool) -> list[list[PortfolioMember]]:
        problem = self._maker.problem
        n_tiers = TUNE_ONLY_TIER if tunes else TUNE_ONLY_TIER - 1
        max_seconds = _MAX_SECONDS_FOR_TUNE if tunes else _MAX_SECONDS_FOR_FIT
        rows = [row for row in PORTFOLIO if row.applies(problem) and row.tier_for(problem, tunes) <= n_tiers]
        tiers: list[list[PortfolioMember]] = [[] for _ in range(n_tiers)]
        for row in sorted(rows, key=lambda row: row.tier_for(problem, tunes)):
            entry = row.entry_for(problem)
            member = PortfolioMember(
                entry=self._apply_users_steps(entry),
                origin=f"{origin}.{entry.label or entry.name}",
                seconds=row.seconds(row.as_seen(problem)) * self._cost_scale,
                searched_as=row.searched_as,
                similar_to=row.similar_to,
                length=row.length(problem),
                is_essential=row.is_essential(problem),
                is_extra=row.tier_for(problem, tunes=False) == TUNE_ONLY_TIER,
            )
            if member.is_essential or member.seconds <= max_seconds:
                tiers[row.tier_for(problem, tunes) - 1].append(member)
            else:
                self._leave_out(member, TOO_SLOW)
        return tiers

    def _apply_users_steps(self, entry: ModelEntry) -> ModelEntry:
        """Return a built-in member's entry with the steps that the user chose in place of its own."""
        users_kinds = self._maker.steps_of(self._entry).model_fields_set
        own_kinds = entry.preprocessing.model_fields_set - users_kinds
        own_steps = Preprocessing.model_construct(**{kind: getattr(entry.preprocessing, kind) for kind in own_kinds})
        return inherit_steps(entry.model_copy(update={"preprocessing": own_steps}), self._entry)

    def _leave_out(self, member: PortfolioMember, reason: str) -> None:
        # A variant of a model is not worth a finding.
        if member.label == member.entry.name:
            self.left_out[member.label] = reason
