"""The space that a model entry is searched over: worked out, checked before any fit, and compared with the winner."""

from dataclasses import dataclass, field

from mlrun.config.settings import ModelEntry, Space
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, FindingKind
from mlrun.engine.candidates import OPTION_PREFIX, STEP_PREFIX, Candidate, CandidateMaker, Point
from mlrun.engine.evaluator import Evaluator
from mlrun.models.declaration import AUTO_ROUNDS, Model, Params
from mlrun.models.fitting import space_from_data
from mlrun.models.protocols import DataSpaceModel, RefinableModel, count_parameter, rounds_parameter
from mlrun.search.space import Axis, ListAxis, SearchSpace

EDGE_OF_SPACE = FindingKind(
    "edge-of-space",
    "info",
    "The winner has the lowest or highest value that the space allows, so a better one may lie beyond.",
    "Widen that range under the model's `space` and tune again.",
)

# How many values of an axis are checked before the search. A step's axis is checked in full unless it is long.
_VALUES_CHECKED = 12
_LONG_AXIS = 100
# Under a time limit, a space that is read off the data is read off about this many rows.
_SAMPLE_ROWS = 3000
# An axis with fewer values than this has only edges.
_MIN_VALUES_FOR_AN_EDGE = 3
# On an axis with more values than this, no sample lands exactly on a bound, so this share of it counts as the edge.
_FINE_AXIS = 50
_EDGE_SHARE = 0.03


@dataclass(frozen=True)
class EntrySpace:
    """An entry's search space, which turns points into candidates."""

    maker: CandidateMaker
    entry: ModelEntry
    origin: str
    model: Model
    dimensions: SearchSpace
    # What a built-in search sets in every trial to keep it quick, and the points that it tries first.
    quick_params: Params = field(default_factory=dict)
    starting_points: list[Point] = field(default_factory=list)
    # Steps that every trial gets, written as in a point.
    fixed_steps: Point = field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        """Whether the space is the model's own, rather than written in the config."""
        return self.entry.space is None

    def candidate(self, point: Point) -> Candidate:
        """Return the candidate at a point. Raises `ConfigError` if the model refuses it."""
        return self.maker.make(self.entry, self.origin, {**point, **self.fixed_steps}, self.quick_params)

    def check(self) -> Candidate:
        """Raise for a name in the space that is unknown, and return one candidate from the space.

        A parameter value that the model refuses fails only its own candidates, unless all of its values are refused.
        """
        if self.is_built_in or not self.dimensions.axes:
            return self.candidate({})
        examples = [self._check_axis(name) for name in self.dimensions.axes]
        return examples[0]

    def edge_findings(self, winner: Point) -> list[Finding]:
        """Return a finding if the winner lies on an edge of the space beyond which there are other values."""
        # Zero ends most parameters' range, and the built-in spaces stop at 1 only where nothing lies beyond.
        natural_ends: tuple[int, ...] = (0, 1) if self.is_built_in else (0,)
        if count_parameter(self.model) is not None:
            # There cannot be fewer than two clusters.
            natural_ends = (2,)
        edges = [
            f"{name} = {winner[name]:g} ({side})"
            for name, axis in self.dimensions.axes.items()
            if name in winner and (side := _edge_of(axis, winner[name], natural_ends))
        ]
        return [EDGE_OF_SPACE(f"The winner is at the edge of its space: {', '.join(edges)}.")] if edges else []

    def _check_axis(self, name: str) -> Candidate:
        axis = self.dimensions.axes[name]
        is_step = name.startswith(STEP_PREFIX)
        values = axis.grid() if is_step and axis.size < _LONG_AXIS else axis.grid(_VALUES_CHECKED)
        contexts = self._contexts_for(name)
        accepted: list[Candidate] = []
        errors: list[ConfigError] = []
        for value in values:
            for context in contexts:
                try:
                    accepted.append(self.candidate({**context, name: value}))
                    break
                except ConfigError as error:
                    errors.append(error)
            else:
                if is_step:
                    raise self._locate(errors[-1], name)
        if not accepted:
            raise self._locate(errors[0], name)
        return accepted[0]

    def _contexts_for(self, name: str) -> list[Point]:
        """Return the values of other axes beside which to check one axis. It must work beside at least one."""
        axes = self.dimensions.axes
        if not name.startswith(STEP_PREFIX):
            centre = {other: axis.grid(1)[0] for other, axis in axes.items()}
            return [{}, centre]
        # A step's option is tried under each value of its step.
        step = name.rpartition(".")[0]
        return [{step: value} for value in axes[step].grid()] if step in axes else [{}]

    def _locate(self, error: ConfigError, name: str) -> ConfigError:
        """Point an error at the axis in the config, if it is about that axis."""
        bare_name = name.removeprefix(OPTION_PREFIX).removeprefix(STEP_PREFIX).split(".")[0]
        if bare_name in error.key.split("."):
            error.key = f"{self.origin}.space.{name}"
        return error


def build_entry_space(evaluator: Evaluator, entry: ModelEntry, origin: str) -> EntrySpace:
    """Return the space that the entry writes out, or else the model's built-in one, less what the entry pins."""
    maker = evaluator.maker
    model = maker.model(entry, origin)
    if entry.space is not None:
        return EntrySpace(maker, entry, origin, model, SearchSpace(entry.space))
    default_candidate = maker.make(entry, origin)
    given = maker.given_setting(entry, origin)
    dimensions = {**model.space(given, maker.problem), **_dimensions_from_data(evaluator, default_candidate)}
    pinned = {*given.params, *(OPTION_PREFIX + name for name in given.options)}
    free = {name: dimension for name, dimension in dimensions.items() if name not in pinned}
    starting_points: list[Point] = [
        {name: value for name, value in point.items() if name in free} for point in model.starting_points(maker.problem)
    ]
    # A round count that the user pinned goes with the default learning rate, not with that of a quick trial.
    pins_rounds = given.params.get(rounds_parameter(model) or "", AUTO_ROUNDS) != AUTO_ROUNDS
    quick_params = model.search_params(maker.problem) if isinstance(model, RefinableModel) and not pins_rounds else {}
    return EntrySpace(maker, entry, origin, model, SearchSpace(free), quick_params, starting_points)


def _dimensions_from_data(evaluator: Evaluator, candidate: Candidate) -> Space:
    model = candidate.model
    if not isinstance(model, DataSpaceModel):
        return {}
    rows = evaluator.resampling.rows
    # No deadline can stop this fit, so under a time limit it gets a sample.
    stride = len(rows) // _SAMPLE_ROWS + 1 if evaluator.config.search.time_limit else 1
    runner = evaluator.runner
    prepared = candidate.recipe.fit(rows.take(slice(None, None, stride)), runner.step_context())
    return space_from_data(model, prepared.training[0], candidate.setting, runner.fit_context())


def _edge_of(axis: Axis, value: float, natural_ends: tuple[int, ...]) -> str | None:
    if not axis.is_ordered or axis.size < _MIN_VALUES_FOR_AN_EDGE:
        return None
    low, high = (min(axis.values), max(axis.values)) if isinstance(axis, ListAxis) else (axis.low, axis.high)
    is_fine = axis.size > _FINE_AXIS
    is_lowest = value <= low or (is_fine and axis.to_unit(value) < _EDGE_SHARE)
    is_highest = value >= high or (is_fine and axis.to_unit(value) > 1 - _EDGE_SHARE)
    if is_lowest and low not in natural_ends:
        return "lowest"
    if is_highest and high not in natural_ends:
        return "highest"
    return None
