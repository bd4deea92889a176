"""Counts the cores, and limits the thread pools of native libraries."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal


def usable_cores(jobs: int | Literal["auto"] = "auto") -> int:
    """Return the number of cores that `jobs` stands for. `auto` respects CPU affinity and container quotas."""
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
        """Limit OpenMP in this thread for the length of the block. BLAS stays limited until `release`."""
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
        """Give BLAS its threads back."""
        with self._lock:
            self._restore.close()
            self._module_count = 0
