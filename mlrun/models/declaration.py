"""What a model declares about itself. The engine, the search and the docs read this and know no model by name."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from mlrun.config.settings import Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.folds import Splitter
from mlrun.core.registry import Registry
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task, TaskName
from mlrun.models.scales import Scale

Params = dict[str, Any]

# As the value of a booster's round count: let the engine choose one count for all folds.
AUTO_ROUNDS = "auto"
# The option that every supervised model has: see `rescale_option`.
RESCALE = "rescale"

# How a regression is freed of its target's units.
# standard: a penalty or a step size presumes unit size, so the target is standardised.
# log_link: the same for a loss that needs the target's zeros and signs, so it is divided by its mean.
# precise: only rounding errors depend on the units, so only an extreme target is rescaled.
TargetScaling = Literal["standard", "log_link", "precise"]


@dataclass(frozen=True)
class Problem:
    """The data before preprocessing, in outline: what defaults, spaces and checks may depend on."""

    task: Task
    rows: int
    features: tuple[Feature, ...]
    text_columns: tuple[str, ...] = ()
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Setting:
    """`params` go to the library under its own names; `options` are mlrun's."""

    params: Params = field(default_factory=dict)
    options: Params = field(default_factory=dict)

    def with_params(self, **changes: Any) -> Self:
        return replace(self, params={**self.params, **changes})


class OutOfTime(Exception):
    """A fit noticed that its deadline had passed."""


@dataclass(frozen=True)
class FitContext:
    """Everything a fit may use besides its rows and setting. `threads` must not change its result."""

    task: Task
    splitter: Splitter
    seed: int = 0
    threads: int = 1
    device: str = "cpu"
    # On the clock of `time.time`.
    deadline: float = math.inf
    # When `scout` should stop boosting and settle for the rounds that it has, so that the other folds still fit in.
    settle_by: float = math.inf
    # Whether any metric reads the probabilities themselves, which an inexact path must then match more closely.
    scores_probabilities: bool = True
    # Lives as long as these preprocessed training rows, and serves one fit at a time.
    # The place for binned data or a Gram matrix that other candidates can use again.
    cache: dict[Hashable, Any] = field(default_factory=dict)

    def check_deadline(self) -> None:
        if time.time() > self.deadline:
            raise OutOfTime


class Fitted(ABC):
    """A fitted model. Subclasses are `@stored` dataclasses, and can be pickled to travel between processes."""

    @abstractmethod
    def predict(self, rows: Rows, threads: int = 1) -> Array:
        """The task's output for preprocessed rows, as float64. No row's output depends on another row."""

    def coefficients(self) -> tuple[Array, Array] | None:
        """A linear model's weights, shape (outputs, features), and intercepts, shape (outputs,)."""
        return None

    def importances(self) -> Array | None:
        """A tree model's impurity or gain importance of each feature."""
        return None

    def shap_values(self, rows: Rows, threads: int = 1) -> Array | None:
        """The library's own SHAP values on the margin scale: (rows, outputs, features + 1), base value last."""
        return None

    def rules(self, names: Sequence[str], task: Task, scales: Sequence[Scale] = ()) -> str | None:
        """A single tree as indented text. It was fitted on `scales`: each feature's, then the target's."""
        return None

    def out_of_bag(self, rows: Rows) -> Array | None:
        """For the training rows, the output of only the trees that did not see each; NaN where all did."""
        return None

    def training_clusters(self) -> Array | None:
        """A clustering's label for each row that it was fitted on."""
        return None

    def figures(self, rows: Rows) -> dict[str, float]:
        """Figures that only the model can give, such as a mixture's `aic` and `bic`."""
        return {}


@dataclass(frozen=True)
class SubmodelPath:
    """A parameter whose values one fit answers for all at once."""

    parameter: str
    # The relative error allowed in a score. After a path that is not exact, the winner is rescored plainly.
    tolerance: float = 0.0
    # Settings share a fit only when this is equal too, for libraries that change defaults along the path.
    section: Hashable = None


class FittedPath(ABC):
    """One fit that stands for a model at each value of its path parameter. It can be pickled."""

    @abstractmethod
    def at(self, value: Any) -> Fitted:
        """The model as if it had been fitted with this value."""

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        """The output at each value, in the order given. Override to share the work between them."""
        return (self.at(value).predict(rows, threads) for value in values)


@dataclass(frozen=True)
class Scouted:
    """A boosting run that went on until its validation loss had clearly stopped falling."""

    path: FittedPath
    best_round: int
    rounds: int


