"""Progress on stderr: a bar on a terminal, plain lines in a log, or nothing."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from mlrun.core.progress import Progress
from mlrun.core.safe_text import safe
from mlrun.render.text import supports_animation

if TYPE_CHECKING:
    import rich.progress


class NotePrinter(Progress):
    """Prints notes and no progress. Without a stream it prints nothing."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def note(self, message: str) -> None:
        if self._stream:
            # Hours of work should not end because the reader of its log went away.
            with suppress(BrokenPipeError):
                print(safe(message), file=self._stream, flush=True)

    def notes_only(self) -> "NotePrinter":
        """A printer of only the notes, for a command that writes to the terminal while it works."""
        return NotePrinter(self._stream)

    def close(self) -> None:
        """Clear anything that is still drawn, once the work is over."""


class LogProgress(NotePrinter):
    """Prints a line now and then, so that a log shows a long run to be alive. A short run prints none."""

    def __init__(self, stream: TextIO, seconds_between_lines: float = 10) -> None:
        super().__init__(stream)
        self._seconds_between_lines = seconds_between_lines
        self._title = ""
        self._best = ""
        self._done = 0
        self._total: int | None = None
        self._last_line = time.monotonic()

    def stage(self, title: str, total: int | None = None) -> None:
        self._title = title
        self._done = 0
        self._total = total
        self.advance(0)

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if time.monotonic() - self._last_line >= self._seconds_between_lines:
            self._last_line = time.monotonic()
            self.note(f"{self._title}{self._steps_done()}{self._best}")

    def best(self, description: str) -> None:
        self._best = f"; best so far: {description}"

    def _steps_done(self) -> str:
        if not self._done:
            return ""
        if not self._total:
            return f": {self._done:,}"
        return f": {self._done:,} of {self._total:,}"


class ProgressBar(NotePrinter):
    """A progress bar that is redrawn in place and removed at the end."""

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
        if self._bar is None:
            self._bar = _start_bar(self._terminal)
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


def _start_bar(stream: TextIO) -> "rich.progress.Progress":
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


def progress_on(stream: TextIO | None) -> NotePrinter:
    """The kind of progress display that suits `stream`. None shows nothing."""
    if stream is None:
        return NotePrinter(None)
    return ProgressBar(stream) if supports_animation(stream) else LogProgress(stream)
