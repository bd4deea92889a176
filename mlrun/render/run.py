"""The terminal view of `fit` and `tune`: what was assumed, what won, how good it is, and what to run next."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.classes import show_confusion
from mlrun.render.clusters import show_cluster_counts, show_clusters
from mlrun.render.console import heading, indented, next_steps, styled, table
from mlrun.render.leaderboard import show_leaderboard, show_winner, with_spread
from mlrun.render.numbers import duration, interval, number
from mlrun.render.problem import show_problem
from mlrun.render.verdicts import show_findings, show_gates
from mlrun.results.run import RunResult


def show_run(console: Console, result: RunResult, config_words: Sequence[str] = ()) -> None:
    """`config_words` are the arguments that would give `tune` the same config."""
    show_problem(console, result.name, result.task, result.data, result.assumed)
    if result.cluster_counts:
        show_cluster_counts(console, result)
    if len(result.cluster_counts) < len(result.candidates):
        show_leaderboard(console, result)
    show_winner(console, result)
    _show_scores(console, result)
    if result.confusion:
        show_confusion(console, result.confusion, result.threshold)
    show_clusters(console, result.clusters)
    show_gates(console, result.gates)
    show_findings(console, result.findings)
    console.print()
    console.print(f"Saved {result.run} after {duration(result.seconds)}.", soft_wrap=True)
    if result.command == "tune":
        console.print("Its best.yaml holds the winner, for `mlrun fit`.")
    next_steps(console, _suggestions(result, config_words))


def _show_scores(console: Console, result: RunResult) -> None:
    """One column for each kind of estimate that the run has, the headline first."""
    test, cv = result.test or {}, result.best.cv
    metrics = list(dict.fromkeys([*test, *(result.nested or ()), *cv]))
    if not metrics:
        return
    columns: dict[str, dict[str, str]] = {}
    if test:
        columns["test"] = {name: number(score.value) for name, score in test.items()}
        columns["95% interval"] = {name: interval(score.low, score.high) for name, score in test.items()}
    for title, scores in (("nested cv", result.nested), ("score" if result.task == "clustering" else "cv", cv)):
        if scores:
            # Beside a nested score, only the first column has room for its spread.
            spread = not columns or not result.nested
            columns[title] = {name: with_spread(s) if spread else number(s.mean) for name, s in scores.items()}
    if result.baseline:
        columns["baseline"] = {name: number(value) for name, value in result.baseline.items()}
    heading(console, "Scores", f"on {counted(result.data.test_rows, 'test row')}, which chose nothing" if test else "")
    listed = table("metric", *columns, numeric=range(1, len(columns) + 1))
    for name in metrics:
        cells = (column.get(name, "") for column in columns.values())
        listed.add_row(name, *cells, style="bold" if name == result.metric else None)
    indented(console, listed)
    if result.baseline:
        indented(console, styled("The baseline is a model that ignores the features.", "dim"))
    if result.optimistic and result.task != "clustering":
        remedy = "" if test or result.nested else " A test set or cv.nested gives a fair one."
        remark = f"The cv score is optimistic: it also chose {result.what_folds_chose}.{remedy}"
        indented(console, styled(remark, "yellow" if remedy else "dim"))


def _suggestions(result: RunResult, config_words: Sequence[str]) -> list[list[str]]:
    # A run under ./runs is now the latest, which every command takes by default.
    run = [] if Path(result.run).absolute().parent == Path("runs").absolute() else [result.run]
    # A search chooses by CV scores.
    commands = [["tune", *config_words]] if result.command == "fit" and result.best.cv else []
    if result.task == "classification" and result.headline_source != "none":
        commands.append(["evaluate", *run, "--metrics", "roc,pr"])
    commands += [["report", *run], ["predict", *run, "--data", "NEW.csv"]]
    return [["mlrun", *words] for words in commands]
