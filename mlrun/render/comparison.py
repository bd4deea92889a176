"""The terminal view of `compare`: the verdicts, each run's own scores, and the paired differences."""

from rich.console import Console

from mlrun.render.console import heading, indented, styled, table
from mlrun.render.findings import show_findings
from mlrun.render.numbers import UNDEFINED, interval, number, p_value
from mlrun.results.comparison import Comparison, RunDifference

_COLOURS = {"better": "green", "worse": "red"}


def show_comparison(console: Console, comparison: Comparison) -> None:
    """Print the verdicts, each run's own scores, and each later run's differences from the first."""
    for verdict in comparison.verdicts:
        console.print(styled(verdict, "bold"))
    _show_scores(console, comparison)
    others = len(comparison.runs) - 1
    for index in range(others):
        # The differences are ordered by metric and then by run. Runs are numbered from 1, and the first has none.
        _show_differences(console, index + 2, comparison.comparisons[index::others])
    if others > 1:
        note = f"Each p has Holm's adjustment for the {others} runs; the intervals have none."
        indented(console, styled(note, "dim"))
    show_findings(console, comparison.findings)


def _show_scores(console: Console, comparison: Comparison) -> None:
    heading(console, "Runs", "" if comparison.positive is None else f"positive class: {comparison.positive}")
    runs = table("#", "run", "model", "scored on", numeric=[0])
    for run_number, run in enumerate(comparison.runs, start=1):
        runs.add_row(str(run_number), run.run, run.model, run.scored)
    indented(console, runs)
    heading(console, "Scores", "each run on its own rows")
    metrics = list(comparison.runs[0].metrics)
    scores = table("#", *metrics, numeric=range(len(metrics) + 1))
    for run_number, run in enumerate(comparison.runs, start=1):
        scores.add_row(str(run_number), *(number(run.metrics[name].value) for name in metrics))
    indented(console, scores)


def _show_differences(console: Console, run_number: int, differences: list[RunDifference]) -> None:
    first = differences[0]
    pairing = f"on {first.pairs:,} shared {first.paired_on}" if first.pairs else "not paired"
    heading(console, f"Run {run_number} minus run 1", pairing)
    listed = table("metric", "difference", "95% interval", "p", "verdict", "test", numeric=[1, 2, 3])
    for each in differences:
        sign = "+" if each.difference is not None and each.difference > 0 else ""
        listed.add_row(
            each.metric,
            sign + number(each.difference),
            interval(each.low, each.high),
            UNDEFINED if each.p is None else p_value(each.p, decimals=4),
            styled(each.verdict, _COLOURS.get(each.verdict, "")),
            each.method,
        )
    indented(console, listed)
