"""Findings: the warnings and information that come with a result. Only a few of them stop training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from mlrun.core.document import Record
from mlrun.core.errors import DataError
from mlrun.core.progress import Progress

Level = Literal["info", "warning"]


class Finding(Record):
    """A warning or a piece of information. Code reads its fields; `message` and `advice` are only for people."""

    code: str
    level: Level
    message: str
    advice: str = ""
    # The columns that it is about, where a command or a script can act on them.
    columns: list[str] = []
    # Whether `fit` and `tune` refuse to train until the config resolves it. Other commands only report it.
    stops: bool = False


FINDING_KINDS: dict[str, "FindingKind"] = {}


@dataclass(frozen=True)
class FindingKind:
    """A kind of finding. Calling it with a message makes a `Finding`.

    Each kind is declared beside the code that reports it. `mlrun list findings` and the reference page are generated
    from these declarations.
    """

    code: str
    level: Level
    meaning: str
    advice: str

    def __post_init__(self) -> None:
        FINDING_KINDS[self.code] = self

    def __call__(self, message: str, *, columns: Sequence[str] = (), advice: str = "", stops: bool = False) -> Finding:
        """Make a finding of this kind. `advice` replaces the kind's own where it can be more exact."""
        return Finding(
            code=self.code,
            level=self.level,
            message=message,
            advice=advice or self.advice,
            columns=list(columns),
            stops=stops,
        )


def deduplicate(findings: Iterable[Finding]) -> list[Finding]:
    """The findings without repeats, warnings first."""
    unique = {(finding.code, finding.message): finding for finding in findings}
    return sorted(unique.values(), key=lambda finding: finding.level != "warning")


def announce(findings: Iterable[Finding], progress: Progress) -> None:
    """Show the warnings before the first fit. Raise a `DataError` instead if any of them stops training."""
    warnings = [finding for finding in deduplicate(findings) if finding.level == "warning"]
    if blocking := [finding for finding in warnings if finding.stops]:
        *earlier, last = blocking
        earlier_lines = [f"{finding.message} {finding.advice}" for finding in earlier]
        raise DataError("\n".join([*earlier_lines, last.message]), hint=last.advice)
    if warnings:
        progress.note("Warnings about the data, before training. They are listed again with the results.")
    for finding in warnings:
        progress.note(f"  {finding.message} {finding.advice} [{finding.code}]")
