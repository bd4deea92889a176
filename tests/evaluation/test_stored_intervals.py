"""Prediction intervals, score intervals and adjusted R² as a stored run gives them."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mlrun
from mlrun.render.numbers import interval
from tests.samples import codes, fit, noise, stored_predictions
from tests.store.make_fixtures import FIXTURES

SHORT = "intervals-cover-too-few"


def prices(rows=600, seed=0):
    frame, rng = noise(rows, 3, seed), np.random.default_rng(seed + 1)
    return frame.assign(kind=rng.choice(list("abc"), rows), y=np.exp(frame.x0 + rng.normal(0, 0.3, rows)).round(5))


@pytest.mark.parametrize("cv", [{"folds": 3}, {"folds": 3, "repeats": 2}, {"strategy": "holdout"}])
def test_evaluate_needs_no_model_to_agree_with_predict(cv):
    frame = prices()
    result = fit(frame, model="ridge", cv=cv)
    tested, model = frame.iloc[stored_predictions(result, "test").row], mlrun.load(result.run)
    predicted = model.predict(tested, interval=0.8)
    assert predicted.low.min() >= 0 > predicted.prediction.min()
    pd.testing.assert_frame_equal(model.predict(tested[:1], interval=0.8), predicted[:1])
    Path(result.run, "model.zip").write_bytes(b"")
    evaluation = mlrun.evaluate(result.run, interval=0.8)
    assert evaluation.intervals.coverage == pytest.approx(tested.y.between(predicted.low, predicted.high).mean())
    assert evaluation.intervals.mean_width == pytest.approx((predicted.high - predicted.low).mean())
    assert evaluation.metrics == result.test
    assert SHORT not in codes(result)


def test_without_test_rows_coverage_is_given_only_on_request():
    run = fit(prices(), model="ridge", split={"test_size": 0}).run
    assert mlrun.evaluate(run).intervals is None
    assert mlrun.evaluate(run, interval=0.9).intervals.coverage == pytest.approx(0.9, abs=0.04)


def test_errors_that_grow_in_the_test_period_are_warned_of():
    frame = noise(1000, 2).assign(day=np.arange(1000))
    frame["y"] = frame.x0 + np.random.default_rng(1).normal(size=1000) * np.where(frame.day < 800, 1, 3)
    result = fit(frame, model="ridge", split={"time": "day"})
    evaluation = mlrun.evaluate(result.run)
    assert SHORT in codes(result) and SHORT in codes(evaluation)
    assert evaluation.metrics == result.test


def test_a_run_of_the_first_format_keeps_its_one_margin():
    run, data = FIXTURES / "format-1" / "linear", FIXTURES / "format-1" / "data.csv"
    sizes = np.load(run / "held_out.npz")["error_sizes"]
    margin = sizes[math.ceil((len(sizes) + 1) * 0.83) - 1]
    predicted = mlrun.load(run).predict(data, interval=0.83)
    np.testing.assert_array_equal(predicted.low, predicted.prediction - margin)
    np.testing.assert_array_equal(predicted.high, predicted.prediction + margin)
    assert mlrun.evaluate(run, interval=0.83).intervals.mean_width == pytest.approx(2 * margin)


def test_a_missing_upper_bound_has_its_reason():
    frame = noise(2000, 2)
    frame["y"] = frame.x0 + np.random.default_rng(1).standard_cauchy(2000)
    result = fit(frame, model="ridge")
    found = result.test["rmse"]
    assert interval(found.low, found.high).endswith("or more")
    assert "no-upper-bound" in codes(result) and "no-upper-bound" in codes(mlrun.evaluate(result.run))


@pytest.mark.parametrize("weighted", [False, True])
def test_adjusted_r2_is_that_of_statsmodels_on_the_development_rows(weighted):
    frame = prices(60).assign(w=np.random.default_rng(3).uniform(0.5, 2, 60) if weighted else 1.0)
    result = fit(frame, model="linear", metrics=["r2", "adjusted_r2"], data={"weight": "w"})
    development = frame.drop(stored_predictions(result, "test").row)
    expected = smf.wls("y ~ x0 + x1 + x2 + kind", development, weights=development.w).fit().rsquared_adj
    assert result.test["adjusted_r2"].value == pytest.approx(expected)
    assert mlrun.evaluate(result.run).metrics == result.test
    assert "adjusted-r2-of-fit" in codes(result)
    on_new_rows = mlrun.evaluate(result.run, data=prices(60, seed=5).assign(w=1.0)).metrics
    assert on_new_rows["adjusted_r2"] == on_new_rows["r2"]


def test_a_flexible_model_is_never_scored_on_its_own_rows():
    result = fit(prices(100), model="decision_tree", metrics=["r2", "adjusted_r2"])
    assert result.test["adjusted_r2"] == result.test["r2"]
