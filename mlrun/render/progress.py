"""Progress on stderr: a bar on a terminal, plain lines in a log, or nothing."""

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from mlrun.core.progress import Progress
from mlrun.render.terminal import is_lively
from mlrun.render.text import safe

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 10


class Notes(Progress):
    """Prints only the notes, and without a stream not even those."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def note(self, message: str) -> None:
        if self._stream:
            # Hours of work should not end because the reader of its log went away.
            with suppress(BrokenPipeError):
                print(safe(message), file=self._stream, flush=True)

    def notes_only(self) -> "Notes":
        """For a command that writes to the terminal while it works."""
        return Notes(self._stream)

    def close(self) -> None:
        """The work is over."""


class Lines(Notes):
    """A line now and then, so that a log shows a long run to be alive. A short run prints none."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._title, self._best = "", ""
        self._done, self._total = 0, math.inf
        self._last_line = time.monotonic()

    def stage(self, title: str, total: int | None = None) -> None:
        self._title, self._done, self._total = title, 0, total or math.inf
        self.advance(0)

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            count = f": {self._done:,}" + ("" if self._total == math.inf else f" of {self._total:,}")
            self.note(f"{self._title}{count if self._done else ''}{self._best}")

    def best(self, description: str) -> None:
        self._best = f"; best so far: {description}"


class Bar(Notes):
    """One line that is redrawn in place and leaves no trace."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._terminal = stream
        self._bar: rich.progress.Progress | None = None
        self._best = ""

    def note(self, message: str) -> None:
        if self._bar:
            self._bar.console.print(message, soft_wrap=True)
        else:
            super().note(message)

    def stage(self, title: str, total: int | None = None) -> None:
        self._bar = self._bar or _started_bar(self._terminal)
        for earlier in self._bar.task_ids:
            self._bar.remove_task(earlier)
        self._bar.add_task(safe(title), total=total, best=self._best)

    def advance(self, steps: int = 1) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[-1], steps)

    def best(self, description: str) -> None:
        self._best = f"best: {safe(description)}"
        if self._bar:
            self._bar.update(self._bar.task_ids[-1], best=self._best)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _started_bar(stream: TextIO) -> "rich.progress.Progress":
    from rich import progress

    from mlrun.render.console import SafeConsole

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=16),
        progress.TaskProgressColumn("{task.completed:,}/{task.total:,}", "{task.completed:,}", markup=False),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[best]}", markup=False),
        console=SafeConsole(stream),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.start()
    return bar


def progress_on(stream: TextIO | None) -> Notes:
    if stream is None:
        return Notes(None)
    return Bar(stream) if is_lively(stream) else Lines(stream)
