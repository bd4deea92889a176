"""How many fits run at once, with how many threads, given the free memory and the free cores."""

from types import SimpleNamespace

import numpy as np
import pytest

from mlrun.core.load import LOAD
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.engine.exec import memory_plan
from mlrun.engine.exec.dispatcher import Dispatcher
from mlrun.engine.exec.memory_plan import MemoryPlan
from mlrun.engine.exec.tasks import DataSplit, FitTask
from mlrun.models.declaration import MODELS, Setting

TASK = Task("regression")
WIDE = Rows(np.random.default_rng(0).normal(size=(300, 2000)), tuple(Feature(f"x{index}") for index in range(2000)))
RUNNER = SimpleNamespace(rows=WIDE, scorer=SimpleNamespace(task=TASK), device="cpu")


def fit_task(name, parameters=(), values=(None,), **params):
    candidate = SimpleNamespace(model=MODELS.get(name), setting=Setting(params))
    return FitTask(candidate, DataSplit("all", slice(None)), parameters, values)


@pytest.fixture
def one_gigabyte_free(monkeypatch):
    monkeypatch.setattr(memory_plan, "free_memory", lambda: 10**9)


def test_large_fits_run_fewer_at_a_time_and_apart(one_gigabyte_free):
    dispatcher, plan = Dispatcher(RUNNER, cores=8), MemoryPlan(WIDE, TASK, cores=8)
    # Each of XGBoost's histograms takes 8 MB here.
    small, medium, large = fit_task("ridge"), fit_task("xgboost", max_depth=4), fit_task("xgboost", max_depth=6)
    assert [dispatcher.fits_at_once(task) for task in (small, medium, large)] == [8, 3, 1]
    assert [plan.may_run_out(task) for task in (small, medium, large)] == [False, False, True]


def test_a_shared_fit_is_as_large_as_its_largest_sub_model(one_gigabyte_free):
    plan = MemoryPlan(WIDE, TASK, cores=8)
    assert not plan.may_run_out(fit_task("random_forest", n_estimators=10))
    assert plan.may_run_out(fit_task("random_forest", ("n_estimators",), (10, 100_000, 20), n_estimators=10))


@pytest.mark.parametrize(("free_cores", "booster_threads"), [(8, 4), (4, 2), (1, 1)])
def test_only_threads_that_wait_for_each_other_yield_to_other_programs(monkeypatch, free_cores, booster_threads):
    monkeypatch.setattr(LOAD, "usable_threads", lambda wanted: min(wanted, free_cores))
    dispatcher = Dispatcher(RUNNER, cores=8)
    assert dispatcher.threads_for(fit_task("lightgbm"), cores=4) == booster_threads
    assert dispatcher.threads_for(fit_task("random_forest"), cores=4) == 4
