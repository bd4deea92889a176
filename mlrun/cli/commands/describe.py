"""The flags and help of `mlrun describe`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.flags import Overrides, one_or_several
from mlrun.cli.output import Output


@command("mlrun describe churn.csv --target Churn", "mlrun describe raw.txt --set data.header=false")
def describe(
    invocation: Invocation,
    source: Annotated[
        list[Path] | None, Argument(metavar="DATA|CONFIG", help="Data files, or a .yaml config. By default as for fit.")
    ] = None,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="Show its classes and what correlates with it.")
    ] = None,
    overrides: Overrides = None,
    everything: Annotated[bool, Option("--all", help="Do not cut long lists short.")] = False,
) -> Output:
    """Show a table's columns, correlations and classes.

    It covers every row of the file, those that will be test rows too. An outlier lies more than 1.5 interquartile
    ranges outside the quartiles. Correlations and variance inflation are among the numeric features.
    """
    description = mlrun.describe(
        one_or_several(source), target=target, overrides=overrides or (), progress=invocation.progress
    )
    from mlrun.render.description import show_description

    return Output(description, partial(show_description, everything=everything))
