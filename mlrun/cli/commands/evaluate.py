"""`mlrun evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import Interval, Overrides, RunArgument, Trust
from mlrun.core.errors import UsageError


@command(
    "mlrun evaluate --metrics roc,pr",
    "mlrun evaluate churn --data march.csv --set gates.roc.min=0.8",
    "mlrun evaluate --baseline runs/production --markdown",
)
def evaluate(
    session: Session,
    run: RunArgument = None,
    metrics: Annotated[
        list[str] | None,
        Option("--metrics", "-m", metavar="NAMES", help="Metrics with commas between them. By default the run's."),
    ] = None,
    data: Annotated[
        Path | None, Option("--data", metavar="FILE", help="Score this labelled file instead of the test set.")
    ] = None,
    baseline: Annotated[
        str | None, Option("--baseline", metavar="RUN", help="Score this run too, on rows that neither was trained on.")
    ] = None,
    interval: Interval = None,
    overrides: Overrides = None,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request or CI summary.")] = False,
    trust: Trust = False,
) -> Outcome:
    """Score a saved run with any metrics, and apply its gates.

    Nothing is retrained. The exit status is 1 when a gate fails.
    """
    if markdown and session.as_json:
        raise UsageError("--markdown and --json both want stdout.", hint="Give one of them.")
    from mlrun.experiment import evaluating

    names = [name.strip() for listed in metrics or () for name in listed.split(",") if name.strip()]
    evaluation = evaluating.evaluate(
        run,
        metrics=names or None,
        data=data,
        baseline=baseline,
        interval=interval,
        overrides=overrides or (),
        trust=trust,
        progress=session.progress,
    )
    from mlrun.render.evaluation import show_evaluation
    from mlrun.render.markdown import evaluation_markdown

    return Outcome(evaluation, evaluation_markdown(evaluation) if markdown else show_evaluation)
