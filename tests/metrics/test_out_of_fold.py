"""Score intervals that also read the out-of-fold predictions, against simulations with a known truth."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import REGRESSION, classifier, covers, measure, regressor, skewed_regressor
from mlrun.core.predictions import Predictions
from mlrun.metrics.intervals import estimate

RMSE = measure("rmse", REGRESSION)


def with_errors(errors, **labels):
    return Predictions(REGRESSION, errors, np.zeros(len(errors)), **labels)


@pytest.mark.parametrize("name", ["rmse", "r2"])
def test_thirty_skewed_rows_are_covered(name):
    rng = np.random.default_rng(0)
    assert np.mean([covers(name, skewed_regressor, 30, True, rng) for _ in range(300)]) >= 0.92


def test_light_tails_keep_their_interval():
    rng = np.random.default_rng(0)
    for _ in range(50):
        test, folds = regressor()(rng, 200), regressor()(rng, 800)
        assert estimate(RMSE, test, 0, folds) == estimate(RMSE, test)


def test_errors_without_a_variance_leave_rmse_but_not_mae_without_an_upper_bound():
    rng = np.random.default_rng(0)
    test, folds = (with_errors(rng.standard_t(1.3, rows)) for rows in (200, 4000))
    found = estimate(RMSE, test, 0, folds)
    assert 0 < found.low < found.value and found.high is None
    assert estimate(measure("mae", REGRESSION), test, 0, folds).high is not None


def test_rows_of_another_kind_borrow_no_tail():
    rng = np.random.default_rng(0)
    test, folds = with_errors(rng.normal(size=200)), with_errors(50 * rng.standard_t(2, 800))
    assert estimate(RMSE, test, 0, folds) == estimate(RMSE, test)


def test_the_next_period_of_a_drift_is_held():
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        size = np.exp(np.cumsum(rng.normal(0, 0.4, 7))).repeat(100)
        p = with_errors(size * rng.normal(size=700), time=np.arange(700.0))
        folds, test, later = p.take(slice(500)), p.take(slice(500, 600)), RMSE.score(p.take(slice(600, None)))
        both = estimate(RMSE, test), estimate(RMSE, test, 0, folds)
        held.append([found.low <= later <= (found.high or np.inf) for found in both])
    alone, with_folds = np.mean(held, axis=0)
    assert alone < 0.7 and with_folds >= 0.9


def test_two_test_groups_get_bounds_that_hold_other_groups():
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        group = np.arange(140) // 10
        p = with_errors(rng.lognormal(0, 0.5, 14)[group] * rng.normal(size=140), group=group)
        found = estimate(RMSE, p.take(group < 2), 0, p.take(group >= 4))
        held.append(found.low <= RMSE.score(p.take((group == 2) | (group == 3))) <= (found.high or np.inf))
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("name", ["roc", "accuracy", "log_loss", "sklearn.metrics.f1_score"])
def test_a_drift_widens_the_scores_of_classes_too(name):
    rng = np.random.default_rng(0)
    periods = [classifier(auc, 0.5)(rng, 300) for auc in (0.95, 0.7, 0.9, 0.65, 0.9, 0.8)]
    actual, output = np.concatenate([p.actual for p in periods]), np.concatenate([p.output for p in periods])
    p = replace(periods[0], actual=actual, output=output, time=np.arange(1800.0))
    scorer, test = measure(name, p.task), p.take(slice(1500, None))
    alone, widened = estimate(scorer, test), estimate(scorer, test, 0, p.take(slice(1500)))
    assert widened.low < alone.low and alone.high < widened.high
