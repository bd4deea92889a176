"""`mlrun runs`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from mlrun.cli.command import Outcome, Session, command


@command("mlrun runs", "mlrun runs artifacts/runs --json", strict=False)
def runs(
    session: Session,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The folder that holds the runs.")] = Path("runs"),
) -> Outcome:
    """List past runs with their scores."""
    from mlrun.api import runs as listing
    from mlrun.render.listings import show_runs

    return Outcome(listing.runs(folder), partial(show_runs, folder=folder))
