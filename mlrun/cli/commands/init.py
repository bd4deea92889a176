"""The flags and help of `mlrun init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.flags import Overrides, not_a_standard_stream, one_or_several
from mlrun.cli.output import Output

_DEFAULT_OUTPUT = Path("config.yaml")


@command(
    "mlrun init churn.csv --target Churn",
    "mlrun init sensors.csv --target ozone --set data.missing=-200 --output ozone.yaml",
    "mlrun init customers.xlsx --task clustering",
)
def init(
    invocation: Invocation,
    data: Annotated[
        list[Path], Argument(metavar="DATA", help="The table: files, a quoted pattern or a Parquet folder.")
    ],
    target: Annotated[str | None, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")] = None,
    task: Annotated[
        str | None,
        Option("--task", metavar="TASK", help="classification, regression or clustering. By default the target's."),
    ] = None,
    output: Annotated[
        Path,
        Option(
            "--output", "--out", "-o", metavar="FILE", callback=not_a_standard_stream, help="The config file to write."
        ),
    ] = _DEFAULT_OUTPUT,
    overrides: Overrides = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> Output:
    """Write a short, commented config for a data file.

    It is checked against the data first. What --set gives is kept in it.
    """
    starter = mlrun.init(
        one_or_several(data) or [],
        target,
        task=task,
        output=output,
        overrides=overrides or (),
        force=force,
        progress=invocation.progress,
    )
    from mlrun.render.run import show_starter

    return Output(starter, show_starter)
