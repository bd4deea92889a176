"""The flags and help of `mlrun predict`."""

import json
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import mlrun
from mlrun.cli.app import Invocation, command
from mlrun.cli.flags import Interval, Jobs, RunArgument, Trust
from mlrun.cli.output import Output

_NAMES_OF_STDOUT = (Path("-"), Path("/dev/stdout"))


@command("mlrun predict --data new.csv --keep id --output scores.csv", "mlrun predict --data new.csv --interval 0.9")
def predict(
    invocation: Invocation,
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
) -> Output:
    """Predict new rows with a saved run.

    There is one output row for each input row, in order. With --json and no --output, the rows are in the document.
    """
    from mlrun.render.outputs import show_predictions
    from mlrun.results.outputs import PredictedRows

    verb = partial(mlrun.predict, run, data=data, keep=keep or (), interval=interval, jobs=jobs, trust=trust)
    if output is not None and output not in _NAMES_OF_STDOUT:
        return Output(verb(output=output, progress=invocation.progress), show_predictions)
    if not invocation.as_json:
        # The CSV is data, so it is the same in every locale.
        invocation.stdout.reconfigure(encoding="utf-8", newline="")
        with redirect_stdout(invocation.stdout):
            summary = verb(progress=invocation.progress.notes_only())
        return Output(summary, show_predictions, to_stderr=True)
    from tempfile import TemporaryDirectory

    # The verb writes JSON rows only to a file.
    with TemporaryDirectory() as folder:
        file = Path(folder, "predictions.jsonl")
        summary = verb(output=file, progress=invocation.progress)
        rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    return Output(PredictedRows.model_validate({**dict(summary), "output": None, "predictions": rows}))
