"""The flags and help of `mlrun export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.flags import RunArgument, Trust
from mlrun.cli.output import Output


@command("mlrun export --output model", "mlrun export runs/production --output model", strict=False)
def export(
    invocation: Invocation,
    run: RunArgument = None,
    output: Annotated[
        Path | None, Option("--output", "--out", "-o", metavar="DIR", help="A new folder. By default RUN/mlflow.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace an earlier export in that folder.")] = False,
    trust: Trust = False,
) -> Output:
    """Write a run's model as an MLflow folder, for serving.

    Preprocessing, calibration and the threshold are included. It loads where mlrun is not installed.
    """
    exported = mlrun.export(run, output=output, force=force, trust=trust, progress=invocation.progress)
    from mlrun.render.outputs import show_exported

    return Output(exported, show_exported)
