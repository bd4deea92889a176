"""Worker processes, for fits that hold the GIL, may crash, or must be stopped by force.

They are plain subprocesses, because joblib's pool cannot keep three guarantees. Killing one worker must leave the other
fits running, while a pool then fails them all. A crash must be put down to the one task that caused it. And a worker
must die with its parent, even during a fit that holds the GIL. Nothing is ever forked: a fork after a threaded fit
hangs the boosters.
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

from mlrun.core.load import LOAD
from mlrun.core.memory import address_limit
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import TRIAL_TIMEOUT_ERROR, FitResult, FitTask, out_of_time

# A worker's libraries must not each start a thread for every core.
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# The exit status after SIGKILL, which is how Linux ends a process that takes too much memory.
_KILLED = -9


class _Worker:
    def __init__(self) -> None:
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        environment = {**os.environ, **_SINGLE_THREADED, "PYTHONPATH": import_path}
        if math.isfinite(address_limit()):
            # Otherwise glibc reserves 64 MB of address space for each thread.
            environment.setdefault("MALLOC_ARENA_MAX", "1")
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
        LOAD.workers.add(self.process.pid)

    def ask(self, message: Any, stop: threading.Event, seconds: float = math.inf) -> Any:
        """Send a message and return the answer. The worker is killed if `stop` is set or `seconds` pass first."""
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
        LOAD.workers.discard(self.process.pid)


class WorkerProcesses:
    """Starts workers as they are needed. Each gets the data once."""

    def __init__(self, runner: FitRunner) -> None:
        self._runner = runner
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def run(self, task: FitTask, threads: int, stop: threading.Event, seconds_left: float) -> FitResult:
        """Run a task in an idle worker. The caller sets `stop` to cancel it, and also once it has the result."""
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
                worker.has_data = worker.ask(self._runner, stop, seconds_left)
            # Starting the worker is not the trial's time.
            started = time.perf_counter()
            result = worker.ask((task, threads), stop, min(task.timeout, seconds_left))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            worker.end()
            seconds = max(time.perf_counter() - started, 0)
            return _lost_worker_result(task, worker.process.returncode, seconds, seconds_left)
        with self._lock:
            self._idle.append(worker)
        return result

    def close(self) -> None:
        """Kill all workers, busy or not."""
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.end()


def _lost_worker_result(task: FitTask, exit_status: int, seconds: float, seconds_left: float) -> FitResult:
    if seconds >= task.timeout:
        return FitResult("timeout", TRIAL_TIMEOUT_ERROR, seconds=seconds)
    if seconds >= seconds_left:
        return out_of_time(seconds=seconds)
    cause = "was killed, perhaps for lack of memory" if exit_status == _KILLED else f"crashed with status {exit_status}"
    error = f"Its worker process {cause}."
    if math.isfinite(address_limit()):
        error += f" It may have reached the {address_limit() / 1e9:,.1f} GB of memory that ulimit allows."
    return FitResult("failed", error, repeatable=False, seconds=seconds)
