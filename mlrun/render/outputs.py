"""The terminal views of the verbs that write files from a stored run: `predict`, `report` and `export`."""

from pathlib import Path

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.console import show_next_steps, show_pairs
from mlrun.render.drift import show_drift
from mlrun.render.findings import show_findings
from mlrun.results.outputs import ExportedModel, PredictionSummary, Report


def show_predictions(console: Console, summary: PredictionSummary) -> None:
    """Print how many rows `predict` wrote, their drift and the findings."""
    destination = f" into {summary.output}" if summary.output else ""
    console.print(f"Predicted {counted(summary.rows, 'row')} with {summary.run}{destination}.", soft_wrap=True)
    show_drift(console, summary.drift, summary.rows)
    show_findings(console, summary.findings)


def show_report(console: Console, report: Report) -> None:
    """Print where `report` wrote its files, and what is missing from them."""
    console.print(f"Wrote {report.output}, with {counted(len(report.charts), 'plot')}.", soft_wrap=True)
    if report.plots:
        console.print(f"Saved the plots in {Path(report.plots[0]).parent}.", soft_wrap=True)
    show_findings(console, report.findings)


def show_exported(console: Console, exported: ExportedModel) -> None:
    """Print what `export` wrote, and the command that serves it."""
    console.print(f"Exported {exported.run} to {exported.output}.", soft_wrap=True)
    decision = "" if exported.threshold is None else f" and the threshold {exported.threshold:.4g}"
    entries = {
        "model": f"{exported.model} with its preprocessing{decision}",
        "takes": f"{counted(len(exported.inputs), 'column')}, matched by name",
        "carries": f"the source of {', '.join(exported.code)}",
        "needs": "the libraries pinned in its requirements.txt",
    }
    show_pairs(console, entries)
    show_next_steps(console, [["mlflow", "models", "serve", "--model-uri", exported.output, "--env-manager", "local"]])
