"""Findings: things worth telling the user that do not stop the work."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mlrun.core.document import Record

Level = Literal["info", "warning"]


class Finding(Record):
    code: str
    level: Level
    message: str
    advice: str = ""


FINDING_KINDS: dict[str, "FindingKind"] = {}


@dataclass(frozen=True)
class FindingKind:
    """Declared beside the code that raises it. The findings reference is generated from these declarations."""

    code: str
    level: Level
    meaning: str
    advice: str

    def __post_init__(self) -> None:
        FINDING_KINDS[self.code] = self

    def __call__(self, message: str) -> Finding:
        return Finding(code=self.code, level=self.level, message=message, advice=self.advice)


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """The findings without repeats, warnings first."""
    unique = {(finding.code, finding.message): finding for finding in findings}
    return sorted(unique.values(), key=lambda finding: finding.level != "warning")
