"""What a model stores in order to make its table from raw rows."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from mlrun.core.data_argument import DataPath, path_of, paths_in
from mlrun.core.stored import stored
from mlrun.core.wording import listed, quoted
from mlrun.data.io.source import FileDialect
from mlrun.data.types.column import ColumnFormat

SqlType = Literal["number", "boolean", "date", "timestamp", "text"]


def expression_key(name: str) -> str:
    """Where a derived column stands in the config, or without a name the filter."""
    return f"data.derive.{name}" if name else "data.where"


def count_before_joins(derived: Sequence[str], keys: Container[str | None]) -> int:
    """How many of the derived columns are made before the joins: those up to the last that is a key."""
    return max((count for count, name in enumerate(derived, 1) if name in keys), default=0)


@stored("table.input")
@dataclass(frozen=True)
class Input:
    """A column as an expression sees it."""

    name: str
    type: SqlType
    # How training spelled the values of a category. A later `YES` or `7` is then seen as `yes` or `007`.
    levels: tuple[str, ...] = ()
    # The numbers that are seen as missing.
    sentinels: tuple[float, ...] = ()


def describe_types(inputs: Iterable[Input]) -> str:
    """A sentence on the types of an expression's columns, for an error. Empty if it has none."""
    types = ", ".join(f"{quoted(each.name)} is a {each.type} column" for each in inputs)
    return f"{types}." if types else ""


@stored("table.expression")
@dataclass(frozen=True)
class Expression:
    """A derived column, or the filter."""

    # Empty for the filter.
    name: str
    # As the config has it, and as it is run.
    text: str
    sql: str
    inputs: tuple[Input, ...]
    type: SqlType
    format: ColumnFormat

    @property
    def key(self) -> str:
        """Where it stands in the config."""
        return expression_key(self.name)

    @property
    def input_names(self) -> list[str]:
        """The columns that it reads."""
        return [each.name for each in self.inputs]


@stored("table.join")
@dataclass(frozen=True)
class JoinStep:
    """A left join, many to one, and how its file was written."""

    # The position in `data.join`.
    index: int
    # As seen from the working folder. Loading a run puts in where the file is now.
    paths: tuple[str, ...]
    # For each key and each added column: its name in the table, and its name in the file.
    keys: dict[str, str]
    columns: dict[str, str]
    # By the names in the file.
    formats: dict[str, ColumnFormat]
    dialect: FileDialect
    missing: tuple[str, ...]

    def __hash__(self) -> int:
        return hash(self.paths)

    @property
    def key(self) -> str:
        """Where it stands in the config."""
        return f"data.join.{self.index}"

    @property
    def path(self) -> DataPath | None:
        """The file, pattern or list of them."""
        return path_of(self.paths[0] if len(self.paths) == 1 else list(self.paths))


@stored("table.plan")
@dataclass(frozen=True)
class TablePlan:
    """The joins, the derived columns and the filter."""

    joins: tuple[JoinStep, ...] = ()
    derived: tuple[Expression, ...] = ()
    where: Expression | None = None
    # How the data's own columns were written, for those that the steps read.
    formats: dict[str, ColumnFormat] = field(default_factory=dict)

    @property
    def steps(self) -> list[JoinStep | Expression]:
        """The joins and the derived columns, in the order in which they apply."""
        keys = {name for join in self.joins for name in join.keys}
        count = count_before_joins([expression.name for expression in self.derived], keys)
        return [*self.derived[:count], *self.joins, *self.derived[count:]]

    @property
    def expressions(self) -> list[Expression]:
        """The derived columns, and then any filter."""
        return [*self.derived, *filter(None, [self.where])]

    @property
    def made(self) -> list[str]:
        """The columns that the steps add or replace."""
        joined = [name for join in self.joins for name in join.columns]
        return list(dict.fromkeys([*joined, *(expression.name for expression in self.derived)]))

    def needed_for(
        self, names: Iterable[str], *, filters: bool = False, is_given: Callable[[str], object] = lambda name: False
    ) -> tuple[Self, list[str]]:
        """The steps that make these columns, and the raw columns that it takes.

        `filters` keeps the filter. `is_given` tells which joined columns come with the rows.
        """
        where = self.where if filters else None
        needed = dict.fromkeys([*names, *(where.input_names if where else [])])
        derived, joins = [], []
        for step in reversed(self.steps):
            if isinstance(step, JoinStep):
                columns = {name: own for name, own in step.columns.items() if name in needed and not is_given(name)}
                if columns:
                    needed = dict.fromkeys([*(name for name in needed if name not in columns), *step.keys])
                    joins.append(replace(step, columns=columns))
            elif step.name in needed:
                del needed[step.name]
                needed |= dict.fromkeys(step.input_names)
                derived.append(step)
        return replace(self, joins=tuple(joins[::-1]), derived=tuple(derived[::-1]), where=where), list(needed)

    def use_of(self, name: str) -> str:
        """A sentence, after a space, on which step reads a raw column. Empty if none does."""
        for join in self.joins:
            if name in join.keys:
                return f" It is the key by which {listed(join.columns)} would be joined."
        keys = [expression.key for expression in self.expressions if name in expression.input_names]
        return f" {keys[0]} reads it." if keys else ""

    def with_paths(self, paths: Sequence[DataPath]) -> Self:
        """The plan with each joined file in another place."""
        places = [tuple(map(str, paths_in(named))) for named in paths]
        joins = [replace(join, paths=place) for join, place in zip(self.joins, places, strict=True)]
        return replace(self, joins=tuple(joins))
