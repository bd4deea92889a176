"""Sends libraries' warnings to the logger `mlrun.warnings` in place of the terminal. `--debug` shows that log.

A fit's warnings are recorded where it runs, which may be another process, and are issued again by the caller. So the
caller's own filters decide about deprecations: `-W error::DeprecationWarning` holds for every fit.
"""

import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

_logger = logging.getLogger("mlrun.warnings")
_this_thread = threading.local()


@dataclass(frozen=True)
class RecordedWarning:
    """A warning as plain data, which another process can read without importing the library."""

    message: str
    class_name: str
    builtin_class: type[Warning]
    filename: str
    line: int

    @classmethod
    def create(cls, message: Warning | str, category: type[Warning], filename: str, line: int) -> Self:
        """Record a warning from the arguments of `warnings.showwarning`."""
        builtin_class = next(
            base for base in category.__mro__ if base.__module__ == "builtins" and issubclass(base, Warning)
        )
        return cls(str(message), category.__name__, builtin_class, filename, line)

    @classmethod
    def from_exception(cls, warning: Warning) -> Self:
        """Record a warning that was raised, at the place where that happened."""
        frame = traceback.extract_tb(warning.__traceback__)[-1]
        return cls.create(warning, type(warning), frame.filename, frame.lineno or 0)

    @property
    def is_about_convergence(self) -> bool:
        """Whether a solver said that it did not converge. Several libraries have a class of this name."""
        return self.class_name == "ConvergenceWarning"


@contextmanager
def log_library_warnings() -> Iterator[None]:
    """Log warnings rather than print them. Filters belong to the whole process, so enter this in the main thread."""
    with warnings.catch_warnings():
        # These describe the data or a fit. They must be seen each time, since a finding may depend on them.
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", RuntimeWarning)
        warnings.showwarning = _record_or_log
        yield


@contextmanager
def show_library_warnings() -> Iterator[None]:
    """Print the logged warnings on stderr, including the deprecations that Python hides by default."""
    handler = logging.StreamHandler(sys.stderr)
    _logger.addHandler(handler)
    try:
        with log_level(_logger.name, logging.INFO), warnings.catch_warnings():
            warnings.simplefilter("default", DeprecationWarning)
            warnings.simplefilter("default", PendingDeprecationWarning)
            yield
    finally:
        _logger.removeHandler(handler)


@contextmanager
def record_warnings() -> Iterator[list[RecordedWarning]]:
    """Collect the distinct warnings of this thread in a list. It works inside `log_library_warnings`."""
    recorded: list[RecordedWarning] = []
    _this_thread.recorded = recorded
    _this_thread.seen = set()
    try:
        yield recorded
    finally:
        _this_thread.recorded = None


def reissue_warnings(recorded: Iterable[RecordedWarning]) -> None:
    """Issue recorded warnings in this thread, under this process's filters."""
    for warning in recorded:
        message = warning.message
        if warning.class_name != warning.builtin_class.__name__:
            message = f"{warning.class_name}: {message}"
        warnings.warn_explicit(message, warning.builtin_class, warning.filename, warning.line)


@contextmanager
def log_level(logger_name: str, level: int) -> Iterator[None]:
    """Set a logger's level for the length of the block."""
    logger = logging.getLogger(logger_name)
    previous_level = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def _record_or_log(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, file: Any = None, line: Any = None
) -> None:
    recorded = getattr(_this_thread, "recorded", None)
    if recorded is None:
        _logger.info("%s:%s: %s: %s", filename, lineno, category.__name__, message)
        return
    warning = RecordedWarning.create(message, category, filename, lineno)
    # A solver may warn in every iteration with other numbers, so looking a warning up must not scan the list.
    if warning not in _this_thread.seen:
        _this_thread.seen.add(warning)
        recorded.append(warning)
