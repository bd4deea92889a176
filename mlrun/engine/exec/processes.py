"""Worker processes, for fits that hold the GIL, may crash, or must be stopped by force.

They are plain subprocesses rather than a pool, because each must be killed alone, must die with its parent, and must
not run the calling script again. Nothing is ever forked: a fork after a threaded fit hangs the boosters.
"""

import math
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from mlrun.engine.exec.cores import single_threaded_environment
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import FitResult, FitTask, out_of_time


class _Worker:
    def __init__(self) -> None:
        environment = {**single_threaded_environment(), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self.has_data = False
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlrun.engine.exec.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Never read: the worker learns of its parent's death when this closes.
            stderr=subprocess.PIPE,
            env=environment,
            # Ctrl-C is the parent's to handle.
            start_new_session=True,
        )

    def ask(self, message: Any, stop: threading.Event, seconds: float = math.inf) -> Any:
        """The worker's answer. It is killed if `stop` is set, or `seconds` pass, before that comes."""
        assert self.process.stdin and self.process.stdout
        answered = threading.Event()

        def watch() -> None:
            stop.wait(None if math.isinf(seconds) else seconds)
            if not answered.is_set():
                self.process.kill()

        threading.Thread(target=watch, daemon=True).start()
        pickle.dump(message, self.process.stdin, protocol=pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()
        answer = pickle.load(self.process.stdout)
        answered.set()
        return answer

    def end(self) -> None:
        self.process.kill()
        # Input that a killed worker never read cannot be flushed.
        with suppress(BrokenPipeError), self.process:
            pass
        self.process.wait()


class WorkerProcesses:
    """Starts workers as they are needed. Each gets the data once."""

    def __init__(self, workspace: FitRunner) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def run(self, unit: FitTask, threads: int, stop: threading.Event, seconds_left: float) -> FitResult:
        """The caller sets `stop` to cancel the unit, and in any case once it has the outcome."""
        with self._lock:
            if self._closed:
                return out_of_time()
            # A worker that died while it was idle is no candidate's fault.
            self._idle = [worker for worker in self._idle if worker.process.poll() is None]
            if not self._idle:
                self._all.append(_Worker())
                self._idle.append(self._all[-1])
            worker = self._idle.pop()
        started = math.inf
        try:
            if not worker.has_data:
                worker.has_data = worker.ask(self._workspace, stop, seconds_left)
            # Starting the worker is not the trial's time.
            started = time.perf_counter()
            outcome = worker.ask((unit, threads), stop, min(unit.seconds_allowed, seconds_left))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            worker.end()
            return _lost(unit, worker.process.returncode, max(time.perf_counter() - started, 0), seconds_left)
        with self._lock:
            self._idle.append(worker)
        return outcome

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.end()


def _lost(unit: FitTask, exit_status: int, seconds: float, seconds_left: float) -> FitResult:
    if seconds >= unit.seconds_allowed:
        return FitResult("timeout", "It ran past search.trial_timeout.", seconds=seconds)
    if seconds >= seconds_left:
        return out_of_time(seconds=seconds)
    cause = "was killed, perhaps for lack of memory" if exit_status == -9 else f"crashed with status {exit_status}"
    return FitResult("failed", f"Its worker process {cause}.", repeatable=False, seconds=seconds)
