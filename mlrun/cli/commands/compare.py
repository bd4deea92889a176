"""`mlrun compare`."""

from typing import Annotated

from typer import Argument

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import Metrics, Trust, comma_separated


@command("mlrun compare runs/logistic runs/lightgbm", "mlrun compare old new newer --metrics roc,log_loss --json")
def compare(
    session: Session,
    runs: Annotated[list[str], Argument(metavar="RUN RUN...", help="Folders or names. The first is the reference.")],
    metrics: Metrics = None,
    trust: Trust = False,
) -> Outcome:
    """Set runs side by side, and test each against the first.

    Runs are paired on the test rows that they share, or else on their folds. Nothing is retrained.
    The first run's metrics are the default.
    """
    from mlrun.api import compare as comparing
    from mlrun.render.comparison import show_comparison

    comparison = comparing.compare(
        *runs, metrics=comma_separated(metrics) or None, trust=trust, progress=session.progress
    )
    return Outcome(comparison, show_comparison)
