"""Leaf masks against LightGBM's own predictions."""

import pickle

import lightgbm
import numpy as np
import pytest

from mlrun.core.rows import Rows
from mlrun.models.boosters.leaf_masks import read_leaf_masks
from mlrun.models.boosters.lightgbm_trees import LightGBMTrees

ROWS = 3000


def table(seed, levels=70):
    """A column with missing values, one with ties, one without either, and a category."""
    random = np.random.default_rng(seed)
    values = np.column_stack([random.normal(size=(ROWS, 3)), random.integers(levels, size=ROWS)])
    values[:, 1] = values[:, 1].round()
    signal = values[:, 0] + values[:, 1] * values[:, 2] + values[:, 3] % 3 + random.normal(size=ROWS)
    missing = random.random(ROWS) < 0.2
    values[missing, 0] = np.nan
    return values, signal + 3 * missing


def train(params, rounds=40):
    values, signal = table(0)
    target = np.digitize(signal, [0, 2]) if "num_class" in params else signal
    data = lightgbm.Dataset(values, target, categorical_feature=[3])
    return lightgbm.train({"verbosity": -1, "min_data_per_group": 5, "min_child_samples": 5, **params}, data, rounds)


@pytest.mark.parametrize(
    "params",
    [
        *({"num_leaves": leaves} for leaves in (4, 8, 9, 32, 33, 64)),
        {"objective": "multiclass", "num_class": 3},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1},
        {"use_missing": False},
        {"max_cat_to_onehot": 100},
        # One class soon finds no split, and its trees are single leaves.
        {"objective": "multiclass", "num_class": 3, "min_split_gain": 10},
    ],
    ids=str,
)
def test_margins_equal_lightgbms_exactly(params):
    booster = train(params)
    values, _ = table(1, levels=100)
    values[::7, 1:] = np.nan
    values[1:5, :3] = np.array([np.inf, -np.inf, 0.0, 1e-40])[:, None]
    values[5, 3] = -1
    thresholds = [tree["tree_structure"].get("threshold") for tree in booster.dump_model()["tree_info"]]
    on_thresholds = [each for each in thresholds if isinstance(each, float)]
    values[10 : 10 + len(on_thresholds), :3] = np.array(on_thresholds)[:, None]
    margins = read_leaf_masks(booster.model_to_string()).margins(values, threads=2)
    np.testing.assert_array_equal(margins, booster.predict(values, raw_score=True).reshape(ROWS, -1))


@pytest.mark.parametrize(
    "params", [{"num_leaves": 65}, {"linear_tree": True}, {"zero_as_missing": True}, {"min_split_gain": 1e9}], ids=str
)
def test_other_trees_are_left_to_lightgbm(params):
    assert read_leaf_masks(train(params).model_to_string()) is None


def test_many_rows_go_through_the_masks_of_the_rounds_that_were_kept(monkeypatch):
    booster, values = train({}), np.tile(table(1)[0], (11, 1))
    trees = LightGBMTrees.from_native(booster, 40, "identity").first(25)
    expected = booster.predict(values, num_iteration=25)
    monkeypatch.delattr(lightgbm.Booster, "predict")
    for each in (trees, pickle.loads(pickle.dumps(trees))):
        np.testing.assert_array_equal(each.predict(Rows(values, ())), expected)


def test_a_long_model_without_categories_equals_lightgbm_exactly():
    values, signal = table(0)
    params = {"verbosity": -1, "objective": "multiclass", "num_class": 3, "num_leaves": 8}
    booster = lightgbm.train(params, lightgbm.Dataset(values, np.digitize(signal, [0, 2])), 100)
    margins = read_leaf_masks(booster.model_to_string()).margins(values, threads=1)
    np.testing.assert_array_equal(margins, booster.predict(values, raw_score=True))
