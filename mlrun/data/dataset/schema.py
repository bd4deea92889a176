"""What a saved model remembers of its training file, in order to read later files the same way."""

from dataclasses import dataclass, field

from mlrun.core.rows import Feature
from mlrun.core.stored import stored
from mlrun.data.io.source import FileDialect
from mlrun.data.table.plan import TablePlan
from mlrun.data.types.column import ColumnFormat


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """The columns that training used, their roles, and how they were written."""

    features: tuple[Feature, ...]
    text_columns: tuple[str, ...] = ()
    # For clustering, the column of known classes if there is one.
    target: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    # How each of the columns above was written.
    formats: dict[str, ColumnFormat] = field(default_factory=dict)
    # The spellings of a missing value from `data.missing`.
    missing: tuple[str, ...] = ()
    # How the training file was laid out.
    dialect: FileDialect = field(default_factory=FileDialect)
    # Clustering only: the known classes, which a clustering `Task` does not hold.
    labels: tuple[str, ...] = ()
    # The months, quarters or weeks within `time`, where that holds years.
    time_within: str | None = None
    # The column that is copied to the predictions, where a file has it.
    id: str | None = None
    # How `data.join`, `data.derive` and `data.where` make the table from raw rows. None without them.
    table: TablePlan | None = None

    @property
    def inputs(self) -> list[str]:
        """The columns that the model learns from."""
        return [feature.name for feature in self.features] + list(self.text_columns)

    @property
    def plan(self) -> TablePlan:
        """The table's plan, which may have no steps."""
        return self.table or TablePlan()

    @property
    def raw_inputs(self) -> list[str]:
        """The columns that a file must have to be predicted."""
        return self.plan.needed_for(self.inputs)[1]

    @property
    def made_id(self) -> str | None:
        """The id, if it is a joined or derived column."""
        return self.id if self.id in self.plan.made else None

    @property
    def steps_to_predict(self) -> TablePlan:
        """The part of the plan that predicting can use."""
        return self.plan.needed_for([*self.inputs, *filter(None, [self.time, self.time_within, self.made_id])])[0]
