"""How long-running work reports to whoever is watching, without printing anything itself."""


class Progress:
    """Ignores everything. The terminal's progress bar overrides these."""

    def note(self, message: str) -> None:
        """A one-line message, such as which default config or run was taken."""

    def stage(self, title: str, total: int | None = None) -> None:
        """A new stage of `total` steps begins; None when that is not known."""

    def advance(self, steps: int = 1) -> None:
        """Steps of the current stage are done."""

    def best(self, description: str) -> None:
        """The best score so far has changed."""


SILENT = Progress()
