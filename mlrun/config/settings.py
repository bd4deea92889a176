"""The config as typed, frozen settings. Names in the catalogue are checked by the layer that declares them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mlrun.config import spelling
from mlrun.config.parts import (
    AUTO,
    NONE,
    Choice,
    Duration,
    Range,
    Section,
    flatten_space,
    read_dimension,
    read_name,
    rows_or_duration,
)
from mlrun.config.spelling import AnyCase, Free, Invalid, Real, Seconds, Text, Texts, Whole, typed_as
from mlrun.core.task import TaskName

Dimension = Range | list[Any]
Space = dict[str, Dimension]
NoNulls = BeforeValidator(spelling.without_nulls)
ColumnType = Literal["numeric", "categorical", "date", "text"]
SwitchOrAuto = Annotated[
    bool | Literal["auto"], BeforeValidator(spelling.read_switch_or_auto), typed_as("boolean", "string")
]


def _read_column_type(written: Any) -> Any:
    if not isinstance(written, list):
        return spelling.read_word(written, get_args(ColumnType))
    levels = [spelling.read_text(level) for level in written]
    if not levels or not all(isinstance(level, str) for level in levels) or len(set(levels)) < len(levels):
        raise Invalid("It should list each level once, from the lowest to the highest.")
    return levels


class Data(Section):
    """The table: where it is, what its columns are for, and how to read it."""

    path: Path | None = None
    """The data file, relative to the config."""
    target: Text | None = None
    """The column to predict."""
    positive: Text | None = None
    """The positive one of two classes. By default 1, true or yes where the labels are such a pair, else the rarer."""
    test_path: Path | None = None
    """A file of test rows, instead of splitting them off."""
    features: Annotated[Texts, Field(min_length=1)] | None = None
    """Use only these columns."""
    drop: Texts = []
    """Columns to leave out."""
    types: Annotated[dict[str, Annotated[ColumnType | list[Text], BeforeValidator(_read_column_type)]], NoNulls] = {}
    """By column: numeric, categorical, date, text, or its levels in order."""
    missing: Texts = []
    """More spellings of a missing value, such as -200."""
    weight: Text | None = None
    """A column of row weights, used in fitting and in scoring."""
    duplicates: Annotated[Literal["auto", "keep", "group", "drop"], AnyCase] = "auto"
    """What to do with copies of a row. auto keeps them on one side of every split, unless repeats are natural."""
    label: Text | None = None
    """For clustering: a column of known classes to score against."""
    encoding: Text | None = None
    """The file's text encoding, where it is not UTF-8, UTF-16 or Windows-1252."""
    delimiter: Annotated[str, Field(min_length=1)] | None = None
    """The character between fields, where the file leaves doubt. `tab` and `space` may be spelled out."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves doubt."""
    header: Annotated[bool | int, typed_as("boolean", "integer", "string")] | None = None
    """false: the file has no header. A number: the header's line, counted from 1."""
    sheet: str | int | None = None
    """A workbook's sheet, by name or number."""
    date_format: str | dict[str, str] | None = None
    """A format such as %d/%m/%Y, for all date columns or by column."""
    skip_lines: Annotated[list[Whole], BeforeValidator(spelling.as_names), typed_as("array", "integer", "string")] = []
    """Lines of the file, counted from 1, that are not data. Negative numbers count from the end."""

    @field_validator("delimiter", mode="before")
    @classmethod
    def _delimiter_by_name(cls, written: Any) -> Any:
        names = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
        return names.get(str(written).lower(), written)

    @field_validator("header", mode="before")
    @classmethod
    def _switch_or_line(cls, written: Any) -> bool | int:
        switch = spelling.as_switch(written)
        return spelling.read_count(written, 1) if switch is None else switch


class TestColumn(Section):
    """A column that says which rows are the test set."""

    name: Text
    """The column."""
    test: Text
    """Its value in the test rows."""


class Split(Section):
    """How the test set is chosen. Cross-validation and every inner split follow the same rules."""

    strategy: Annotated[Literal["random", "stratified", "structured"], AnyCase] | None = None
    """By default structured with a group or time, else stratified for classes and random for values."""
    test_size: spelling.Number = 0.2
    """A share below 1, or a number of rows. 0: no test set."""
    group: Text | None = None
    """A column whose groups are never on both sides of a split."""
    time: Text | None = None
    """A column by which training rows are always earlier than the rows that score them."""
    gap: Annotated[int | Duration, rows_or_duration(0), typed_as("integer", "string")] = 0
    """Rows, or a duration such as 7d, left out between the two sides of a split in time."""
    column: TestColumn | None = None
    """Take the test rows from the data."""

    @field_validator("test_size")
    @classmethod
    def _share_or_rows(cls, size: float) -> float:
        if not (0 <= size < 1 or (size > 1 and size == int(size))):
            raise Invalid(f"It cannot be {size}.", "Give a share below 1, such as 0.2 or 20%, or a number of rows.")
        return int(size) if size > 1 else size


