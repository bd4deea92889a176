"""The terminal view of `export`."""

from rich.console import Console

from mlrun.core.wording import counted
from mlrun.render.console import next_steps, pairs
from mlrun.results.export import ExportedModel


def show_exported(console: Console, exported: ExportedModel) -> None:
    console.print(f"Exported {exported.run} to {exported.output}.", soft_wrap=True)
    decision = "" if exported.threshold is None else f" and the threshold {exported.threshold:.4g}"
    entries = {
        "model": f"{exported.model} with its preprocessing{decision}",
        "takes": f"{counted(len(exported.inputs), 'column')}, matched by name",
        "carries": f"the source of {', '.join(exported.code)}",
        "needs": "the libraries pinned in its requirements.txt",
    }
    pairs(console, entries)
    next_steps(console, [["mlflow", "models", "serve", "--model-uri", exported.output, "--env-manager", "local"]])
