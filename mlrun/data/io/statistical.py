"""Reads the files of Stata, SPSS and SAS through pyreadstat, which makes their declared missing values missing."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.config.data_settings import Data
from mlrun.core.errors import DataError
from mlrun.core.findings import FindingKind
from mlrun.core.wording import listed
from mlrun.data.io.readstat_process import read_in_process
from mlrun.data.io.source import DAMAGE_HINT, Batch, FileDialect, Source
from mlrun.data.io.text_file import open_bytes
from mlrun.data.names import Names
from mlrun.data.types.cells import as_strings, to_floats

PARTLY_LABELLED = FindingKind(
    "partly-labelled",
    "info",
    "A Stata, SPSS or SAS variable has labels for only some of its values, so it was read as numbers.",
    "If a labelled value stands for no answer, list it in data.sentinels. If all are codes, set data.types.",
)

# Each is the end of the name of a pyreadstat function.
StatisticalFormat: TypeAlias = Literal["dta", "sav", "sas7bdat", "xport"]
SAS_FORMATS: tuple[StatisticalFormat, ...] = ("sas7bdat", "xport")

# The display formats that make a number a date, each with its epoch and its unit in microseconds or months.
# pyreadstat's own conversion misses many of them, and wraps durations at 24 hours. Without it, they stay seconds.
_SECOND = (10**6, "us")
_DAY = (86_400 * 10**6, "us")
_SAS_DATES = (
    (r"DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|(E|B|IS)8601D[TNZ]", "1960-01-01", _SECOND),
    (
        r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|JULIAN|NLDATE|(E|B|IS)8601DA",
        "1960-01-01",
        _DAY,
    ),
)
_DATE_FORMATS = {
    "dta": (
        (r"%-?t[cC].*", "1960-01-01", (1000, "us")),
        (r"%-?t?d.*", "1960-01-01", _DAY),
        (r"%-?tm.*", "1960-01", (1, "M")),
        (r"%-?tq.*", "1960-01", (3, "M")),
        (r"%-?th.*", "1960-01", (6, "M")),
    ),
    "sav": ((r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR", "1582-10-14", _SECOND),),
    "sas7bdat": _SAS_DATES,
    "xport": _SAS_DATES,
}
# The display formats that make a number the seconds of a duration or a time of day, in SPSS and SAS.
_DURATION_FORMAT = r"[DM]?TIME|TIMEAMPM|HHMM|MMSS|TOD|(E|B|IS)8601TM"
_XPORT_RECORD_BYTES = 80
_XPORT_MEMBER = b"HEADER RECORD*******MEMB"


class StatisticalSource(Source):
    """A Stata, SPSS or SAS data set, held in memory. A variable whose values all have labels is read as its labels."""

    declares_numbers = True

    def __init__(self, path: Path, kind: StatisticalFormat, settings: Data, dialect: FileDialect) -> None:
        file = _read(path, kind, settings.encoding or dialect.encoding)
        values = file["values"]
        super().__init__(path.name, [variable or "" for variable in values])
        displays = file["original_variable_types"]
        self._columns = [_to_array(cells, displays.get(name) or "", kind) for name, cells in values.items()]
        self.expected_rows = len(self._columns[0])
        self._labels: dict[int, dict[Any, str]] = {}
        for position, variable in enumerate(values):
            if re.fullmatch(_DURATION_FORMAT, _format_name(displays.get(variable) or "")):
                self.durations.add(self.names[position])
            if labels := _usable_labels(file["variable_value_labels"].get(variable, {}), self._columns[position]):
                self._labels[position] = labels
                self.value_labels[self.names[position]] = {_spell(code): text for code, text in labels.items()}
                # A later file is read as the training file was, whichever values its own rows have.
                if not dialect.names:
                    self._declare_type(position, file["variable_measure"].get(variable))
        names = Names(self.names)
        self.kept_as_codes.update(self.names.index(found) for name in dialect.coded if (found := names.get(name)))

    def batches(self) -> Iterator[Batch]:
        for start in range(0, self.expected_rows, self.batch_rows):
            batch = [column.slice(start, self.batch_rows) for column in self._columns]
            for position in self._labels.keys() - self.kept_as_codes:
                batch[position] = _apply_labels(batch[position], self._labels[position])
            yield batch

    def _declare_type(self, position: int, measure: str | None) -> None:
        """Tell a category from a quantity with a few labelled values, such as an age in which 99 is `Refused`."""
        name = self.names[position]
        column = self._columns[position]
        labels = self._labels[position]
        present = set(pc.unique(column).drop_null().to_pylist())
        labelled = sorted(present & labels.keys())
        is_mostly_labelled = len(labelled) > len(present) / 2
        if len(labelled) == len(present):
            self.declared_types[name] = list(labels.values()) if measure == "ordinal" else "categorical"
        elif column.type == pa.string() or (measure == "nominal" and is_mostly_labelled):
            self.declared_types[name] = "categorical"
        else:
            self.kept_as_codes.add(position)
            if labelled:
                examples = listed([f"{_spell(code)} = {labels[code]}" for code in labelled], 4)
                self.report(PARTLY_LABELLED(f"'{name}' is read as numbers, since only some have labels: {examples}."))


def _read(path: Path, kind: StatisticalFormat, encoding: str | None) -> dict[str, Any]:
    """The result of `read_in_process`, with each variable's labels also if they come from a SAS catalog."""
    with open_bytes(path) as stream:
        contents = stream.read()
    if _is_cut_short(contents, kind):
        raise EOFError("its end is missing")
    if kind == "xport" and contents.count(_XPORT_MEMBER) > 1:
        # pyreadstat would read the others as rows of the first.
        raise DataError("The file holds several data sets.", hint="Export only the one to use.", where=path.name)
    catalog = find_catalog(path) if kind in SAS_FORMATS else None
    try:
        file = read_in_process(kind, contents, encoding, catalog)
    except OSError as error:
        subject = f"The file or its catalog {catalog.name}" if catalog else "The file"
        hint = f"{DAMAGE_HINT} If its text is in another encoding than it declares, set data.encoding."
        raise DataError(f"{subject} cannot be read ({error}).", hint=hint, where=path.name) from error
    if len(set(map(len, file["values"].values()))) > 1:
        raise EOFError("its variables differ in length")
    if catalog:
        for name, display in file["original_variable_types"].items():
            file["variable_value_labels"][name] = file["value_labels"].get(_format_name(display or ""), {})
    return file


