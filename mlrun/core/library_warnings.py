"""Keeps libraries' warnings off the terminal, and passes on the one kind that matters: a fit that did not converge."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_this_thread = threading.local()


def _note(message: Warning | str, category: type[Warning], *_place: Any, **_named: Any) -> None:
    if category.__name__ == "ConvergenceWarning":
        _this_thread.converged = False


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Warning filters belong to the whole process, so this goes once around a run, in its main thread."""
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = _note
        yield


def has_converged() -> bool:
    """Whether no fit in this thread has warned that it did not, since the last call."""
    return _this_thread.__dict__.pop("converged", True)
