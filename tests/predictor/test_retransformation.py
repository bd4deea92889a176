"""`calibrate: auto` for a transformed target: predictions of the mean, not the median."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.predictor.retransformation import MeanCurve, fit_mean_curve
from tests.predictor.helpers import named, predicted
from tests.samples import check_round_trip, fit, noise


def skewed(rows, seed=0):
    """A log-normal target whose spread grows with its median, and each row's true mean."""
    frame = noise(rows, 3, seed)
    spread = np.where(frame.x0 > 0, 1.0, 0.3)
    errors = np.random.default_rng(seed + 100).normal(size=rows)
    return frame.assign(y=np.exp(frame.x0 / 2 + spread * errors)), np.exp(frame.x0 / 2 + spread**2 / 2)


def test_a_past_slump_is_not_learned_as_a_bias():
    frame = skewed(3000)[0].assign(day=np.arange(3000))
    # The two swings cancel in the final fit, and the first fold's forecast is far too high.
    level = np.select([frame.day < 600, frame.day < 1200], [np.e, 1 / np.e], 1.0)
    settings = {"model": "linear", "preprocessing": {"target_transform": "log"}, "split": {"time": "day"}}
    result = fit(frame.assign(y=frame.y * level), data={"features": ["x0"]}, **settings)
    new, means = skewed(3000, seed=1)
    assert predicted(result, new.assign(day=3000)).prediction.sum() / means.sum() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    ("transform", "model"),
    [
        ("log", "linear"),
        ("power", "linear"),
        ("quantile", "linear"),
        ("log", named("extra_trees", n_estimators=10)["model"]),
    ],
)
def test_a_transformed_target_predicts_the_mean(transform, model):
    frame, (new, means) = skewed(4000)[0], skewed(4000, seed=1)
    result = fit(frame, model=model, preprocessing={"target_transform": transform})
    values = predicted(result, new).prediction
    assert values.sum() / means.sum() == pytest.approx(1, abs=0.07)
    # A forest's predictions are too noisy to tell the rows of small spread from the others.
    for rows in (new.x0 < -0.7, new.x0 > 0.7) if model == "linear" else ():
        assert values[rows].sum() / means[rows].sum() == pytest.approx(1, abs=0.15)
    check_round_trip(result, frame)


def segments(rows, seed=0, noisy_spread=1.1):
    """Two segments with the same medians, and each row's true mean."""
    frame = noise(rows, 2, seed)
    rng = np.random.default_rng(seed + 100)
    frame["segment"] = rng.choice(["calm", "noisy"], rows)
    spread = np.where(frame.segment == "noisy", noisy_spread, 0.3)
    frame["y"] = np.exp(frame.x0 / 2 + spread * rng.normal(size=rows))
    return frame, np.exp(frame.x0 / 2 + spread**2 / 2)


@pytest.mark.parametrize("settings", [{}, {"cv": {"strategy": "none"}}, {"split": {"time": "x1"}}])
def test_segments_of_unequal_spread_each_get_their_mean(settings):
    frame, (new, means) = segments(4000)[0], segments(4000, seed=1)
    result = fit(frame, model="linear", preprocessing={"target_transform": "log"}, **settings)
    totals = predicted(result, new).prediction.groupby(new.segment).sum()
    assert (totals / means.groupby(new.segment).sum()).tolist() == pytest.approx([1, 1], abs=0.12)


def test_shap_credits_a_segment_whose_spread_raises_its_mean():
    frame, means = segments(4000)
    result = fit(frame, model="linear", preprocessing={"target_transform": "log"})
    number = int(frame.x0[frame.segment == "noisy"].abs().idxmin())
    row = mlrun.explain(result.run, method="shap", row=number).row
    shares = {each.feature: each.shap for each in row.contributions}
    assert row.base + sum(shares.values()) == pytest.approx(row.prediction)
    assert shares["segment"] == pytest.approx((means[number] - np.exp(0.3**2 / 2)) / 2, abs=0.15)


def test_an_equal_spread_gets_no_factors():
    result = fit(segments(2000, noisy_spread=0.3)[0], model="linear", preprocessing={"target_transform": "log"})
    assert isinstance(mlrun.load(result.run).postprocessor.calibration, MeanCurve)


@pytest.mark.parametrize(
    "settings", [{"metrics": ["mae"]}, {"metrics": ["rmsle"]}, {"calibrate": "none"}, {"model": "quantile"}]
)
def test_a_transformed_target_predicts_the_median_where_that_is_asked_for(settings):
    frame = skewed(1000)[0]
    result = fit(frame, **{"model": "linear", "preprocessing": {"target_transform": "log"}, **settings})
    ratios = predicted(result, frame).prediction / np.exp(frame.x0 / 2)
    assert ratios.mean() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("actual", "output"),
    [
        ([0, 0, 0, 8], [0, 0, 0, 0]),
        ([0, 0, 2, 6], [-0.5, 0, 1, 2]),
        ([-9, -3, 1, 19], [-5, -2, 0, 3]),
        ([3, 3], [3, 3]),
    ],
)
def test_the_mean_curve_matches_totals_and_keeps_the_order(actual, output):
    actual, output = np.array(actual, dtype=float), np.array(output, dtype=float)
    curve = fit_mean_curve(Predictions(Task("regression"), actual, output))
    along = pd.Series(curve(np.linspace(-20, 20, 81)))
    assert curve(output).sum() == pytest.approx(actual.sum())
    assert along.is_monotonic_increasing
    assert (along.min() < 0) == (actual.min() < 0)
