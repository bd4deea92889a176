"""How many cores other programs leave free, going by the CPU time that they have used of late.

An OpenMP loop ends when its last thread does. A thread that shares its core with another program holds up the rest for
a whole time slice, and a booster has thousands of loops a second. One thread is then many times faster than two.
"""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

# The system counts CPU time in hundredths of a second, so a shorter stretch says too little.
_MIN_SECONDS = 0.2


@dataclass(frozen=True)
class _Reading:
    at: float
    cores: int
    # The CPU time that other programs have had on those cores, from an arbitrary start.
    others_seconds: float


class LoadMeter:
    """Compares the time that this process's cores have worked with the CPU time of the process and its workers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: _Reading | None = None
        self._free_cores: int | None = None
        # The process ids of the workers that have not been waited for.
        self.workers: set[int] = set()

    def restart(self) -> None:
        """Forget the load so far, and measure from now."""
        with self._lock:
            self._last = self._read()
            self._free_cores = None

    def usable_threads(self, wanted: int) -> int:
        """Return how many of the `wanted` threads would each have a core of their own, and at least one."""
        with self._lock:
            if self._last is None:
                self._last = self._read()
            elif time.monotonic() - self._last.at >= _MIN_SECONDS:
                before, self._last = self._last, self._read()
                taken = (self._last.others_seconds - before.others_seconds) / (self._last.at - before.at)
                self._free_cores = max(1, self._last.cores - round(taken))
            return min(wanted, self._free_cores or wanted)

    def _read(self) -> _Reading:
        import psutil

        cores = psutil.cpu_times(percpu=True)
        if hasattr(os, "sched_getaffinity"):
            allowed = os.sched_getaffinity(0)
            cores = [times for number, times in enumerate(cores) if number in allowed] or cores
        busy = sum(times.user + times.system + getattr(times, "nice", 0) for times in cores)
        own = os.times()
        ours = own.user + own.system + own.children_user + own.children_system
        for worker in list(self.workers):
            # A worker that has just ended counts among the children.
            with suppress(psutil.NoSuchProcess):
                times = psutil.Process(worker).cpu_times()
                ours += times.user + times.system
        return _Reading(time.monotonic(), len(cores), busy - ours)


LOAD = LoadMeter()
