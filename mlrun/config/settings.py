"""The config as typed, frozen settings. Names in the catalogue are checked by the layer that declares them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mlrun.config import spelling
from mlrun.config.data_settings import Data
from mlrun.config.parts import Choice, Range, Section, flatten_space, read_dimension, read_name
from mlrun.config.spelling import (
    AnyCase,
    Free,
    Invalid,
    NoNulls,
    Real,
    Seconds,
    SwitchOrAuto,
    Text,
    Whole,
    typed_as,
)
from mlrun.config.split_settings import CrossValidation, Split
from mlrun.config.step_settings import Preprocessing
from mlrun.core.task import TaskName

Dimension = Range | list[Any]
Space = dict[str, Dimension]


class ModelEntry(Section):
    """A model with its parameters and search space."""

    name: Annotated[str, BeforeValidator(read_name), Field(min_length=1)]
    """A name from `mlrun list models`, or package.module.Class for a scikit-learn estimator."""
    label: Text | None = None
    """Tells two entries of one model apart."""
    params: Free = {}
    """Parameters under the library's own names."""
    options: Free = {}
    """mlrun's own settings for this model."""
    defaults: Annotated[Literal["mlrun", "library"], AnyCase] = "mlrun"
    """Whose defaults fill in what params leaves out."""
    space: (
        Annotated[dict[str, Annotated[Dimension, BeforeValidator(read_dimension)]], BeforeValidator(flatten_space)]
        | None
    ) = None
    """What `tune` searches: a list or a range for each name. By default the built-in space, less what params pins."""
    preprocessing: Preprocessing = Preprocessing()
    """Steps for this model, in place of the experiment's."""
    members: Annotated[list["ModelEntry"], BeforeValidator(spelling.as_names)] = []
    """The models that voting or stacking combines."""
    final: "ModelEntry | None" = None
    """The model that stacking fits on its members' predictions."""

    @classmethod
    def in_full(cls, written: Any) -> Any:
        return {"name": written} if isinstance(written, str) else written

    @classmethod
    def hint_for(cls, unknown: str) -> str:
        return f"{super().hint_for(unknown)} A model's own parameters go under 'params:'."


class Search(Section):
    """How `tune` looks for the best candidate."""

    strategy: Annotated[Literal["grid", "random", "bayesian", "evolutionary", "coarse_to_fine"], AnyCase] = "bayesian"
    """How candidates are proposed."""
    surrogate: Annotated[Literal["gp", "tpe"], AnyCase] = "gp"
    """The model of the scores in a Bayesian search: a Gaussian process or Parzen estimators."""
    trials: Annotated[Whole, Field(ge=1)] | None = None
    """Candidates to try in all. By default 50, or no cap for a grid or under a time limit."""
    time_limit: Annotated[Seconds, Field(gt=0)] | None = None
    """Seconds, or a duration such as 90s or 10m, for the whole command."""
    trial_timeout: Annotated[Seconds, Field(gt=0)] | None = None
    """Seconds, or a duration, after which one candidate is given up."""
    racing: SwitchOrAuto = "auto"
    """Drop hopeless candidates after a few folds. auto is off for a grid."""
    select: Annotated[Literal["best", "one_se"], AnyCase] = "best"
    """one_se chooses the simplest candidate within one standard error of the best."""


class Costs(Section):
    """What mistakes cost, for the metric `cost`."""

    fp: Annotated[Real, Field(ge=0)]
    """The cost of a false positive."""
    fn: Annotated[Real, Field(ge=0)]
    """The cost of a false negative."""


class PrecisionFloor(Section):
    """The threshold with the best recall at a given precision."""

    precision: Annotated[Real, Field(gt=0, le=1)]
    """The least precision."""


class Gate(Section):
    """Bounds on the headline score. Outside them the command exits with status 1."""

    min: Real | None = None
    """The lowest score that passes."""
    max: Real | None = None
    """The highest score that passes."""
    max_drop: Annotated[Real, Field(ge=0)] | None = None
    """The largest absolute worsening that passes. Only `evaluate --baseline` can check it."""

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.min is None and self.max is None and self.max_drop is None:
            raise Invalid("The gate has no bound.", "Give it min, max or max_drop.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise Invalid(f"min ({self.min}) is above max ({self.max}).")
        return self


class Compute(Section):
    """Cores, a GPU or a cluster."""

    jobs: Annotated[int | Literal["auto"], typed_as("integer", "string")] = "auto"
    """How many cores to use. auto, or -1, is all that the machine or container allows."""
    device: Annotated[Literal["cpu", "cuda"], AnyCase] = "cpu"
    """cuda trains boosters on a GPU."""
    scheduler: str | None = None
    """A Dask scheduler's address."""

    @field_validator("jobs", mode="before")
    @classmethod
    def _count_or_auto(cls, written: Any) -> int | str:
        return "auto" if str(written).lower() in ("auto", "-1") else spelling.read_count(written, 1)


class Config(Section):
    """An mlrun experiment."""

    name: Text = "experiment"
    """Names the run's folder. By default the config file's stem."""
    seed: Annotated[Whole, Field(ge=0, lt=2**31)] = 0
    """Decides every split, sample and search."""
    task: Annotated[TaskName, AnyCase] | None = None
    """By default inferred from the target."""
    data: Data = Data()
    """The table and how to read it."""
    split: Split = Split()
    """How the test set is chosen."""
    cv: CrossValidation = CrossValidation()
    """How candidates are scored."""
    preprocessing: Preprocessing = Preprocessing()
    """Steps before the model, each fitted inside the fold."""
    model: Annotated[list[ModelEntry], BeforeValidator(spelling.as_names)] = []
    """A name, one mapping or a list of either. By default auto, or kmeans for clustering."""
    search: Search = Search()
    """How `tune` searches."""
    metrics: Annotated[list[Choice], BeforeValidator(spelling.as_names)] = []
    """The first chooses the winner. By default it is roc, log_loss (multiclass), rmse or silhouette."""
    costs: Costs | None = None
    """What mistakes cost, for the metric `cost`."""
    calibrate: Annotated[Literal["auto", "none", "sigmoid", "isotonic"], AnyCase] = "auto"
    """How predictions are calibrated. auto corrects scores, reweighted classes and a transformed target."""
    threshold: float | str | PrecisionFloor | None = None
    """The probability above which a row is positive, a metric to optimise such as f1, or {precision: 0.9}."""
    refit: Annotated[Literal["development", "all"], AnyCase] | None = None
    """all: the saved model is trained on the test rows too, after they were scored. The default under split.time."""
    gates: Annotated[dict[str, Gate], NoNulls] = {}
    """Bounds on scores, by metric."""
    compute: Compute = Compute()
    """Where the work runs."""

    @field_validator("name")
    @classmethod
    def _suits_a_folder(cls, name: str) -> str:
        if not name.strip() or re.search(r"[/\\\x00-\x1f]", name):
            raise Invalid("It names the run's folder, so it cannot be empty or hold slashes.", "--out sets the folder.")
        return name

    @field_validator("threshold", mode="before")
    @classmethod
    def _probability_or_goal(cls, written: Any) -> float | str | PrecisionFloor | None:
        if written is None:
            return None
        if isinstance(written, dict | PrecisionFloor):
            return PrecisionFloor.model_validate(written)
        if isinstance(written, str) and written[:1].isalpha():
            return read_name(written)
        if not 0 <= (probability := spelling.read_number(written)) <= 1:
            raise Invalid(f"It should be a probability from 0 to 1, not {probability}.")
        return float(probability)
