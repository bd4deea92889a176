"""`polynomial: engineered`, against pandas, scikit-learn's neighbours, and tables whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from tests.pipeline import tables
from tests.pipeline.tables import BINARY, BOOSTER, FOREST, LINEAR, REGRESSION, numbers, prepare, trained_on
from tests.samples import fit

NOTHING = {"name": "engineered", "ratios": 0, "levels": 0, "level_pairs": 0, "neighbours": 0, "deviations": 0}
FEATURES = (
    Feature("shop", "categorical", tuple("abcdefgh")),
    Feature("fee"),
    Feature("floor"),
    Feature("north"),
    Feature("east"),
    Feature("size"),
)


def only(**options):
    return {"polynomial": NOTHING | options}


def shops(count=1500, seed=0, **more):
    """`size` follows the shop. The target is noise."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(8, size=count)
    discrete = [shop, rng.integers(10, size=count) * 2.5, rng.integers(6, size=count)]
    values = np.column_stack([*discrete, rng.random((count, 2)), shop + rng.normal(size=count)])
    return Rows(values, FEATURES, target=rng.normal(size=count), **more)


def with_pair_effect(rows):
    shop, fee = rows.values[:, :2].T
    return replace(rows, target=rows.y + 3 * ((shop + fee / 2.5) % 2))


def with_hills(rows):
    north, east = rows.values[:, 3:5].T
    return replace(rows, target=rows.y + 4 * np.sin(4 * np.pi * north) * np.sin(4 * np.pi * east))


def new_columns(rows):
    return pd.DataFrame(rows.values, columns=rows.names).iloc[:, len(FEATURES) :]


def target_columns(rows):
    return new_columns(rows).filter(like="(target")


def standardised_target(rows):
    centred = rows.y - np.average(rows.y, weights=rows.weight)
    return centred / np.sqrt(np.average(centred**2, weights=rows.weight))


def test_the_pair_that_matters_gets_its_weighted_and_shrunk_means():
    rows = with_pair_effect(shops(weight=np.random.default_rng(1).uniform(1, 9, 1500)))
    rows.values[::30, 1] = np.nan
    steps = prepare(rows, BOOSTER, REGRESSION, **only(level_pairs=1)).steps
    made = new_columns(steps.transform(rows))
    assert list(made) == ["shop&fee.mean(target)"]
    assert steps.features[-1].sources == ("shop", "fee")

    weight = rows.weight / rows.weight.mean()
    frame = pd.DataFrame({"weight": weight, "weighted": weight * standardised_target(rows)})
    sums = frame.groupby([rows.values[:, 0], rows.values[:, 1]], dropna=False).transform("sum")
    assert_allclose(made.iloc[:, 0], sums.weighted / (sums.weight + 5))


def test_a_repeated_number_is_encoded_by_its_exact_value_and_an_unseen_one_is_neutral():
    rows = shops()
    rows = replace(rows, target=rows.y + 5 * (rows.values[:, 1] == 7.5))
    steps = prepare(rows, BOOSTER, REGRESSION, **only(levels=1)).steps
    later = replace(rows, values=np.array([[0, fee, 0, 0, 0, 0] for fee in (7.5, 5, 7.4, 99, np.nan)]))
    means = new_columns(steps.transform(later))["fee.mean(target)"]
    assert means[0] > 2
    assert means[1] < 0
    assert_array_equal(means[2:], 0)


def test_neighbours_are_those_of_scikit_learn_in_the_plane_that_matters():
    # With as many rows as quantiles, the ranks are exact.
    rows = with_hills(shops(256, weight=np.random.default_rng(1).uniform(1, 2, 256)))
    later = shops(40, seed=1)
    made = new_columns(prepare(rows, BOOSTER, REGRESSION, **only(neighbours=1)).steps.transform(later))
    assert list(made) == ["north&east.nearest4(target)", "north&east.nearest16(target)"]

    def ranks(of):
        shares = np.linspace(0, 1, len(rows))
        return np.column_stack([np.interp(of.values[:, at], np.sort(rows.values[:, at]), shares) for at in (3, 4)])

    for count, column in zip((4, 16), made, strict=True):
        nearest = NearestNeighbors(n_neighbors=count).fit(ranks(rows)).kneighbors(ranks(later), return_distance=False)
        expected = np.average(standardised_target(rows)[nearest], weights=rows.weight[nearest], axis=1)
        assert_allclose(made[column], expected)


def test_deviations_are_taken_from_the_means_of_the_category_that_explains_a_column():
    rows = shops()
    rows.values[::20, 5] = np.nan
    made = new_columns(trained_on(rows, BOOSTER, REGRESSION, **only(deviations=1)))
    size = pd.Series(rows.values[:, 5])
    by_shop = (size - size.mean()).groupby(rows.values[:, 0])
    means = size.mean() + by_shop.transform("sum") / (by_shop.transform("count") + 5)
    assert list(made) == ["shop.mean(size)", "size-shop.mean(size)"]
    assert_allclose(made, np.column_stack([means, size - means]))


