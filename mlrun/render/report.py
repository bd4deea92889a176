"""The terminal view of `report`: where the files are, and what is missing from them."""

from pathlib import Path

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.verdicts import show_findings
from mlrun.results.report import Report


def show_report(console: Console, report: Report) -> None:
    console.print(f"Wrote {report.output}, with {counted(len(report.charts), 'plot')}.", soft_wrap=True)
    if report.plots:
        console.print(f"Saved the plots in {Path(report.plots[0]).parent}.", soft_wrap=True)
    show_findings(console, report.findings)
