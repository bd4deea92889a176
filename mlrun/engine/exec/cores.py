"""One budget for workers times threads."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal


def usable_cores(jobs: int | Literal["auto"] = "auto") -> int:
    """`auto` respects CPU affinity and container quotas."""
    from joblib import cpu_count

    return cpu_count() if jobs == "auto" else jobs


class NativeThreads:
    """Holds BLAS to one thread, since its sums depend on the thread count, and OpenMP to each fit's share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._module_count = 0
        self._openmp: Any = None
        self._restore = ExitStack()

    @contextmanager
    def limited_to(self, threads: int) -> Iterator[None]:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            # Libraries are imported on first use, and each may bring a thread pool of its own.
            if len(sys.modules) != self._module_count:
                self._module_count = len(sys.modules)
                controller = ThreadpoolController()
                self._restore.enter_context(controller.select(user_api="blas").limit(limits=1))
                self._openmp = controller.select(user_api="openmp")
        with self._openmp.limit(limits=threads):
            yield

    def release(self) -> None:
        with self._lock:
            self._restore.close()
            self._module_count = 0


def single_threaded_environment() -> dict[str, str]:
    """For a worker process, whose libraries must not each start a thread per core."""
    return {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def threads_worth_having(cells: int) -> int:
    """On a small table, more threads spend longer waiting for each other than they save."""
    return math.ceil(cells / 20_000) or 1


def fits_at_once(table_bytes: int) -> int:
    """Each running fit holds a copy of its fold, so a large table gets few fits with many threads each."""
    return max(1, 2**30 // max(table_bytes, 1))
