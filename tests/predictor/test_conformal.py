"""Prediction intervals on made-up errors whose distribution is known."""

from dataclasses import replace

import numpy as np
import pytest

from mlrun.core.errors import UsageError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.predictor.conformal import ErrorSizes, fit_row_errors

FEATURES = (Feature("prediction"), Feature("shop", "categorical", tuple("abcd")), Feature("noise"))


def drawn(count, target, seed=0):
    """Rows whose first column is the model's prediction. `target` takes the generator, the prediction and the shop."""
    rng = np.random.default_rng(seed)
    prediction, shop = rng.lognormal(size=count), rng.integers(4, size=count)
    values = np.column_stack([prediction, shop, rng.normal(size=count)])
    return Rows(values, FEATURES, target=target(rng, prediction, shop))


def prices(rng, prediction, shop):
    return prediction * rng.lognormal(-0.125, 0.5, len(shop))


def fit_errors(rows, positions=None):
    positions = np.arange(len(rows)) if positions is None else positions
    held = rows.take(positions)
    predictions = Predictions(Task("regression"), held.y, held.values[:, 0], held.weight, held.group, held.time)
    return fit_row_errors(rows, positions, predictions)


def bounds(errors, rows, level=0.9):
    output = rows.values[:, 0]
    return errors.quantiles.bounds(output, errors.scales(rows, output), level)


def covered(errors, rows, level=0.9):
    low, high = bounds(errors, rows, level)
    return (low <= rows.y) & (rows.y <= high)


def test_small_and_large_predictions_are_covered_alike_by_narrower_intervals():
    known, new = drawn(4000, prices), drawn(20_000, prices, seed=1)
    errors = fit_errors(known)
    fifths = covered(errors, new)[np.argsort(new.values[:, 0])].reshape(5, -1).mean(axis=1)
    assert fifths == pytest.approx([0.9] * 5, abs=0.035)
    low, high = bounds(errors, new)
    assert low.min() >= 0
    assert (high - low).mean() < 2 * np.quantile(np.abs(known.y - known.values[:, 0]), 0.9)


def test_each_side_follows_the_features():
    def target(rng, prediction, shop):
        noise = rng.normal(size=len(shop))
        return prediction + noise * np.where(((shop == 0) & (noise > 0)) | ((shop == 1) & (noise < 0)), 6, 1)

    errors, new = fit_errors(drawn(4000, target)), drawn(20_000, target, seed=1)
    (low, high), (prediction, shop, _) = bounds(errors, new), new.values.T
    assert [covered(errors, new)[shop == each].mean() for each in range(4)] == pytest.approx([0.9] * 4, abs=0.04)
    lean = (high - prediction) / (prediction - low)
    assert np.median(lean[shop == 0]) > 3 and np.median(lean[shop == 1]) < 1 / 3


def test_a_target_that_is_often_zero_is_covered_from_zero():
    def target(rng, prediction, shop):
        return prediction * rng.exponential(2, len(shop)) * (rng.random(len(shop)) < 0.5)

    errors, new = fit_errors(drawn(3000, target)), drawn(10_000, target, seed=1)
    assert not bounds(errors, new)[0].any()
    assert covered(errors, new).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("count", [9, 25, 60])
def test_small_tables_keep_the_guarantee(count):
    new = drawn(500, prices, seed=1000)
    shares = [covered(fit_errors(drawn(count, prices, seed)), new).mean() for seed in range(150)]
    assert 0.885 < np.mean(shares) < 0.95


def test_higher_levels_hold_the_lower_ones_and_the_prediction():
    errors, new = fit_errors(drawn(1500, prices)), drawn(10_000, prices, seed=1)
    levels = [0.05, 0.5, 0.8, 0.9, 0.95, 0.99, 0.995, 0.999]
    lows, highs = np.array([bounds(errors, new, level) for level in levels]).transpose(1, 0, 2)
    assert (np.diff([*lows[::-1], new.values[:, 0], *highs], axis=0) >= 0).all()
    assert [covered(errors, new, level).mean() for level in levels] == pytest.approx(levels, abs=0.03)
    with pytest.raises(UsageError, match="too few"):
        bounds(errors, new, 0.9999)


def test_weights_say_which_rows_are_to_be_covered_whatever_their_units():
    def weighted(seed, count):
        rows = drawn(count, lambda rng, prediction, shop: prediction + rng.normal(size=len(shop)), seed)
        is_heavy = np.arange(count) % 4 == 0
        errors = (rows.y - rows.values[:, 0]) * np.where(is_heavy, 4, 1)
        return replace(rows, target=rows.values[:, 0] + errors, weight=np.where(is_heavy, 9.0, 1.0))

    known, new = weighted(0, 4000), weighted(1, 20_000)
    assert np.average(covered(fit_errors(known), new), weights=new.weight) == pytest.approx(0.9, abs=0.025)
    rescaled = fit_errors(replace(known, weight=known.weight * 1e-6))
    np.testing.assert_allclose(bounds(rescaled, new), bounds(fit_errors(known), new))


def test_repeats_count_a_row_once():
    known, new = drawn(300, prices), drawn(50, prices, seed=1)
    np.testing.assert_array_equal(
        bounds(fit_errors(known, np.tile(np.arange(300), 3)), new), bounds(fit_errors(known), new)
    )


def test_a_feature_that_names_the_group_does_not_narrow_the_intervals_of_new_groups():
    def subjects(seed, count):
        rng, group = np.random.default_rng(seed), np.arange(count * 20) // 20
        spread, badge = rng.lognormal(size=(2, count))[:, group]
        values = np.column_stack([np.zeros(len(group)), np.zeros(len(group)), badge])
        return Rows(values, FEATURES, target=spread * rng.normal(size=len(group)), group=group)

    new = subjects(1000, 500)
    assert np.mean([covered(fit_errors(subjects(seed, 40)), new).mean() for seed in range(30)]) > 0.88


def test_a_model_without_errors_or_features_gives_intervals_without_width():
    rows = Rows(np.ones((100, 1)), (Feature("when", "date"),), target=np.ones(100))
    np.testing.assert_array_equal(bounds(fit_errors(rows), rows), np.ones((2, 100)))


@pytest.mark.parametrize(("count", "level", "rank"), [(9, 0.9, 9), (19, 0.9, 18), (100, 0.9, 91), (99, 0.5, 50)])
def test_the_margin_is_the_conformal_order_statistic(count, level, rank):
    assert ErrorSizes(np.arange(1, count + 1)).margin(level) == rank
