"""Which of `auto`'s seats are taken, given the data, the config and the time at hand."""

from mlrun.automl.costs import booster_seconds
from mlrun.automl.portfolio import PortfolioMember, portfolio
from mlrun.config.settings import ModelEntry, Preprocessing
from mlrun.core.errors import ConfigError
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.trials import SingleTrial
from mlrun.ensembles.planner import Planner

# The most that one seat may be reckoned to cost, in seconds on one core, for `fit` and for `tune`.
_QUICK_SECONDS = 6
_TUNED_SECONDS = 150
# A model cut to less than this share of its rounds, trees or epochs is not worth its time.
_SHORTEST_SHARE = 0.3
_RECKONED_FOLDS = 5


class Lineup:
    """With `members`, as in a best.yaml, the seats are exactly those."""

    def __init__(self, entry: ModelEntry, origin: str, planner: Planner) -> None:
        self._entry, self._origin, self._planner = entry, origin, planner
        self.left_out: dict[str, str] = {}
        self._taken: set[str] = set()
        self._refusals: list[ConfigError] = []
        if entry.members:
            self.waves = [[PortfolioMember(member, 0) for member in entry.members]]
        else:
            most, folds = _TUNED_SECONDS if planner.search else _QUICK_SECONDS, len(planner.engine.folding)
            waves = portfolio(planner.engine.maker.problem, tunes=planner.search is not None)
            scaled = [[seat.scaled(folds / _RECKONED_FOLDS) for seat in wave] for wave in waves]
            self.waves = [[seat for seat in wave if self._keeps(seat, seat.seconds <= most)] for wave in scaled]
        # Later waves are checked only when their turn comes, so that a short time limit is not spent on their imports.
        if not any(self.candidates(wave) for wave in self.waves):
            raise self._refusals[0]

    @property
    def seats(self) -> list[PortfolioMember]:
        return [seat for wave in self.waves for seat in wave]

    def entry_of(self, seat: PortfolioMember) -> ModelEntry:
        entry = seat.entry
        if not self._entry.members:
            # A built-in seat's steps yield to those that the user chose.
            chosen = self._planner.engine.maker.steps_of(self._entry)
            kinds = entry.preprocessing.model_fields_set - chosen.model_fields_set
            own = Preprocessing.model_construct(**{kind: getattr(entry.preprocessing, kind) for kind in kinds})
            entry = entry.model_copy(update={"preprocessing": own})
        return self._planner.member(entry, self._entry)

    def origin_of(self, seat: PortfolioMember) -> str:
        if self._entry.members:
            return f"{self._origin}.members.{[member is seat.entry for member in self._entry.members].index(True)}"
        return f"{self._origin}.{seat.label}"

    def candidates(self, seats: list[PortfolioMember]) -> list[Candidate]:
        """A built-in seat that the config does not suit is left out. Any other refusal is the user's to hear."""
        made = []
        for seat in seats:
            try:
                made.append(self._planner.engine.maker.make(self.entry_of(seat), self.origin_of(seat)))
            except ConfigError as error:
                if self._entry.members or error.key.startswith(("compute", "cv")):
                    raise
                self._refusals.append(error)
                self._keeps(seat, False, error.problem.rstrip("."))
        return made

    def within(self, seats: list[PortfolioMember], seconds: float) -> list[PortfolioMember]:
        """The seats that fit into some seconds of one core, cut short where they can be."""
        chosen = []
        for seat in seats:
            if not seat.seconds:
                chosen.append(seat)
                continue
            share = seconds / seat.seconds
            if share >= 1 or (share >= _SHORTEST_SHARE and (seat.length or seat.is_booster)):
                chosen.append(seat.cut_to(share))
                # A booster shortens itself, so the others in its wave can still have their turn.
                seconds -= seat.seconds * min(share, _SHORTEST_SHARE if seat.is_booster else 1)
        return chosen

    def take(self, seats: list[PortfolioMember], seconds: float) -> list[Candidate]:
        """The candidates of those seats that fit in and were not taken before."""
        seats = [seat for seat in seats if seat.label not in self._taken]
        chosen = self.within(seats, seconds)
        self._taken.update(seat.label for seat in chosen)
        for seat in seats:
            self.left_out.pop(seat.label, None)
            self._keeps(seat, seat.label in self._taken)
        return self.candidates(chosen)

    def time_boosters_by(self, first_booster: SingleTrial) -> None:
        """The rounds that a table needs cannot be told from its shape, but one booster shows them for the others."""
        engine = self._planner.engine
        reckoned = booster_seconds(engine.maker.problem) * len(engine.folding) / _RECKONED_FOLDS
        factor = first_booster.seconds / reckoned
        self.waves = [[seat.scaled(factor) if seat.is_booster else seat for seat in wave] for wave in self.waves]

    def _keeps(self, seat: PortfolioMember, is_kept: bool, reason: str = "too slow here") -> bool:
        # Variations of a model are not worth a finding.
        if not is_kept and seat.label == seat.entry.name:
            self.left_out[seat.label] = reason
        return is_kept
