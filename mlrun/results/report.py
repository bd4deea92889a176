"""What goes into a report, and the typed result of `report`."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlrun.core.document import Document
from mlrun.core.findings import Finding
from mlrun.results.charts import Chart


@dataclass(frozen=True)
class Section:
    title: str
    charts: Sequence[Chart] = ()
    # Which rows it shows, or why it shows nothing.
    note: str = ""


class Report(Document):
    run: str
    # The HTML file.
    output: str
    # The names of the plots in it.
    charts: list[str]
    # The image files written for `--plots`.
    plots: list[str] = []
    findings: list[Finding] = []
