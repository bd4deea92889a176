"""What every format's reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import pyarrow as pa

from mlrun.core.errors import DataError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.stored import stored
from mlrun.core.wording import listed
from mlrun.data.arrays import from_strings
from mlrun.data.names import tidy_name, unique_names

MOST_COLUMNS = 100_000
BATCH_CELLS = 500_000
_MOST_THREADS = 4

FILE_DIALECT = FindingKind(
    "file-dialect",
    "info",
    "The file is not plain comma-separated UTF-8. The message says how it was read.",
    "If that is wrong, set data.encoding, data.delimiter or data.sheet.",
)
RENAMED_COLUMNS = FindingKind(
    "renamed-columns",
    "info",
    "Columns that had no name, or the name of an earlier column, were given one of their own.",
    "Use these names in the config.",
)

# One array for each column, all of one length. Text formats give strings, with null or "" for an empty cell.
Batch = list[pa.Array]


def reading_threads() -> int:
    """Within the CPU affinity and a container's quota. The import takes longer than reading a small file."""
    from joblib import cpu_count

    return min(cpu_count(), _MOST_THREADS)


@stored("file-habits")
@dataclass(frozen=True)
class FileDialect:
    """How the training file was laid out. A later file is read the same way where it does not show otherwise."""

    names: tuple[str, ...] = ()
    has_header: bool = True
    encoding: str | None = None
    delimiter: str = ""
    sheet: str | int | None = None
    # What the lines of `data.skip_lines` held, since a later file has them in other places if at all.
    skipped: tuple[str, ...] = ()


class Source(ABC):
    """Named columns that can be read in batches, as often as needed."""

    # A semicolon hints that numbers are written the continental way, and a comma that they are not.
    delimiter = ""
    has_header = True
    # A rough count that saves growing arrays; 0 if there is no telling.
    expected_rows = 0
    skipped_text: tuple[str, ...] = ()
    # Whether a row of empty cells above the last row of data is a row too, as it must be for predictions to line up.
    keeps_empty_rows = False

    def __init__(self, label: str, written_names: Sequence[str]) -> None:
        if not written_names:
            raise DataError("There are no columns.", hint="It needs named columns and rows of data.", where=label)
        if len(written_names) > MOST_COLUMNS:
            problem = f"There are {len(written_names):,} columns, and the limit is {MOST_COLUMNS:,}."
            raise DataError(problem, hint="Each row must be one case, and each column one feature.", where=label)
        self.label = label
        self.names = unique_names(written_names)
        # Types that the format itself records, in the form of `data.types`.
        self.declared: dict[str, Literal["numeric", "categorical"] | list[str]] = {}
        # Columns that a text reader may give as numbers or times from now on, which is quicker than converting them.
        self.parsed_types: dict[int, pa.DataType] = {}
        # The spellings of a missing value in those columns.
        self.number_gaps: set[str] = set()
        # Columns that someone needs as they were written, whatever they hold.
        self.kept_as_text: set[int] = set()
        self.nameless = [name for name, old in zip(self.names, written_names, strict=True) if not tidy_name(old)]
        self.findings: list[Finding] = []
        renamed = [name for name, old in zip(self.names, written_names, strict=True) if name != tidy_name(old)]
        if renamed:
            self.note(RENAMED_COLUMNS(f"{label}: nameless or repeated columns are called {listed(renamed)}."))

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The data rows, in order."""

    def locate(self, row: int) -> str:
        """Where a data row, counted from 0, stands in the file."""
        return f"{self.label}, row {row + 1}"

    def batches_of(self, rows: Iterable[Sequence[str]]) -> Iterator[Batch]:
        remaining = iter(rows)
        while block := list(islice(remaining, self.batch_rows)):
            yield [from_strings(column) for column in zip(*block, strict=True)]

    def has_no_rows(self) -> DataError:
        return DataError("There are no rows of data.", hint="It holds at most a header.", where=self.label)

    def note(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)

    @property
    def batch_rows(self) -> int:
        return max(BATCH_CELLS // max(len(self.names), 1), 500)
