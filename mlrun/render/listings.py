"""The terminal views of `runs` and `list`."""

from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from mlrun.render.console import heading, indented, styled, table
from mlrun.render.numbers import number
from mlrun.results.listings import Catalogue, CatalogueEntry, RunList

_WIDTH_OF_OTHER_COLUMNS = 35


def show_runs(console: Console, listing: RunList, folder: Path) -> None:
    """Print a line for each run in `folder`."""
    if listing.cleared_bytes is not None:
        console.print(f"Cleared the cache, which held {decimal(listing.cleared_bytes)}.")
    if not listing.runs:
        console.print(f"There are no runs under {folder}/. `mlrun fit CONFIG` makes one.")
        return
    listed = table("run", "command", "model", "metric", "score", numeric=[4])
    # The name has to stay in one piece to be copied.
    listed.columns[0].no_wrap = max(len(run.run) for run in listing.runs) < console.width - _WIDTH_OF_OTHER_COLUMNS
    for run in listing.runs:
        if run.status == "finished":
            listed.add_row(Path(run.run).as_posix(), run.command, run.model, run.metric, number(run.score))
        else:
            listed.add_row(Path(run.run).as_posix(), run.command, styled(run.status, "yellow"))
    console.print(listed)


def show_catalogue(console: Console, catalogue: Catalogue) -> None:
    """Print the available names under their groups, each with its summary."""
    for group in dict.fromkeys(entry.group for entry in catalogue.entries):
        heading(console, group)
        listed = table("", "")
        listed.columns[0].min_width = max(len(entry.name) for entry in catalogue.entries)
        listed.columns[0].no_wrap = True
        for entry in catalogue.entries:
            if entry.group == group:
                listed.add_row(styled(entry.name, "cyan"), _describe_entry(entry))
        indented(console, listed)


def _describe_entry(entry: CatalogueEntry) -> Text:
    direction = {True: "Higher is better.", False: "Lower is better.", None: ""}[entry.higher_is_better]
    options = f"Options: {', '.join(entry.options)}." if entry.options else ""
    details = " ".join(filter(None, (direction, options, entry.advice)))
    return Text.assemble(styled(entry.summary, ""), " ", styled(details, "dim"))
