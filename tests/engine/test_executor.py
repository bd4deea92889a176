"""The order in which the executor runs the units of several courses."""

from dataclasses import dataclass

from mlrun.engine.exec.executor import Executor
from mlrun.engine.exec.journal import Journal
from mlrun.engine.exec.tasks import FitResult


@dataclass(frozen=True)
class NamedUnit:
    key: str
    reruns: bool = False
    seconds_allowed: float = 1.0


class OneAtATime:
    """A placement that notes each unit as it starts. Its many cores make the executor look at every course."""

    cores, most_units, most_threads = 8, 1, 1

    def __init__(self):
        self.started = []

    def job(self, unit, threads, stop, seconds_left):
        self.started.append(unit.key)
        return FitResult

    def observe(self, unit, outcome):
        pass


def course(*stages):
    for stage in stages:
        yield [NamedUnit(key) for key in stage.split()]


def test_lone_units_go_first_and_then_earlier_courses_finish_first():
    placement, journal = OneAtATime(), Journal(None)
    Executor(placement, journal).run([course("a0", "a1 a2", "a3 a4"), course("b1 b2"), course("c0", "c1 c2")])
    journal.close()
    assert placement.started == ["a0", "c0", "a1", "a2", "a3", "a4", "b1", "b2", "c1", "c2"]
