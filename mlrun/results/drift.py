"""How new rows differ from the training rows, as `predict` and `evaluate --data` report it."""

from typing import Literal

from mlrun.core.document import Record

DriftKind = Literal["numeric", "categorical", "date", "text", "score"]


class ColumnDrift(Record):
    """How far one input column, or one of the model's scores, has moved."""

    # A score's name is in brackets, and is never that of an input column.
    column: str
    # The population stability index.
    psi: float
    # The share of the rows outside the training range, or with an unseen level. None if the run stored no ranges.
    outside_range: float | None
    kind: DriftKind
    # Whether a `drift`, `outside-range` or `shifted-predictions` finding is about it.
    flagged: bool
