"""`mlrun predict`."""

import json
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from mlrun.cli.command import Outcome, Session, command
from mlrun.cli.flags import Interval, Jobs, RunArgument, Trust


@command("mlrun predict --data new.csv --keep id --output scores.csv", "mlrun predict --data new.csv --interval 0.9")
def predict(
    session: Session,
    run: RunArgument = None,
    *,
    data: Annotated[Path, Option("--data", metavar="FILE", help="The rows to predict. Columns are matched by name.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "--out", "-o", metavar="FILE", help="A .csv, .parquet or .jsonl file. By default CSV on stdout."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, Option("--keep", metavar="COLUMNS", help="Copy these columns to the output, as in id,region.")
    ] = None,
    interval: Interval = None,
    jobs: Jobs = None,
    trust: Trust = False,
) -> Outcome:
    """Predict new rows with a saved run.

    There is one output row for each input row, in order. With --json and no --output, the rows are in the document.
    """
    from mlrun.api import predict as predicting
    from mlrun.render.outputs import show_predictions
    from mlrun.results.outputs import PredictedRows

    verb = partial(predicting.predict, run, data=data, keep=keep or (), interval=interval, jobs=jobs, trust=trust)
    if output not in (None, Path("-"), Path("/dev/stdout")):
        return Outcome(verb(output=output, progress=session.progress), show_predictions)
    if not session.as_json:
        # The CSV is data, so it is the same in every locale.
        session.out.reconfigure(encoding="utf-8", newline="")
        with redirect_stdout(session.out):
            return Outcome(verb(progress=session.progress.notes_only()), show_predictions, aside=True)
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        file = Path(folder, "predictions.jsonl")
        summary = verb(output=file, progress=session.progress)
        rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    return Outcome(PredictedRows.model_validate({**dict(summary), "output": None, "predictions": rows}))