def _is_cut_short(contents: bytes, kind: StatisticalFormat) -> bool:
    """The cuts that pyreadstat accepts, with the loss of rows or labels."""
    if kind == "xport":
        return len(contents) % _XPORT_RECORD_BYTES != 0
    return contents.startswith(b"<stata_dta>") and b"</stata_dta>" not in contents


def find_catalog(path: Path) -> Path | None:
    """The file in which SAS keeps the value labels of the data set at `path`, if it lies beside it."""
    candidates = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((catalog for catalog in candidates if catalog.is_file()), None)


def _format_name(display: str) -> str:
    """A display format without its width: DATE for DATE9."""
    return display.rstrip("0123456789.")


def _to_array(values: list[Any], display: str, kind: StatisticalFormat) -> pa.Array:
    """One variable as numbers, strings or, if its display format says so, timestamps."""
    column = pa.array(values, from_pandas=True)
    if column.type == pa.string():
        return column
    numbers = to_floats(column)
    for pattern, epoch, (count, unit) in _DATE_FORMATS[kind]:
        if re.fullmatch(pattern, _format_name(display)):
            with np.errstate(over="ignore", invalid="ignore"):
                elapsed = np.round(numbers * count).astype(f"timedelta64[{unit}]")
            return pa.array((np.datetime64(epoch) + elapsed).astype("datetime64[us]"), from_pandas=True)
    return pa.array(numbers, from_pandas=True)


def _usable_labels(labels: dict[Any, str], column: pa.Array) -> dict[Any, str]:
    """The labels in the order of their codes, all different, without those of missing values such as Stata's `.a`."""
    if pa.types.is_timestamp(column.type):
        return {}
    has_text_codes = column.type == pa.string()
    codes = sorted(code for code in labels if isinstance(code, str) == has_text_codes and (labels[code] or "").strip())
    uses = Counter(labels[code].strip() for code in codes)
    usable = {}
    for code in codes:
        label = labels[code].strip()
        usable[code] = label if uses[label] == 1 else f"{label} ({_spell(code)})"
    return usable


def _spell(code: float | str) -> str:
    return code if isinstance(code, str) else str(code).removesuffix(".0")


def _apply_labels(codes: pa.Array, labels: dict[Any, str]) -> pa.Array:
    """Each code's label, or the code itself if it has none."""
    positions = pc.index_in(codes, value_set=pa.array(list(labels), codes.type))
    return pc.coalesce(pa.array(list(labels.values()), pa.string()).take(positions), as_strings(codes))
