"""The config's `split` and `cv` sections."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from mlrun.config import spelling
from mlrun.config.parts import Duration, Section, rows_or_duration
from mlrun.config.spelling import AnyCase, Invalid, Real, Text, Whole, typed_as


class TestColumn(Section):
    """A column that says which rows are the test set."""

    name: Text
    """The column."""
    test: Text
    """Its value in the test rows."""


class Split(Section):
    """How the test set is chosen. Cross-validation and every inner split follow the same rules."""

    strategy: Annotated[Literal["random", "stratified", "structured"], AnyCase] | None = None
    """By default structured with a group or time, given or found in the data; else stratified, or random for values."""
    test_size: spelling.Number = 0.2
    """A share below 1, or a number of rows. 0: no test set."""
    group: Text | None = None
    """A column whose groups are never on both sides of a split."""
    time: Text | None = None
    """A column by which training rows are always earlier than the rows that score them. Or two: `year,month`."""
    gap: Annotated[int | Duration, rows_or_duration(0), typed_as("integer", "string")] = 0
    """Rows, or a duration such as 7d, left out between the two sides of a split in time."""
    column: TestColumn | None = None
    """Take the test rows from the data."""
    copies: Annotated[Literal["rows", "features"], AnyCase] = "rows"
    """What copies have in common: the whole row but for identifiers, or only the features in use."""

    @property
    def is_open(self) -> bool:
        """Whether it is left to the data to say how rows are split."""
        return self.strategy is None and self.group is None and self.time is None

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
