"""The flags and help of `mlrun compare`."""

from typing import Annotated

from typer import Argument

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.flags import Metrics, Trust, comma_separated
from mlrun.cli.output import Output


@command("mlrun compare runs/logistic runs/lightgbm", "mlrun compare old new newer --metrics roc,log_loss --json")
def compare(
    invocation: Invocation,
    runs: Annotated[list[str], Argument(metavar="RUN RUN...", help="Folders or names. The first is the reference.")],
    metrics: Metrics = None,
    trust: Trust = False,
) -> Output:
    """Set runs side by side, and test each against the first.

    Runs are paired on the test rows that they share, or else on their folds. Nothing is retrained.
    The first run's metrics are the default.
    """
    from mlrun.render.comparison import show_comparison

    comparison = mlrun.compare(
        *runs, metrics=comma_separated(metrics) or None, trust=trust, progress=invocation.progress
    )
    return Output(comparison, show_comparison)
