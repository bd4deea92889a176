"""The results of the verbs that write files from a stored run: `predict`, `report` and `export`."""

from typing import Any

from mlrun.core.document import Document
from mlrun.core.findings import Finding
from mlrun.results.drift import ColumnDrift


class PredictionSummary(Document):
    """What `predict` returns: how many rows it wrote, and where."""

    run: str
    rows: int
    # None when the predictions went to stdout.
    output: str | None
    drift: list[ColumnDrift] = []
    findings: list[Finding] = []


class PredictedRows(PredictionSummary):
    """What `predict --json` prints without an output file: the summary, and the rows themselves."""

    predictions: list[dict[str, Any]]


class Report(Document):
    """What `report` returns: the files that it wrote."""

    run: str
    # The HTML file.
    output: str
    # The names of the plots in it.
    charts: list[str]
    # The image files written for `--plots`.
    plots: list[str] = []
    findings: list[Finding] = []


class ExportedModel(Document):
    """What `export` returns: the MLflow model folder that it wrote, and what serving it takes."""

    run: str
    output: str
    model: str
    # The columns that a request must have.
    inputs: list[str]
    threshold: float | None
    requirements: list[str]
    # The packages and modules whose source the folder carries.
    code: list[str]
