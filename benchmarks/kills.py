"""Kills a short search at random moments, resumes it, and compares each result with that of an unbroken run.

python benchmarks/kills.py [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scale import COMMANDS, write_config

MODEL = {"name": "logistic", "space": {"C": {"low": 0.001, "high": 10, "log": True}}}
SEARCH = {"model": [MODEL, "baseline"], "search": {"trials": 24}, "threshold": "f1"}
AT_ONCE = 4


def start(folder: Path, *arguments: str) -> subprocess.Popen[bytes]:
    command = [COMMANDS / "mlrun", "tune", *arguments, "--no-cache", "--quiet"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def begin(folder: Path, run: Path) -> tuple[subprocess.Popen[bytes], float]:
    """Start a search, and wait out Python's start-up, in which a kill tests nothing."""
    command = start(folder, "config.yaml", "--out", run.name)
    while not run.exists() and command.poll() is None:
        time.sleep(0.001)
    return command, time.perf_counter()


def timeless(document: Any) -> Any:
    if isinstance(document, dict):
        return {key: timeless(value) for key, value in document.items() if key not in ("seconds", "run")}
    return [timeless(each) for each in document] if isinstance(document, list) else document


def outcome(run: Path) -> tuple[Any, ...]:
    result = timeless(json.loads((run / "result.json").read_bytes()))
    return result, (run / "predictions.csv").read_bytes(), (run / "best.yaml").read_bytes()


def phase(run: Path) -> str:
    marks = {"result.json": "finished", "*model.zip": "saving", "journal.sqlite": "searching", "run.json": "reading"}
    return next((name for pattern, name in marks.items() if any(run.glob(pattern))), "starting")


def killed_and_resumed(folder: Path, seconds: float) -> tuple[str, tuple[Any, ...] | None]:
    """The phase that the kill met, and the outcome after resuming. A search that ends first is tried again."""
    reached = "finished"
    while reached == "finished":
        run = folder / f"run-{uuid.uuid4().hex}"
        command, began = begin(folder, run)
        with suppress(subprocess.TimeoutExpired):
            command.wait(random.uniform(0, seconds))
        command.kill()
        command.wait()
        reached, seconds = phase(run), time.perf_counter() - began
    again = ["config.yaml", "--out"] if reached == "starting" else ["--resume"]
    return reached, outcome(run) if start(folder, *again, run.name).wait() == 0 else None


def unbroken(folder: Path, number: int) -> tuple[float, tuple[Any, ...]]:
    run = folder / f"unbroken-{number}"
    command, began = begin(folder, run)
    command.wait()
    return time.perf_counter() - began, outcome(run)


def main(folder: Path, kills: int) -> bool:
    write_config(folder, 1000, **SEARCH)
    phases, identical = Counter[str](), 0
    with ThreadPoolExecutor(AT_ONCE) as pool:
        # Timed under the load that the killed searches will have.
        seconds, expected = list(pool.map(partial(unbroken, folder), range(AT_ONCE)))[-1]
        for reached, resumed in pool.map(partial(killed_and_resumed, folder), [seconds] * kills):
            phases[reached] += 1
            identical += resumed == expected
            print(f"{phases.total()} kills, {identical} identical results: {dict(phases)}", flush=True)
    return identical == kills


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 50))