@pytest.mark.parametrize("rows_per_group", [1, 3])
def test_no_training_rows_value_knows_the_noise_in_its_own_target_or_its_groups(rows_per_group):
    group = np.arange(2000 * rows_per_group) // rows_per_group
    noise = replace(shops(2000).take(group), group=group if rows_per_group > 1 else None)
    made = target_columns(trained_on(with_hills(with_pair_effect(noise)), BOOSTER, REGRESSION, polynomial="engineered"))
    assert {"shop&fee.mean(target)", "north&east.nearest4(target)"} <= set(made)
    assert made.corrwith(pd.Series(noise.y)).max() < 0.07


@pytest.mark.parametrize("moment", [300, 1300])
def test_under_time_a_value_owes_nothing_to_the_present_or_the_future(moment):
    rows = with_hills(with_pair_effect(shops(time=np.arange(1500.0))))
    shifted = replace(rows, target=rows.y + (rows.time >= moment))
    steps = only(level_pairs=1, neighbours=1)
    before, after = (new_columns(trained_on(each, BOOSTER, REGRESSION, **steps)) for each in (rows, shifted))
    assert before.shape[1] == 3
    assert before[: moment + 1].equals(after[: moment + 1])


def test_rows_of_no_weight_and_the_units_of_weights_and_target_change_nothing():
    rows = with_hills(with_pair_effect(shops(weight=(np.arange(1500) < 1000).astype(float))))
    kept = rows.take(slice(1000))
    kept = replace(kept, target=kept.y * 1e-9 + 1e-7, weight=kept.weight * 50)
    steps = {"polynomial": {"name": "engineered", "ratios": 0}}
    with_all, with_kept = (trained_on(each, BOOSTER, REGRESSION, **steps) for each in (rows, kept))
    assert with_all.names == with_kept.names
    assert_allclose(with_all.values[:1000], with_kept.values, atol=1e-9)


def test_no_column_is_looked_up_by_values_that_only_training_rows_have():
    rows = shops()
    rows = replace(rows, target=rows.y + rows.values[:, 0])
    steps = prepare(rows, BOOSTER, REGRESSION, encode="target", polynomial={"name": "engineered", "ratios": 0}).steps
    assert [feature.name for feature in steps.features if "shop" in feature.sources] == ["shop.mean(target)"]


def test_only_the_most_frequent_classes_get_columns():
    task = Task("classification", tuple("uvwxyz"))
    rows = shops()
    rows = replace(rows, target=np.array([0, 1, 1, 2, 3, 3, 4, 4, 5, 5])[(rows.values[:, 1] / 2.5).astype(int)])
    made = new_columns(trained_on(rows, BOOSTER, task, **only(levels=1)))
    assert list(made) == [f"fee.mean(target={label})" for label in "vxyz"]


@pytest.mark.parametrize("count", [1, 2, 7, 25])
def test_a_tiny_table_gives_finite_columns(count):
    rows = shops(count)
    prepared = prepare(rows, BOOSTER, REGRESSION, polynomial="engineered")
    assert np.isfinite(prepared.training[0].values).all()
    assert np.isfinite(new_columns(prepared.steps.transform(shops(5, seed=1))).to_numpy()).all()
    assert len(prepared.steps.transform(rows.take(slice(0)))) == 0


@pytest.mark.parametrize("model", [LINEAR, FOREST])
def test_it_is_refused_for_other_models(model):
    with pytest.raises(ConfigError, match="for boosters"):
        tables.recipe_for(numbers([[1, 2], [3, 4]], np.array([0, 1])), model, polynomial="engineered")


def test_it_is_refused_for_a_sparse_table():
    with pytest.raises(ConfigError, match="dense table"):
        tables.recipe_for(tables.mixed(), BOOSTER, BINARY, polynomial="engineered")


def frame_of(rows):
    frame = pd.DataFrame(rows.values, columns=rows.names)
    return frame.assign(shop=[FEATURES[0].levels[int(code)] for code in frame.shop], y=rows.y)


def test_a_booster_gains_from_it_where_pairs_and_places_matter():
    frame = frame_of(with_hills(with_pair_effect(shops())))
    model = {"name": "lightgbm", "params": {"n_estimators": 60}}
    plain, engineered = (
        fit(frame, model=model, metrics=["rmse"], preprocessing={"polynomial": name}) for name in ("none", "engineered")
    )
    assert engineered.headline["rmse"] < 0.8 * plain.headline["rmse"]


def test_a_booster_scores_noise_at_chance():
    frame = frame_of(shops(2000))
    model = {"name": "lightgbm", "params": {"n_estimators": 30}}
    result = fit(frame.assign(y=frame.y > 0), model=model, metrics=["roc"], preprocessing={"polynomial": "engineered"})
    assert result.best.cv["roc"].mean == pytest.approx(0.5, abs=0.05)
