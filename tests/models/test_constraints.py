from dataclasses import replace

import numpy as np
import pytest

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.models.constraints import check_interactions, check_monotone, interaction_groups, monotone_directions
from mlrun.models.declaration import MODELS, FitContext, Problem, Setting
from mlrun.splits.splitter import RowSplitter

TASK = Task("regression")
FEATURES = (Feature("age"), Feature("price"), Feature("city", "categorical", ("x", "y")))
PROBLEM = Problem(TASK, 400, FEATURES)


def fitted_with(name, params):
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=(400, 2)), random.integers(2, size=400)])
    rows = Rows(values, FEATURES, target=np.sin(3 * values[:, 0]) + values[:, 0] * values[:, 1] + values[:, 2])
    model = MODELS.get(name)
    setting = Setting(params).with_params(**model.defaults(Setting(params), PROBLEM))
    model.check(setting, PROBLEM)
    return model.fit(rows, model.completed(setting, PROBLEM), FitContext(TASK, RowSplitter(TASK))), rows


def with_age(rows, age):
    return replace(rows, values=np.column_stack([np.full(len(rows), age), rows.values[:, 1:]]))


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_predictions_are_monotone_in_the_named_column(name):
    fitted, rows = fitted_with(name, {"monotone_constraints": {"age": 1}})
    steps = np.diff([fitted.predict(with_age(rows, age)) for age in np.linspace(-2, 2, 15)], axis=0)
    assert steps.min() >= -1e-9
    assert steps.max() > 0


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_column_alone_in_its_group_has_the_same_effect_on_every_row(name):
    fitted, rows = fitted_with(name, {"interaction_constraints": [["age"]]})
    assert np.ptp(fitted.predict(with_age(rows, 0.5)) - fitted.predict(with_age(rows, -0.5))) < 1e-5
    assert fitted.importances()[2] > 0


def test_constraints_follow_columns_through_preprocessing():
    features = (
        Feature("city=x", derived_from=("city",)),
        Feature("price"),
        Feature("log(age)", derived_from=("age",)),
        Feature("city=y", derived_from=("city",)),
        Feature("missing(age)", derived_from=("age",)),
    )
    assert monotone_directions(check_monotone([-1, 0, 0], PROBLEM, ""), features, "") == [0, 0, -1, 0, 0]
    assert interaction_groups(check_interactions([["city", 0]], PROBLEM, ""), features) == [[0, 2, 3, 4], [1]]


def test_a_derived_feature_that_would_break_the_promise_is_refused():
    with pytest.raises(ConfigError, match=r"age\*price"):
        monotone_directions({"age": 1}, (*FEATURES, Feature("age*price", derived_from=("age", "price"))), "")


@pytest.mark.parametrize(
    ("check", "written", "message"),
    [
        (check_monotone, {"agee": 1}, "Did you mean 'age'"),
        (check_monotone, {"age": 2}, "not a direction"),
        (check_monotone, {"city": 1}, "no order"),
        (check_monotone, [1], "a direction for each column"),
        (check_interactions, [["prize"]], "Did you mean 'price'"),
        (check_interactions, ["age"], "groups of columns"),
    ],
)
def test_mistakes(check, written, message):
    with pytest.raises(ConfigError, match=message) as raised:
        check(written, PROBLEM, "params.x")
    assert raised.value.key == "params.x"
