"""`mlrun compare`."""

from typing import Annotated

from typer import Argument, Option

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import Trust


@command("mlrun compare runs/logistic runs/lightgbm", "mlrun compare old new newer --metrics roc,log_loss --json")
def compare(
    session: Session,
    runs: Annotated[list[str], Argument(metavar="RUN RUN...", help="Folders or names. The first is the reference.")],
    metrics: Annotated[
        list[str] | None,
        Option("--metrics", "-m", metavar="NAMES", help="With commas between them. By default the first run's."),
    ] = None,
    trust: Trust = False,
) -> Outcome:
    """Set runs side by side, and test each against the first.

    Runs are paired on the test rows that they share, or else on their folds. Nothing is retrained.
    """
    from mlrun.experiment import comparing
    from mlrun.render.comparison import show_comparison

    names = [name.strip() for listed in metrics or () for name in listed.split(",") if name.strip()]
    comparison = comparing.compare(*runs, metrics=names or None, trust=trust, progress=session.progress)
    return Outcome(comparison, show_comparison)
