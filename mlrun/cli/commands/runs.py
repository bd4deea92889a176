"""The flags and help of `mlrun runs`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.output import Output


@command("mlrun runs", "mlrun runs artifacts/runs --json", strict=False)
def runs(
    invocation: Invocation,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The folder that holds the runs.")] = Path("runs"),
    clear_cache: Annotated[bool, Option("--clear-cache", help="Also delete the fits that are kept for reuse.")] = False,
) -> Output:
    """List past runs with their scores."""
    from mlrun.render.listings import show_runs

    return Output(mlrun.runs(folder, clear_cache=clear_cache), partial(show_runs, folder=folder))
