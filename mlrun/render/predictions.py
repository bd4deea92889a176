"""What `predict` says besides its predictions."""

from typing import Any

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.verdicts import show_findings
from mlrun.results.run import PredictionSummary


class PredictedRows(PredictionSummary):
    """With `--json` and no output file, the rows themselves go into the document."""

    predictions: list[dict[str, Any]]


def show_predictions(console: Console, summary: PredictionSummary) -> None:
    destination = f" into {summary.output}" if summary.output else ""
    console.print(f"Predicted {counted(summary.rows, 'row')} with {summary.run}{destination}.", soft_wrap=True)
    show_findings(console, summary.findings)
