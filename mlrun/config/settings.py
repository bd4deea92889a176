"""The config as typed, frozen settings. Names in the catalogue are checked by the layer that declares them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

from mlrun.core.task import TaskName


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True)


class Choice(Section):
    """A step or metric with its options. Written as a bare name, or as a mapping of `name` and the options."""

    name: str
    options: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_written(cls, written: Any) -> Any:
        if isinstance(written, str):
            return {"name": written}
        if isinstance(written, dict) and "name" in written and "options" not in written:
            return {"name": written["name"], "options": {key: written[key] for key in written if key != "name"}}
        return written

    @model_serializer
    def written(self) -> str | dict[str, Any]:
        return {"name": self.name, **self.options} if self.options else self.name


AUTO = Choice(name="auto")
NONE = Choice(name="none")


class Range(Section):
    """Inclusive bounds to search. Whole numbers are searched when both bounds are whole and typed without a point."""

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None


Dimension = Range | list[Any]
Space = dict[str, Dimension]


class Data(Section):
    path: Path | None = None
    target: str | None = None
    positive: str | None = None
    test_path: Path | None = None
    features: list[str] | None = None
    drop: list[str] = []
    types: dict[str, Literal["numeric", "categorical", "date", "text"] | list[str]] = {}
    missing: list[str] = []
    weight: str | None = None
    duplicates: Literal["auto", "keep", "group", "drop"] = "auto"
    label: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | int | None = None
    """false: the file has no header. A number: the header's line, counted from 1."""
    sheet: str | int | None = None
    date_format: str | dict[str, str] | None = None
    skip_lines: list[int] = []
    """Lines of the file, counted from 1, that are not data. Negative numbers count from the end."""


class TestColumn(Section):
    name: str
    test: str


class Duration(Section):
    seconds: float


class Split(Section):
    strategy: Literal["random", "stratified", "structured"] | None = None
    test_size: int | float = 0.2
    """A share below 1, or a number of rows. 0: no test set."""
    group: str | None = None
    time: str | None = None
    gap: int | Duration = 0
    column: TestColumn | None = None


class CrossValidation(Section):
    strategy: Literal["holdout", "kfold", "shuffle", "loo", "oob", "none"] = "kfold"
    folds: int = 5
    repeats: int = 1
    size: float | None = None
    """holdout and shuffle: the share of the rows that each split scores; 0.2 by default."""
    window: int | Duration | None = None
    fold_column: str | None = None
    nested: int | None = None


class ColumnSteps(Section):
    """Steps for one column, in place of the table-wide ones."""

    impute: Choice | None = None
    missing_indicator: bool | Literal["auto"] | None = None
    transform: Choice | None = None
    outliers: Choice | None = None
    scale: Choice | None = None
    encode: Choice | None = None
    text: Choice | None = None


class Preprocessing(Section):
    impute: Choice = AUTO
    missing_indicator: bool | Literal["auto"] = "auto"
    transform: Choice = NONE
    outliers: Choice = NONE
    scale: Choice = AUTO
    encode: Choice = AUTO
    text: Choice = AUTO
    polynomial: Choice = NONE
    """A degree, or a mapping of options. Either becomes the choice `polynomial` with those options."""
    select: Choice = NONE
    reduce: Choice = NONE
    balance: Choice = NONE
    target_transform: Choice = NONE
    columns: dict[str, ColumnSteps] = {}

    def overridden_by(self, other: "Preprocessing") -> Self:
        """These steps, with those that `other` sets itself in their place."""
        changes = {key: getattr(other, key) for key in other.model_fields_set}
        return self.model_copy(update={**changes, "columns": {**self.columns, **other.columns}})


class ModelEntry(Section):
    name: str
    label: str | None = None
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}
    defaults: Literal["mlrun", "library"] = "mlrun"
    space: Space | None = None
    preprocessing: Preprocessing = Preprocessing()
    members: list["ModelEntry"] = []
    final: "ModelEntry | None" = None


class Search(Section):
    strategy: Literal["grid", "random", "bayesian", "evolutionary", "coarse_to_fine"] = "bayesian"
    surrogate: Literal["gp", "tpe"] = "tpe"
    trials: int | None = None
    """Candidates to try for each model. By default 50, or no cap for a grid or under a time limit."""
    time_limit: Annotated[float | None, Field(gt=0)] = None
    """Seconds, or a duration such as 90s or 10m, for the whole command."""
    trial_timeout: Annotated[float | None, Field(gt=0)] = None
    racing: bool | Literal["auto"] = "auto"
    select: Literal["best", "one_se"] = "best"


class Costs(Section):
    fp: float
    fn: float


class PrecisionFloor(Section):
    precision: float


class Gate(Section):
    min: float | None = None
    max: float | None = None
    max_drop: float | None = None


class Compute(Section):
    jobs: int | Literal["auto"] = "auto"
    device: Literal["cpu", "cuda"] = "cpu"
    scheduler: str | None = None


class Config(Section):
    name: str = "experiment"
    seed: int = 0
    task: TaskName | None = None
    data: Data = Data()
    split: Split = Split()
    cv: CrossValidation = CrossValidation()
    preprocessing: Preprocessing = Preprocessing()
    model: list[ModelEntry] = []
    """A name, one mapping or a list of either. Empty: the task's default model."""
    search: Search = Search()
    metrics: list[Choice] = []
    """The first chooses the winner. Empty: the task's default metrics."""
    costs: Costs | None = None
    calibrate: Literal["none", "sigmoid", "isotonic"] = "none"
    threshold: float | str | PrecisionFloor = 0.5
    refit: Literal["development", "all"] = "development"
    gates: dict[str, Gate] = {}
    compute: Compute = Compute()
