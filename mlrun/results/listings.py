"""The results of `list` and `runs`."""

from typing import Literal

from mlrun.core.document import Document, Record


class CatalogueEntry(Record):
    """A model, metric, step or finding."""

    name: str
    # The heading that it is listed under: its tasks, the config key of a step, or a finding's level.
    group: str
    summary: str
    tasks: list[str] = []
    # Each option with a line about it, or with its default.
    options: dict[str, str] = {}
    higher_is_better: bool | None = None
    advice: str | None = None


class Catalogue(Document):
    """What `list` returns: every available name of one kind."""

    kind: str
    entries: list[CatalogueEntry]


class RunSummary(Record):
    """One stored run. An unfinished or damaged run has no winner and no score."""

    run: str
    name: str
    status: Literal["finished", "unfinished", "damaged"]
    command: str | None = None
    finished_at: str | None = None
    task: str | None = None
    model: str | None = None
    metric: str | None = None
    score: float | None = None


class RunList(Document):
    """What `runs` returns, newest first."""

    runs: list[RunSummary]
    # What `--clear-cache` has freed.
    cleared_bytes: int | None = None
