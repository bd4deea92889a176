"""The `mlrun` process: how it starts, how it is interrupted and how it ends."""

import gc
import os
import signal
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from mlrun.core.errors import Interrupted


def main() -> NoReturn:
    started = time.time()
    # Imports create a few hundred thousand objects that all live on; at the default of 700 they are rescanned often.
    gc.set_threshold(20_000)
    # OpenMP threads spin while they wait for each other, which on a shared CI runner can cost more than the fit.
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        from mlrun.cli.app import run

        status = run(sys.argv[1:], started)
    except Interrupted as interruption:
        status = interruption.exit_status
    _leave(status)


def _interrupt(number: int, _frame: FrameType | None) -> NoReturn:
    raise Interrupted(exit_status=128 + number)


def _leave(status: int) -> NoReturn:
    """End at once: abandoned fits may still run in threads, and tearing down the libraries takes time."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.terminate()
    # Output that cannot be written has been reported already.
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