class Model(ABC):
    """Subclass this under `@MODELS.declare`. Import the library inside the methods, so that start-up stays quick.

    `fit`, `fit_path` and `scout` are reached through `models.fitting`, which sees to it that every class of
    `context.task` occurs in the rows and that there are at least two.
    """

    name: str
    summary: str
    tasks: tuple[TaskName, ...] = ("classification", "regression")
    # What to use in its place for a task that it does not do.
    instead: str = ""
    # mlrun's own options, each with a line for the reference.
    options: dict[str, str] = {}
    # For `select: one_se`: +1 where a larger value makes a more complex model, -1 where it makes a simpler one.
    complexity: dict[str, int] = {}
    # For the same, between models: 0 the baseline, 1 linear, 2 other single models, 3 ensembles.
    complexity_rank: int = 2
    # Whether other threads, and so Ctrl-C, go on during a fit.
    releases_gil: bool = True
    # Whether its fits in one process wait for each other all the same.
    takes_turns: bool = False
    # Whether it calls `FitContext.check_deadline` every fraction of a second.
    watches_deadline: bool = False
    # For a linear model: whether its solver can take minutes all the same.
    may_run_long: bool = False
    # A booster's round count: the parameter that may be `AUTO_ROUNDS`.
    rounds_parameter: str | None = None
    # A clustering's number of clusters.
    count_parameter: str | None = None
    # Metrics that `Fitted.figures` gives, and that are reported by default.
    own_metrics: tuple[str, ...] = ()
    # Whether multiplying all row weights by one number changes its fit.
    reads_weight_units: bool = True
    # For `parameters_in_units`, by quantity.
    in_units: dict[str, tuple[str, ...]] = {}

    @abstractmethod
    def capabilities(self, setting: Setting) -> Capabilities: ...

    @abstractmethod
    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted: ...

    @abstractmethod
    def check(self, setting: Setting, problem: Problem) -> None:
        """Raise `ConfigError`, keyed `params.NAME` or `options.NAME`, for a name that is unknown or cannot work."""

    def check_task(self, task: Task) -> None:
        """Comes before `check`, which may take the task to be one of `tasks`."""
        if task.name not in self.tasks:
            raise ConfigError(
                f"{self.name} is for {' or '.join(self.tasks)}, and this is {task.name}.",
                hint=self.instead or "See `mlrun list models`, or set `task` if that guess is wrong.",
            )

    def canonical_name(self, parameter: str) -> str:
        """The one name under which this declaration knows a parameter that has synonyms."""
        return parameter

    def defaults(self, given: Setting, problem: Problem) -> Params:
        """mlrun's defaults for what `given` leaves out. `defaults: library` does without them."""
        return {}

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        """None where the target's units do not matter, or where the loss is defined in them."""
        return None

    def parameters_in_units(self, quantity: str, setting: Setting) -> Collection[str]:
        """The parameters whose meaning depends on the units of "target", "weights" or "features"."""
        names = self.in_units.get(quantity, ())
        if quantity == "target" and self.target_scaling(setting) == "log_link":
            # Such a loss grows with the target as it does with the weights.
            return (*names, *self.in_units.get("weights", ()))
        return names

    def keeps_units(self, quantity: str, setting: Setting, written: Collection[str]) -> bool:
        """Whether the user set a parameter in the quantity's units, which must then keep its library's meaning."""
        return any(name in written for name in self.parameters_in_units(quantity, setting))

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        """Add what is set under either kind of defaults: the seed, and what makes a given parameter take effect."""
        return setting

    def space(self, given: Setting, problem: Problem) -> Space:
        """The built-in search space. List a path parameter's values, so that one fit can answer them all."""
        return {}

    def space_from_data(self, rows: Rows, setting: Setting, context: FitContext) -> Space:
        """Dimensions of the built-in space that are read off preprocessed rows, such as a tree's pruning path."""
        return {}

    def portfolio(self, problem: Problem) -> list[Params]:
        """Strong, varied points of the built-in space for a search to start from, cheapest first."""
        return []

    def search_params(self, problem: Problem) -> Params:
        """Parameters that keep the trials of a built-in search cheap, such as a high learning rate."""
        return {}

    def polished(self, params: Params, problem: Problem) -> Params | None:
        """Changes to `search_params` that make a trial slower and better, tried on the best few at the end."""
        return None

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        """The shortcut that holds for this setting, if any."""
        return None

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        """One fit for all `values` of the path parameter. `setting` holds an arbitrary one of them."""
        raise NotImplementedError(f"{self.name} declares no path.")

    def scout(self, rows: Rows, valid: Rows, setting: Setting, context: FitContext) -> Scouted:
        """Boost until about 1.3 times the round that is best on `valid`. Its path equals that of `fit_path`."""
        raise NotImplementedError(f"{self.name} has no rounds.")

    def ends_soon(self, setting: Setting) -> bool:
        """Whether a fit is quick or watches the deadline. Under a time limit, any other runs where it can be killed."""
        return self.watches_deadline or (self.complexity_rank <= 1 and not self.may_run_long)

    def has_out_of_bag(self, setting: Setting) -> bool:
        return False


MODELS: Registry[Model] = Registry("model", "mlrun.models")
