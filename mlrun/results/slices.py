"""What results say about slices, apart from their scores: their names, their gaps and the gates' verdicts."""

from typing import Literal

from mlrun.core.document import Record
from mlrun.core.wording import quoted

# `uncertain` misses a bound by no more than noise explains, and `exempt` has fewer rows than the gate's `min_rows`.
Verdict = Literal["passed", "failed", "uncertain", "small", "undefined", "exempt"]


class SliceName(Record):
    """A column and one of its values, months or fifths. The value is None for the rows that have none."""

    column: str
    value: str | None

    @property
    def label(self) -> str:
        """The value as a message names it."""
        return "(missing)" if self.value is None else quoted(self.value)


class SliceVerdict(SliceName):
    """What a gate made of one slice."""

    score: float | None
    verdict: Verdict


class SliceGap(Record):
    """How far apart a metric is in the best and the worst slice of a column, and the values of those two."""

    column: str
    metric: str
    gap: float
    best: str | None
    worst: str | None
