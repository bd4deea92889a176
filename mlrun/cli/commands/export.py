"""`mlrun export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import RunArgument, Trust


@command("mlrun export --output model", "mlrun export runs/production --output model", strict=False)
def export(
    session: Session,
    run: RunArgument = None,
    output: Annotated[
        Path | None, Option("--output", "--out", "-o", metavar="DIR", help="A new folder. By default RUN/mlflow.")
    ] = None,
    trust: Trust = False,
) -> Outcome:
    """Write a run's model as an MLflow folder, for serving.

    Preprocessing, calibration and the threshold are included. It loads where mlrun is not installed.
    """
    from mlrun.api import export as exporting

    exported = exporting.export(run, output=output, trust=trust, progress=session.progress)
    from mlrun.render.outputs import show_exported

    return Outcome(exported, show_exported)
