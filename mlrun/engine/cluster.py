"""Runs units on the workers of a dask.distributed scheduler."""

import logging
import math
import threading
import uuid
import warnings
from typing import Any

from mlrun.core.errors import ConfigError
from mlrun.engine.processes import WorkerProcesses
from mlrun.engine.units import Outcome, Unit, out_of_time
from mlrun.engine.workspace import Workspace

_CONNECT_SECONDS = 10


def _run_on_worker(plugin_name: str, unit: Unit, seconds_left: float, isolated: bool) -> Outcome:
    from distributed import get_worker

    plugin: Any = get_worker().plugins[plugin_name]
    stop = threading.Event()
    try:
        return (plugin.processes if isolated else plugin.workspace).run(unit, 1, stop, seconds_left)
    finally:
        stop.set()


def _data_plugin(workspace: Workspace) -> Any:
    """The scheduler hands a plugin to each worker once, also to one that joins or restarts later."""
    from distributed import WorkerPlugin

    class DataPlugin(WorkerPlugin):
        def __init__(self, workspace: Workspace) -> None:
            self.workspace = workspace

        def setup(self, worker: Any) -> None:
            warnings.simplefilter("ignore")
            self.processes = WorkerProcesses(self.workspace)

        def teardown(self, worker: Any) -> None:
            self.processes.close()
            self.workspace.native_threads.release()

    return DataPlugin(workspace)


class Cluster:
    def __init__(self, address: str, workspace: Workspace) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            hint = 'Install it from mlrun\'s folder: pip install ".[dask]"'
            raise ConfigError("A scheduler needs dask.distributed.", key="compute.scheduler", hint=hint) from error
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask workers answer at {address}: {error}",
                key="compute.scheduler",
                hint="Start `dask scheduler`, and `dask worker ADDRESS` on machines that have mlrun installed.",
            ) from error
        self._plugin_name = f"mlrun-{uuid.uuid4().hex}"
        self._client.register_plugin(_data_plugin(workspace), name=self._plugin_name)
        self.cores = sum(self._client.nthreads().values())

    def run(self, unit: Unit, stop: threading.Event, seconds_left: float, isolated: bool) -> Outcome:
        """Dask itself runs a unit again when its worker is lost, and gives up on one that keeps killing workers."""
        from distributed import KilledWorker

        future = self._client.submit(_run_on_worker, self._plugin_name, unit, seconds_left, isolated, pure=False)
        while not stop.is_set():
            try:
                return future.result(timeout=None if math.isinf(seconds_left) else 0.5)
            except TimeoutError:
                continue
            except KilledWorker:
                return Outcome("failed", "Every Dask worker that tried it died.", repeatable=False)
        future.cancel()
        return out_of_time()

    def close(self) -> None:
        try:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._plugin_name)
        finally:
            self._client.close()
