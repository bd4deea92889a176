"""A real scheduler and two workers on loopback. The tests wear the cluster down, so they are one story."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests.survival.commands import SCRIPTS, scores, wait_until

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(project):
    """The scheduler's process and a client."""
    file = project.folder / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    environment = {**os.environ, "PYTHONPATH": str(project.folder)}
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        processes = []
        for role in (["scheduler", "--port", "0"], worker, worker):
            command = [SCRIPTS / "dask", *role, *shared]
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        with distributed.Client(json.loads(file.read_text())["address"], timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield processes[0], client


def test_a_search_on_dask_survives_ctrl_c_a_dead_worker_and_a_dead_scheduler(project, cluster):
    scheduler, client = cluster
    models = ["logistic", {"name": "lightgbm", "params": {"n_estimators": 5}}]
    metrics = ["roc", {"name": "watched.error", "higher_is_better": False}]
    project.configure(model=models, search={"trials": 10, "strategy": "random"}, metrics=metrics)
    local = scores(project.start("tune").document())
    remote = ("--set", f"compute.scheduler={client.scheduler.address}")

    def hang_one_worker():
        (project.folder / "stuck").unlink(missing_ok=True)
        (project.folder / "hang-once").touch()

    def holds_data():
        return any(client.run(lambda dask_worker: any("mlrun" in name for name in dask_worker.plugins)).values())

    hang_one_worker()
    command = project.start("tune", "--out", "search", *remote)
    project.stuck_process()
    command.send_signal(signal.SIGINT)
    assert "--resume search" in command.error(130)
    wait_until(lambda: not holds_data())

    hang_one_worker()
    command = project.start("tune", "--resume", "search")
    os.kill(project.stuck_process(), signal.SIGKILL)
    assert scores(command.document()) == local

    hang_one_worker()
    command = project.start("tune", "--out", "orphan", *remote)
    project.stuck_process()
    client.close()
    scheduler.kill()
    message = command.error(3)
    assert "Dask cluster" in message
    assert "--resume orphan" in message
    assert scores(project.start("tune", "--resume", "orphan", "--set", "compute.scheduler=null").document()) == local
