"""The terminal view of `compare`: the verdicts, each run's own scores, and the paired differences."""

from rich.console import Console

from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import UNDEFINED, interval, number
from mlrun.render.verdicts import show_findings
from mlrun.results.comparison import Comparison, RunDifference

_COLOURS = {"better": "green", "worse": "red"}
_SMALLEST_P = 0.0001


def show_comparison(console: Console, comparison: Comparison) -> None:
    for verdict in comparison.verdicts:
        console.print(styled(verdict, "bold"))
    _show_scores(console, comparison)
    others = len(comparison.runs) - 1
    for position in range(others):
        _show_differences(console, position + 2, comparison.comparisons[position::others])
    if others > 1:
        indented(
            console, styled(f"Each p has Holm's adjustment for the {others} runs; the intervals have none.", "dim")
        )
    show_findings(console, comparison.findings)


def _show_scores(console: Console, comparison: Comparison) -> None:
    heading(console, "Runs", "" if comparison.positive is None else f"positive class: {comparison.positive}")
    runs = table("#", "run", "model", "scored on", numeric=[0])
    for place, side in enumerate(comparison.runs, start=1):
        runs.add_row(str(place), side.run, side.model, side.scored)
    indented(console, runs)
    heading(console, "Scores", "each run on its own rows")
    metrics = list(comparison.runs[0].metrics)
    scores = table("#", *metrics, numeric=range(len(metrics) + 1))
    for place, side in enumerate(comparison.runs, start=1):
        scores.add_row(str(place), *(number(side.metrics[name].value) for name in metrics))
    indented(console, scores)


def _show_differences(console: Console, place: int, differences: list[RunDifference]) -> None:
    basis, count = differences[0].paired_on, differences[0].pairs
    heading(console, f"Run {place} minus run 1", f"on {count:,} shared {basis}" if count else "not paired")
    listed = table("metric", "difference", "95% interval", "p", "verdict", "test", numeric=[1, 2, 3])
    for each in differences:
        sign = "+" if (each.difference or 0) > 0 else ""
        p = UNDEFINED if each.p is None else f"<{_SMALLEST_P}" if each.p < _SMALLEST_P else f"{each.p:.4f}"
        verdict = styled(each.verdict, _COLOURS.get(each.verdict, ""))
        listed.add_row(
            each.metric, sign + number(each.difference), interval(each.low, each.high), p, verdict, each.method
        )
    indented(console, listed)
