"""Clocks, and tables ranked by ratio."""

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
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

    @property
    def ratio(self) -> float:
        return self.ours / self.plain


@dataclass(frozen=True)
class BothWays:
    python: Race
    command: Race


@dataclass(frozen=True)
class Comparison:
    small: BothWays
    large: BothWays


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

    def command(self, *arguments: str, repeats: int = 1) -> float:
        """The seconds of a command line, carried out in this process so that neither side counts its imports."""
        from mlrun.cli.app import run

        sys.stdout.flush()
        terminal = os.dup(1)
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        try:
            seconds, status = self.call(lambda: run([*arguments, "--quiet"]), repeats)
        finally:
            os.dup2(terminal, 1)
            os.close(terminal)
        if status:
            raise RuntimeError(f"{arguments} failed.")
        return seconds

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
    ranked = sorted(races, key=lambda race: -race.ratio)
    print_header(noun, "rows", "mlrun (s)", "plain (s)", "ratio")
    for race in ranked:
        print_row(race.name, f"{race.rows:,}", race.ours, race.plain, race.ratio)


def print_comparisons(noun: str, comparisons: Iterable[Comparison]) -> None:
    """Ranked by the Python API on the large input."""
    small = f"{SMALL_ROWS} rows"
    ratios = ("Python", "command line", f"Python, {small}", f"command line, {small}")
    print_header(noun, "rows", "mlrun (s)", "plain (s)", *ratios)
    for each in sorted(comparisons, key=lambda each: -each.large.python.ratio):
        first = each.large.python
        races = (first, each.large.command, each.small.python, each.small.command)
        print_row(first.name, f"{first.rows:,}", first.ours, first.plain, *(race.ratio for race in races))
