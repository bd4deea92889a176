"""Kills a short search at random moments, resumes it, and compares each result with that of an unbroken run.

python benchmarks/kills.py [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from scale import COMMANDS, write_config

SEARCH = {"model": ["logistic", "naive_bayes"], "search": {"trials": 16}, "threshold": "f1"}


def start(folder: Path, *arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([COMMANDS / "mlrun", "tune", *arguments, "--quiet"], cwd=folder, stdout=subprocess.DEVNULL)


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


def main(folder: Path, kills: int) -> bool:
    write_config(folder, 2000, **SEARCH)
    command, began = begin(folder, folder / "unbroken")
    command.wait()
    seconds, expected = time.perf_counter() - began, outcome(folder / "unbroken")
    moments, phases, identical = random.Random(0), Counter[str](), 0
    while phases.total() < kills:
        run = folder / f"run-{time.time_ns()}"
        command, began = begin(folder, run)
        try:
            command.wait(moments.uniform(0, seconds))
            seconds = time.perf_counter() - began
        except subprocess.TimeoutExpired:
            command.kill()
            command.wait()
        if (reached := phase(run)) == "finished":
            continue
        phases[reached] += 1
        again = ["config.yaml", "--out"] if reached == "starting" else ["--resume"]
        identical += start(folder, *again, run.name).wait() == 0 and outcome(run) == expected
        print(f"{phases.total()} kills, {identical} identical results: {dict(phases)}", flush=True)
    return identical == kills


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 50))
