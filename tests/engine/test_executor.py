"""The order in which the executor runs the tasks of several jobs."""

from dataclasses import dataclass

from mlrun.engine.exec.executor import Executor
from mlrun.engine.exec.journal import Journal
from mlrun.engine.exec.tasks import FitResult


@dataclass(frozen=True)
class NamedTask:
    key: str
    reruns: bool = False
    timeout: float = 1.0


class OneAtATime:
    """A dispatcher that notes each task as it starts. Its many cores make the executor look at every job."""

    cores, parallel_fits = 8, 1

    def __init__(self):
        self.started = []

    def fits_at_once(self, task):
        return 1

    def threads_for(self, task, cores):
        return 1

    def dispatch(self, task, threads, stop, seconds_left):
        self.started.append(task.key)
        return FitResult

    def record_time(self, task, seconds):
        pass


def job(*stages):
    for stage in stages:
        yield [NamedTask(key) for key in stage.split()]


def test_lone_tasks_go_first_and_then_earlier_jobs_finish_first():
    dispatcher, journal = OneAtATime(), Journal(None)
    Executor(dispatcher, journal).run([job("a0", "a1 a2", "a3 a4"), job("b1 b2"), job("c0", "c1 c2")])
    journal.close()
    assert dispatcher.started == ["a0", "c0", "a1", "a2", "a3", "a4", "b1", "b2", "c1", "c2"]
