"""How many fits run at once, with how many threads, given the free memory and the free cores."""

import math
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mlrun.config.settings import Preprocessing
from mlrun.core.load import LOAD
from mlrun.core.memory import address_limit
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.engine.exec import memory_plan
from mlrun.engine.exec.dispatcher import Dispatcher
from mlrun.engine.exec.memory_plan import MemoryPlan, check_memory
from mlrun.engine.exec.tasks import DataSplit, FitTask
from mlrun.models.declaration import MODELS, Setting
from mlrun.models.memory import FitShape
from mlrun.pipeline.builder import build_recipe
from tests.samples import fit

TASK = Task("regression")
FEATURES = tuple(Feature(f"x{index}") for index in range(2000))
WIDE = Rows(np.random.default_rng(0).normal(size=(300, 2000)), FEATURES, target=np.arange(300.0))
RUNNER = SimpleNamespace(rows=WIDE, scorer=SimpleNamespace(task=TASK), device="cpu")


def fit_task(name, parameters=(), values=(None,), rows=WIDE, train=slice(None), steps=None, **params):
    model, setting = MODELS.get(name), Setting(params)
    recipe = build_recipe(Preprocessing.model_validate(steps or {}), model.capabilities(setting), rows, TASK, name)
    candidate = SimpleNamespace(model=model, setting=setting, recipe=recipe)
    return FitTask(candidate, DataSplit("all", train), parameters, values)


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


def test_a_fit_is_sized_by_its_own_rows_and_steps(one_gigabyte_free):
    plan = MemoryPlan(WIDE, TASK, cores=8)
    assert plan.may_run_out(fit_task("xgboost"))
    assert not plan.may_run_out(fit_task("xgboost", train=np.arange(60)))
    assert not plan.may_run_out(fit_task("xgboost", steps={"select": {"name": "anova", "k": 40}}))


def test_categories_count_as_the_columns_that_they_become(one_gigabyte_free):
    features = tuple(Feature(f"x{index}", "categorical", tuple(map(str, range(60)))) for index in range(30))
    values = np.random.default_rng(0).integers(60, size=(20_000, 30)).astype(float)
    rows = Rows(values, features, target=values[:, 0])
    plan = MemoryPlan(rows, TASK, cores=8)
    # One takes them as codes and the other as a sparse matrix. Dense one-hot columns would take 288 MB.
    assert [plan.fits_at_once(fit_task(name, rows=rows)) > 8 for name in ("decision_tree", "ridge")] == [True, True]


def test_trees_that_may_well_stay_small_are_not_refused(monkeypatch):
    monkeypatch.setattr(memory_plan, "memory_limit", lambda: 8 * 10**9)
    shape = FitShape(2_000_000, 15, 30_000_000, classes=2, distinct=1000)
    check_memory(fit_task("random_forest", n_estimators=500), shape)
    with pytest.raises(MemoryError, match=r"limit is 8\.0 GB"):
        check_memory(fit_task("random_forest", n_estimators=50_000), shape)


def test_no_limit_is_no_limit_where_the_system_spells_it_as_a_large_number(monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resource, "RLIM_INFINITY", 2**63 - 1)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (2**63 - 1, 2**63 - 1))
    assert address_limit() == math.inf


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "ridge", "metrics": ["__main__.error"]},
        {"model": {"name": "lightgbm", "params": {"objective": "__main__.loss", "n_estimators": 3}}},
    ],
)
def test_a_notebooks_own_function_works_however_little_memory_is_free(monkeypatch, settings):
    def error(actual, predicted):
        return np.abs(actual - predicted).mean()

    def loss(target, margins):
        return margins - target, np.ones(len(target))

    for function in (error, loss):
        monkeypatch.setattr(sys.modules["__main__"], function.__name__, function, raising=False)
    monkeypatch.setattr(memory_plan, "free_memory", lambda: 0)
    frame = pd.DataFrame(WIDE.values[:, :3], columns=["a", "b", "y"])
    assert fit(frame, **settings).best.status == "complete"
