"""Decides where a unit runs: in a thread, in a worker process, or on a cluster."""

import math
import threading
from collections.abc import Callable
from functools import partial

from mlrun.core.user_code import is_user_name
from mlrun.engine.exec.cores import fits_at_once, threads_worth_having
from mlrun.engine.exec.dask_cluster import DaskCluster
from mlrun.engine.exec.processes import WorkerProcesses
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import FitResult, FitTask

# About what it costs to start workers. A model that cannot run in several threads moves there after this long.
_WORTH_PROCESSES_SECONDS = 1.5
# On more rows, one fit that holds the GIL could keep Ctrl-C waiting.
_MOST_ROWS_UNDER_THE_GIL = 10_000


class Dispatcher:
    def __init__(self, workspace: FitRunner, cores: int, scheduler: str | None = None) -> None:
        self._workspace = workspace
        self._processes = WorkerProcesses(workspace)
        self._cluster = DaskCluster(scheduler, workspace) if scheduler else None
        self._seconds_by_model: dict[str, float] = {}
        self.cores = self._cluster.cores if self._cluster else cores
        # Fits cannot share a GPU: CatBoost takes nearly all of its memory.
        local_units = 1 if workspace.device == "cuda" else min(cores, fits_at_once(workspace.rows.nbytes))
        self.most_units = self.cores if self._cluster else local_units
        self.most_threads = 1 if self._cluster else threads_worth_having(math.prod(workspace.rows.values.shape))

    def job(self, unit: FitTask, threads: int, stop: threading.Event, seconds_left: float) -> Callable[[], FitResult]:
        isolated = self._needs_isolation(unit, seconds_left)
        if self._cluster:
            return partial(self._cluster.run, unit, stop, seconds_left, isolated)
        venue = self._processes if isolated or self._starves_threads(unit) else self._workspace
        return partial(venue.run, unit, threads, stop, seconds_left)

    def observe(self, unit: FitTask, outcome: FitResult) -> None:
        name = unit.candidate.model.name
        self._seconds_by_model[name] = self._seconds_by_model.get(name, 0) + outcome.seconds

    def close(self) -> None:
        self._processes.close()
        self._workspace.native_threads.release()
        if self._cluster:
            self._cluster.close()

    def _needs_isolation(self, unit: FitTask, seconds_left: float) -> bool:
        model = unit.candidate.model
        if model.name.startswith("__main__."):
            # Defined in a script or notebook, where no other process can import it.
            return False
        if self._workspace.device == "cuda" and model.runtime.uses_gpu:
            # On a GPU, CatBoost can be stopped only by force, and a fault in any library can abort the process.
            return True
        if is_user_name(model.name) or math.isfinite(unit.seconds_allowed):
            return True
        if not model.runtime.releases_gil and len(self._workspace.rows) > _MOST_ROWS_UNDER_THE_GIL:
            return True
        return math.isfinite(seconds_left) and not model.ends_soon(unit.candidate.setting)

    def _starves_threads(self, unit: FitTask) -> bool:
        model = unit.candidate.model
        used = self._seconds_by_model.get(model.name, 0)
        return (
            (model.runtime.holds_global_lock or not model.runtime.releases_gil)
            and not is_user_name(model.name)
            and self.cores > 1
            and used > _WORTH_PROCESSES_SECONDS
        )
