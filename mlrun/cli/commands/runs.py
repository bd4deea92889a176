"""The flags and help of `mlrun runs`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.output import Output


@command("mlrun runs", "mlrun runs artifacts/runs --json", strict=False)
def runs(
    invocation: Invocation,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The folder that holds the runs.")] = Path("runs"),
) -> Output:
    """List past runs with their scores."""
    from mlrun.render.listings import show_runs

    return Output(mlrun.runs(folder), partial(show_runs, folder=folder))