class CrossValidation(Section):
    """How candidates are scored on the development rows."""

    strategy: Annotated[Literal["holdout", "kfold", "shuffle", "loo", "oob", "none"], AnyCase] = "kfold"
    """loo is leave-one-out, oob is out-of-bag."""
    folds: Annotated[Whole, Field(ge=2, le=100_000)] = 5
    """The number of folds, or of shuffled splits."""
    repeats: Annotated[Whole, Field(ge=1, le=1000)] = 1
    """How often the folds are drawn anew."""
    size: Annotated[Real, Field(gt=0, lt=1)] | None = None
    """holdout and shuffle: the share of the rows that each split scores; 0.2 by default."""
    window: Annotated[int | Duration, rows_or_duration(1), typed_as("integer", "string")] | None = None
    """Under time: train on a sliding window of so many rows, or of a duration, instead of a growing one."""
    fold_column: Text | None = None
    """A column that gives each row's fold."""
    nested: Annotated[Whole, Field(ge=2, le=1000)] | None = None
    """Outer folds, for an unbiased estimate of the whole search."""


class ColumnSteps(Section):
    """Steps for one column, in place of the table-wide ones."""

    impute: Choice | None = None
    """How its missing values are filled."""
    missing_indicator: SwitchOrAuto | None = None
    """Add a column that says where it was missing."""
    transform: Choice | None = None
    """Reshapes its distribution."""
    outliers: Choice | None = None
    """What is done with its extreme values."""
    scale: Choice | None = None
    """How it is scaled."""
    encode: Choice | None = None
    """How its categories become numbers."""
    text: Choice | None = None
    """How its free text becomes numbers."""


class Preprocessing(Section):
    """Steps, each fitted inside the fold. auto is what the model needs and no more."""

    impute: Choice = AUTO
    """How missing numbers are filled."""
    missing_indicator: SwitchOrAuto = "auto"
    """Add columns that say where values were missing."""
    transform: Choice = NONE
    """Reshapes the distribution of numeric columns."""
    outliers: Choice = NONE
    """What is done with extreme values."""
    scale: Choice = AUTO
    """How numeric columns are scaled."""
    encode: Choice = AUTO
    """How categories become numbers. A missing category is a level of its own."""
    text: Choice = AUTO
    """How free text becomes numbers."""
    polynomial: Choice = NONE
    """Powers and products of features: a degree, or a mapping of options."""
    select: Choice = NONE
    """How features are selected."""
    reduce: Choice = NONE
    """How features are projected to fewer dimensions."""
    balance: Choice = NONE
    """How unequal classes are evened out in the training rows."""
    target_transform: Choice = NONE
    """Fit a regression on a transformed target. Predictions come back in its own units."""
    columns: Annotated[dict[str, ColumnSteps], NoNulls] = {}
    """Steps for single columns."""

    @field_validator("polynomial", mode="before")
    @classmethod
    def _as_polynomial_choice(cls, written: Any) -> Any:
        if isinstance(written, dict):
            return {"name": "polynomial", **written}
        if type(written) is not bool and (isinstance(written, int | float) or str(written).isdigit()):
            return {"name": "polynomial", "degree": spelling.read_count(written, 1)}
        return written

    def overridden_by(self, other: "Preprocessing") -> Self:
        """These steps, with those that `other` sets itself in their place."""
        changes = {key: getattr(other, key) for key in other.model_fields_set}
        return self.model_copy(update={**changes, "columns": {**self.columns, **other.columns}})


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
    surrogate: Annotated[Literal["gp", "tpe"], AnyCase] = "tpe"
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
    """With `evaluate --baseline`: the largest absolute worsening that passes."""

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
    calibrate: Annotated[Literal["none", "sigmoid", "isotonic"], AnyCase] = "none"
    """How the winner's probabilities are calibrated."""
    threshold: float | str | PrecisionFloor = 0.5
    """The probability above which a row is positive, a metric to optimise such as f1, or {precision: 0.9}."""
    refit: Annotated[Literal["development", "all"], AnyCase] = "development"
    """all: the saved model is trained on the test rows too, after they were scored."""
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
    def _probability_or_goal(cls, written: Any) -> float | str | PrecisionFloor:
        if isinstance(written, dict | PrecisionFloor):
            return PrecisionFloor.model_validate(written)
        if isinstance(written, str) and written[:1].isalpha():
            return read_name(written)
        if not 0 <= (probability := spelling.read_number(written)) <= 1:
            raise Invalid(f"It should be a probability from 0 to 1, not {probability}.")
        return float(probability)
