"""How many threads are worth starting beside other programs, on a simulated machine of four cores."""

import os
from types import SimpleNamespace

import pytest

from mlrun.core import load
from mlrun.core.load import LoadMeter


class Machine:
    def __init__(self, monkeypatch):
        self.now = self.busy = self.own = 0.0
        monkeypatch.setattr(load, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(load, "os", SimpleNamespace(times=lambda: os.times_result((self.own, 0, 0, 0, 0))))
        monkeypatch.setattr("psutil.cpu_times", lambda percpu: [SimpleNamespace(user=self.busy / 4, system=0)] * 4)

    def run(self, seconds, own_cores, other_cores):
        self.now += seconds
        self.own += seconds * own_cores
        self.busy += seconds * (own_cores + other_cores)


@pytest.mark.parametrize(
    ("own_cores", "other_cores", "threads"), [(4, 0, 4), (1, 0.3, 4), (1, 1, 3), (2, 2, 2), (0.2, 3.8, 1)]
)
def test_only_other_programs_take_cores_away(monkeypatch, own_cores, other_cores, threads):
    machine, meter = Machine(monkeypatch), LoadMeter()
    meter.restart()
    machine.run(1, own_cores, other_cores)
    assert meter.usable_threads(4) == threads


def test_threads_come_back_when_the_load_ends(monkeypatch):
    machine, meter = Machine(monkeypatch), LoadMeter()
    assert meter.usable_threads(4) == 4
    machine.run(60, own_cores=1, other_cores=3)
    assert meter.usable_threads(4) == 1
    machine.run(0.01, own_cores=1, other_cores=0)
    assert meter.usable_threads(4) == 1
    machine.run(1, own_cores=1, other_cores=0)
    assert meter.usable_threads(4) == 4
