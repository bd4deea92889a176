"""What `mlrun list` returns."""

from mlrun.core.document import Document, Record


class Entry(Record):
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
    kind: str
    entries: list[Entry]
