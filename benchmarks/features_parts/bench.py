"""Clocks, and tables ranked by ratio."""

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from harness import print_header, print_row

SMALL_ROWS = 600
LARGE_ROWS = 100_000
MLRUN = (sys.executable, "-m", "mlrun")


@dataclass(frozen=True)
class Race:
    name: str
    rows: int
    ours: float
    plain: float


@dataclass(frozen=True)
class Bench:
    only: Sequence[str]
    shrink: int
    cpu: bool

    def wants(self, name: str) -> bool:
        return not self.only or any(word in name for word in self.only)

    def rows(self, large: int) -> int:
        return max(SMALL_ROWS, large // self.shrink)

    def call(self, work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
        """The best of so many times, and the result."""
        clock = time.process_time if self.cpu else time.perf_counter
        best = float("inf")
        # As in timeit: a full collection, which walks every imported library, would land on one side at random.
        gc.disable()
        for _ in range(repeats):
            started = clock()
            result = work()
            best = min(best, clock() - started)
        gc.enable()
        return best, result

    def process(self, *command: str, status: int = 0) -> tuple[float, float]:
        """A whole process's seconds and peak megabytes."""
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
            printed = child.stdout.read()
            _, ending, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(ending) != status:
            raise RuntimeError(f"{command} failed:\n{printed[-2000:]}")
        seconds = usage.ru_utime + usage.ru_stime if self.cpu else time.perf_counter() - started
        return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def print_races(noun: str, races: Iterable[Race]) -> None:
    ranked = sorted(races, key=lambda race: race.plain / race.ours)
    print_header(noun, "rows", "mlrun (s)", "plain (s)", "ratio")
    for race in ranked:
        print_row(race.name, f"{race.rows:,}", race.ours, race.plain, race.ours / race.plain)


def print_by_size(noun: str, pairs: Iterable[tuple[Race, Race]]) -> None:
    """One line for each pair of a small and a large input, ranked by the large."""
    ranked = sorted(pairs, key=lambda pair: pair[1].plain / pair[1].ours)
    print_header(noun, "rows", "mlrun (s)", "plain (s)", "ratio", f"ratio on {SMALL_ROWS} rows")
    for small, large in ranked:
        ratios = (race.ours / race.plain for race in (large, small))
        print_row(large.name, f"{large.rows:,}", large.ours, large.plain, *ratios)
