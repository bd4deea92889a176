"""What typing a file has to tell the user: how it read things, and where it could not."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mlrun.core.errors import DataError, ReadingError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.core.wording import listed, quoted
from mlrun.data.types.distinct import Distinct

VALUE_FORMAT = FindingKind(
    "value-format",
    "info",
    "Numbers, dates or missing values were not written plainly. The message says how they were read.",
    "If that is wrong, set data.decimal, data.date_format or data.types.",
)


@dataclass
class Remarks:
    # Where a row of the cells being typed stands in the file.
    locate: Callable[[int], str] = str
    _columns: dict[tuple[FindingKind, str], dict[str, None]] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        """One for all the columns of which the same was said."""
        return [kind(f"{listed(names)}: {how}.") for (kind, how), names in self._columns.items()]

    def say(self, name: str, how: str, kind: FindingKind = VALUE_FORMAT) -> None:
        self._columns.setdefault((kind, how), {})[name] = None

    def fault(self, name: str, cells: Distinct, flagged: Array, problem: str, hint: str) -> DataError:
        row, value = cells.first(flagged)
        return ReadingError(f"{quoted(value)} in column '{name}' {problem}.", hint=hint, where=self.locate(row))

    def stray(self, name: str, cells: Distinct, flagged: Array, problem: str, more: str = "") -> DataError:
        hint = (
            f"If it means missing, add it to data.missing. If the column is a category, set data.types: "
            f"{{{name}: categorical}}. If the line is not data, add it to data.skip_lines. {more}"
        )
        return self.fault(name, cells, flagged, problem, hint.strip())
