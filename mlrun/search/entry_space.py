"""Works out the space that a model entry is searched over, and checks it before any fit."""

from dataclasses import dataclass, field, replace

from mlrun.config.settings import ModelEntry, Space
from mlrun.core.errors import ConfigError
from mlrun.engine.candidates import OPTION_PREFIX, STEP_PREFIX, Candidate, CandidateMaker, Point
from mlrun.engine.exec.runner import FitRunner
from mlrun.models.declaration import AUTO_ROUNDS, Model, Params
from mlrun.models.fitting import space_from_data
from mlrun.models.protocols import DataSpaceModel, RefinableModel, rounds_parameter
from mlrun.pipeline.steps.ratios import gains_from_ratios
from mlrun.search.space import SearchSpace

_VALUES_PROBED = 12
_ROWS_UNDER_A_LIMIT = 3000
# Found in the names of the boosters' parameters that hold something for each column.
_PARAMETERS_BY_COLUMN = ("constraints", "feature_weights", "feature_contri", "_by_feature", "penalt", "per_float")


@dataclass(frozen=True)
class EntrySpace:
    maker: CandidateMaker
    entry: ModelEntry
    origin: str
    model: Model
    space: SearchSpace
    # What a built-in search sets in every trial, and the points that it starts from.
    base: Params
    portfolio: list[Point]
    # Steps that every trial gets, written as in a point.
    steps: Point = field(default_factory=dict)
    # By the quick candidate's key. Under a time limit the deadline asks for these after every fit.
    _polished: dict[str, Candidate | None] = field(default_factory=dict, init=False)

    @property
    def is_built_in(self) -> bool:
        return self.entry.space is None

    def candidate(self, point: Point) -> Candidate:
        return self.maker.make(self.entry, self.origin, {**point, **self.steps}, self.base)

    def with_ratios(self) -> "EntrySpace | None":
        """The same space on ratios of the columns as well, unless the entry asks for the columns as they are."""
        problem, steps = self.maker.problem, self.maker.steps_of(self.entry)
        given = self.maker.given(self.entry, self.origin).params
        is_particular = (
            self.entry.defaults == "library"
            or steps.model_fields_set & {"polynomial", "select", "reduce"}
            or any(part in name for name in given for part in _PARAMETERS_BY_COLUMN)
        )
        if is_particular or not gains_from_ratios(problem):
            return None
        return replace(self, steps={f"{STEP_PREFIX}polynomial": "ratios"})

    def slowed(self, factor: float) -> "EntrySpace":
        """The same space at a lower learning rate."""
        return replace(self, base={**self.base, "learning_rate": round(self.base["learning_rate"] / factor, 3)})

    def polished(self, quick: Candidate) -> Candidate | None:
        """The slower, better form of a built-in search's candidate, unless the entry pins what that would change."""
        if quick.key not in self._polished:
            self._polished[quick.key] = self._make_polished(quick)
        return self._polished[quick.key]

    def _make_polished(self, quick: Candidate) -> Candidate | None:
        if not self.base or not isinstance(self.model, RefinableModel):
            return None
        changes = self.model.refined_params(quick.setting.params, self.maker.problem)
        if not changes or changes.keys() & self.maker.given(self.entry, self.origin).params.keys():
            return None
        return self.maker.make(self.entry, self.origin, quick.searched, {**self.base, **changes})

    def checked(self) -> Candidate:
        """Raise for a name in the space that is unknown, and return a candidate from the space.

        A parameter value that the model refuses fails only its own candidates, unless all of its values are refused.
        """
        centre = {name: axis.grid(1)[0] for name, axis in self.space.axes.items()}
        if self.is_built_in or not centre:
            return self.candidate({})
        accepted: list[Candidate] = []
        for name, axis in self.space.axes.items():
            is_step = name.startswith(STEP_PREFIX)
            # A step's option is tried under each value of its step, and parameters beside the others and alone.
            step = name.rpartition(".")[0]
            steps = [{step: value} for value in self.space.axes[step].grid()] if step in centre else [{}]
            errors, before = [], len(accepted)
            for value in axis.grid(None if is_step and axis.size < 100 else _VALUES_PROBED):
                for others in steps if is_step else [{}, centre]:
                    try:
                        accepted.append(self.candidate({**others, name: value}))
                        break
                    except ConfigError as error:
                        errors.append(error)
                else:
                    if is_step:
                        raise self._at_dimension(errors[-1], name)
            if len(accepted) == before:
                raise self._at_dimension(errors[0], name)
        return accepted[0]

    def _at_dimension(self, error: ConfigError, name: str) -> ConfigError:
        if name.removeprefix(OPTION_PREFIX).removeprefix(STEP_PREFIX).split(".")[0] in error.key.split("."):
            error.key = f"{self.origin}.space.{name}"
        return error


def entry_space(maker: CandidateMaker, workspace: FitRunner, entry: ModelEntry, origin: str) -> EntrySpace:
    model = maker.model(entry, origin)
    if entry.space is not None:
        return EntrySpace(maker, entry, origin, model, SearchSpace(entry.space), {}, [])
    plain, given = maker.make(entry, origin), maker.given(entry, origin)
    dimensions: Space = model.space(given, maker.problem)
    if isinstance(model, DataSpaceModel):
        # No deadline can stop this fit, so under a time limit it gets a sample.
        stride = len(maker.rows) // _ROWS_UNDER_A_LIMIT + 1 if maker.config.search.time_limit else 1
        rows = plain.recipe.fit(maker.rows.take(slice(None, None, stride)), workspace.step_context()).training[0]
        dimensions = {**dimensions, **space_from_data(model, rows, plain.setting, workspace.context())}
    pinned = {*given.params, *(OPTION_PREFIX + name for name in given.options)}
    free = {name: dimension for name, dimension in dimensions.items() if name not in pinned}
    portfolio: list[Point] = [
        {name: value for name, value in point.items() if name in free} for point in model.starting_points(maker.problem)
    ]
    # A round count that the user pinned goes with the default learning rate, not with that of a quick trial.
    keeps_rounds = given.params.get(rounds_parameter(model) or "", AUTO_ROUNDS) != AUTO_ROUNDS
    base = model.search_params(maker.problem) if isinstance(model, RefinableModel) and not keeps_rounds else {}
    return EntrySpace(maker, entry, origin, model, SearchSpace(free), base, portfolio)
