"""Estimates of a fit's memory, against peaks that were measured on the libraries themselves."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.models.declaration import MODELS, Problem, Setting
from mlrun.models.memory import FitShape

BINARY = Task("classification", ("no", "yes"))


@pytest.mark.parametrize(
    ("name", "rows", "columns", "params", "measured_megabytes"),
    [
        ("lightgbm", 240, 5000, {"num_leaves": 15, "min_child_samples": 2}, 309),
        ("lightgbm", 2000, 1000, {"num_leaves": 255, "min_child_samples": 2}, 1025),
        ("xgboost", 240, 5000, {"max_depth": 4}, 340),
        ("xgboost", 2000, 1000, {"max_depth": 8}, 684),
        ("catboost", 240, 5000, {"depth": 4, "border_count": 32, "rsm": 0.1}, 35),
        ("hist_gradient_boosting", 240, 3000, {"max_leaf_nodes": 8, "min_samples_leaf": 2}, 110),
        ("hist_gradient_boosting", 2000, 500, {"max_leaf_nodes": 127, "min_samples_leaf": 2}, 262),
    ],
)
def test_an_estimate_is_at_most_twice_the_measured_peak(name, rows, columns, params, measured_megabytes):
    shape = FitShape(rows, columns, rows * columns, classes=2, distinct=rows)
    estimate = MODELS.get(name).peak_bytes(Setting(params), shape) / 2**20
    assert measured_megabytes <= estimate <= 2 * measured_megabytes


def test_columns_of_few_values_have_few_bins():
    random = np.random.default_rng(0)
    features = tuple(Feature(f"x{index}") for index in range(40))
    genotypes = Rows(random.integers(3, size=(5000, 40)).astype(float), features)
    measurements = Rows(random.normal(size=(5000, 40)), features)
    assert FitShape.of(genotypes, BINARY).bins(255) == 40 * 3
    assert FitShape.of(measurements, BINARY).bins(255) == 40 * 255
    one_hot = Rows(csr_matrix(np.eye(40)[random.integers(40, size=20_000)]), features)
    assert FitShape.of(one_hot, BINARY).bins(255) == 40 * 2


def test_every_model_estimates_a_small_table_as_small():
    features = (Feature("x"), Feature("shop", "categorical", ("a", "b", "c")))
    for model in MODELS:
        task = BINARY if "classification" in model.tasks else Task(model.tasks[0])
        problem = Problem(task, 200, features)
        setting = model.completed(Setting(model.defaults(Setting(), problem)), problem)
        shape = FitShape(200, 4, 800, classes=2, distinct=200)
        assert 200 * 2 * 8 < model.peak_bytes(setting, shape) < 50e6, model.name


def test_lightgbm_limits_its_histograms_only_on_a_wide_table():
    model = MODELS.get("lightgbm")
    narrow, wide = (Problem(BINARY, 300, tuple(Feature(f"x{index}") for index in range(n))) for n in (2000, 20_000))
    assert "histogram_pool_size" not in model.defaults(Setting(), narrow)
    setting = Setting(model.defaults(Setting(), wide))
    assert model.peak_bytes(setting, FitShape(300, 20_000, 300 * 20_000, classes=2, distinct=300)) < 600e6
    assert "histogram_pool_size" not in model.defaults(Setting({"monotone_constraints": {"x0": 1}}), wide)
