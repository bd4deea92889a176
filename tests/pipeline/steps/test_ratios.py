"""`polynomial: ratios`, against the arithmetic that its columns' names state."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mlrun.core.errors import ConfigError
from tests.pipeline import tables
from tests.pipeline.tables import BINARY, BOOSTER, LINEAR, MULTICLASS, REGRESSION, numbers, prepare, trained_on


def positive_values(width):
    return np.random.default_rng(0).lognormal(size=(600, width))


@pytest.mark.parametrize("task", [BINARY, MULTICLASS, REGRESSION])
@pytest.mark.parametrize("width", [4, 25])
def test_it_finds_the_ratio_that_the_target_follows(task, width):
    values = positive_values(width)
    rows = numbers(values, tables.target_for(task, np.log(values[:, 1] / values[:, 3])))
    made = trained_on(rows, BOOSTER, task, polynomial={"name": "ratios", "k": 2})
    assert made.names[width] == "x1/x3"
    assert made.features[width].sources == ("x1", "x3")
    assert len(made.names) <= width + 2


def test_new_rows_get_what_the_names_say():
    values = positive_values(3) * [1, 10, 100]
    rows = numbers(values, np.random.default_rng(1).normal(size=600))
    steps = prepare(rows, BOOSTER, REGRESSION, polynomial="ratios").steps
    new = numbers([[2.0, 30.0, 700.0], [np.nan, 5.0, 1.0]])
    made, given = steps.transform(new), pd.DataFrame(new.values, columns=new.names)
    spread = dict(zip(new.names, values.std(axis=0), strict=True))
    assert {name[2] for name in made.names[3:]} == set("/*-+")
    for name, column in zip(made.names[3:], made.values.T[3:], strict=True):
        expected = given.eval(f"{name} * {spread[name[:2]] / spread[name[3:]]}" if "+" in name else name)
        assert_allclose(column, expected)
    assert np.isfinite(steps.transform(numbers([[1.0, 0.0, 0.0], [1e200, 1e200, 1e-200]])).values).all()


def test_columns_with_few_values_are_left_alone():
    values = np.random.default_rng(0).integers(3, size=(200, 3))
    assert trained_on(numbers(values, values[:, 0] % 2), BOOSTER, polynomial="ratios").names == ["x0", "x1", "x2"]


def test_a_model_that_is_no_tree_is_refused():
    with pytest.raises(ConfigError, match="tree models"):
        prepare(numbers(positive_values(3), np.arange(600) % 2), LINEAR, polynomial="ratios")
