"""`mlrun tune`."""

from typing import Annotated

from typer import Option

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import ConfigArgument, Jobs, Out, Overrides


@command("mlrun tune churn.yaml --set search.time_limit=2m", "mlrun tune --resume churn --set search.trials=200")
def tune(
    session: Session,
    config: ConfigArgument = None,
    overrides: Overrides = None,
    out: Out = None,
    jobs: Jobs = None,
    resume: Annotated[
        str | None, Option("--resume", metavar="RUN", help="Continue an interrupted search, or extend a finished one.")
    ] = None,
) -> Outcome:
    """Search for the best model and parameters, then test and save it.

    The run's best.yaml holds the winner, and `mlrun fit` runs it to the same scores.
    """
    from mlrun.api import tune as tuning

    result = tuning.tune(
        config,
        overrides=overrides or (),
        out=out,
        jobs=jobs,
        resume=resume,
        progress=session.progress,
        started=session.started,
    )
    from mlrun.render.run import show_run

    return Outcome(result, show_run)
