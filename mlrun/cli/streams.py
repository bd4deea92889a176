"""Keeps stdout and stderr for mlrun's own output, whatever the libraries print."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from io import TextIOWrapper

from mlrun.render.text import nearest_ascii

codecs.register_error("nearest_ascii", nearest_ascii)


@contextmanager
def own_streams(*, show_chatter: bool) -> Iterator[tuple[TextIOWrapper, TextIOWrapper]]:
    """Yield the real stdout and stderr. Native code and worker processes write to descriptors, so those are moved."""
    with ExitStack() as stack:
        out = stack.enter_context(_set_aside(1, sys.stdout.encoding))
        err = stack.enter_context(_set_aside(2, sys.stderr.encoding))
        # Never closed: logging handlers and abandoned threads may hold on to it.
        chatter = sys.stderr if show_chatter else open(os.devnull, "w", encoding="utf-8", errors="replace")  # noqa: PTH123, SIM115
        for descriptor in (1, 2):
            os.dup2(chatter.fileno(), descriptor)
        stack.enter_context(redirect_stdout(chatter))
        stack.enter_context(redirect_stderr(chatter))
        if show_chatter:
            from mlrun.core.library_warnings import show_library_warnings

            stack.enter_context(show_library_warnings())
        yield out, err


@contextmanager
def _set_aside(descriptor: int, encoding: str) -> Iterator[TextIOWrapper]:
    stream = os.fdopen(os.dup(descriptor), "w", buffering=1, encoding=encoding, errors="nearest_ascii")
    try:
        yield stream
    finally:
        os.dup2(stream.fileno(), descriptor)
        # Every write was flushed, and reported if it failed. Closing would only fail the same way again.
        with suppress(OSError):
            stream.close()
