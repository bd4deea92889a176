"""The steps on numeric columns: imputers, transforms, clipping and scalers, mostly against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import preprocessing as sk
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline

from tests.pipeline import tables
from tests.pipeline.tables import FOREST, REGRESSION, numbers, prepare, trained_on

NAN = np.nan


def skewed(missing):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.lognormal(size=150), rng.normal(size=150), rng.integers(0, 6, 150)])
    values[rng.random(values.shape) < missing] = NAN
    return values[:120], values[120:]


@pytest.mark.parametrize(
    ("steps", "reference"),
    [
        ({"impute": "mean"}, SimpleImputer()),
        ({"impute": "median"}, SimpleImputer(strategy="median")),
        ({"impute": "mode"}, SimpleImputer(strategy="most_frequent")),
        ({"impute": {"name": "constant", "fill_value": -9}}, SimpleImputer(strategy="constant", fill_value=-9)),
        ({"impute": "mean", "missing_indicator": True}, SimpleImputer(add_indicator=True)),
        ({"scale": "standard"}, sk.StandardScaler()),
        ({"scale": "minmax"}, sk.MinMaxScaler()),
        ({"scale": "maxabs"}, sk.MaxAbsScaler()),
        ({"scale": "robust"}, sk.RobustScaler()),
        ({"impute": "mean", "scale": "normalize"}, make_pipeline(SimpleImputer(), sk.Normalizer())),
        ({"transform": "power"}, sk.PowerTransformer()),
    ],
)
def test_numeric_step_equals_scikit_learn(steps, reference):
    train, later = skewed(missing=0.1)
    made = prepare(numbers(train), FOREST, **steps).steps.transform(numbers(later))
    assert_allclose(made.values, reference.fit(train).transform(later), atol=1e-6)


@pytest.mark.parametrize("shape", ["uniform", "normal"])
def test_quantile_equals_the_rank(shape):
    train = skewed(missing=0)[0][:, :2]
    made = trained_on(numbers(train), transform={"name": "quantile", "output": shape}).values
    ranks = (stats.rankdata(train, axis=0) - 1) / (len(train) - 1)
    assert_allclose(made if shape == "uniform" else stats.norm.cdf(made), ranks, atol=1e-6)


def test_knn_equals_scikit_learn_on_standardised_columns():
    train, later = skewed(missing=0.05)
    train[:, 2] += np.random.default_rng(1).random(len(train))
    scaler = sk.StandardScaler().fit(train)
    expected = scaler.inverse_transform(KNNImputer().fit(scaler.transform(train)).transform(scaler.transform(later)))
    assert_allclose(prepare(numbers(train), impute="knn").steps.transform(numbers(later)).values, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["knn", "regression", "forest", "matrix"])
def test_imputer_recovers_values_from_related_columns(name):
    rng = np.random.default_rng(0)
    truth = (rng.normal(size=(400, 1)) + rng.normal(size=(400, 5)) / 10) * [1, 10, 100, 1, 5] + 50
    is_missing = rng.random(truth.shape) < 0.1
    rows = numbers(np.where(is_missing, NAN, truth))
    made = prepare(rows.take(slice(0, 300)), impute=name).steps.transform(rows.take(slice(300, None))).values
    errors = (made - truth[300:]) / truth.std(axis=0)
    assert not errors[~is_missing[300:]].any()
    assert np.sqrt(np.mean(errors[is_missing[300:]] ** 2)) < 0.3


def test_interpolate_looks_only_at_earlier_training_rows():
    rows = numbers([[30], [NAN], [10], [NAN], [20]], time=np.array([3.0, 2, 1, 4, 2]))
    prepared = prepare(rows, impute="interpolate")
    assert prepared.training[0].values.ravel().tolist() == [30, 10, 10, 30, 20]
    later = numbers([[99], [NAN], [NAN]], time=np.array([5, 6, 2.5]))
    assert prepared.steps.transform(later).values.ravel().tolist() == [99, 30, 20]


def test_drop_rows_drops_training_rows_only():
    rows = numbers([[1], [NAN], [3]], np.array([0, 1, 1]), weight=np.array([1.0, 2, 3]))
    prepared = prepare(rows, impute="drop_rows")
    assert prepared.training[0].weight.tolist() == [1, 3]
    assert prepared.steps.transform(rows).values.ravel().tolist() == [1, 2, 3]


def test_drop_columns_names_what_it_drops():
    rows = numbers([[1, NAN, NAN], [2, 1, NAN], [3, 3, NAN], [4, 5, 1]])
    assert trained_on(rows, impute="drop_columns").names == ["x0"]
    assert trained_on(rows, impute={"name": "drop_columns", "threshold": 0.5}).names == ["x0", "x1"]
    assert "x1, x2" in tables.recipe_for(rows, impute="drop_columns").findings[0].message


def test_log_adds_one_only_where_there_are_zeros():
    prepared = prepare(numbers([[2, 0], [8, 3]]), transform="log")
    assert_allclose(prepared.training[0].values, np.log([[2, 1], [8, 4]]))
    assert prepared.training[0].names == ["log(x0)", "log(x1)"]
    assert_allclose(prepared.steps.transform(numbers([[0, -5]])).values, np.log([[2, 1]]))


@pytest.mark.parametrize("name", ["log", "power", "quantile"])
@pytest.mark.parametrize("base", [0, 1e6])
def test_target_comes_back_in_its_own_units(name, base):
    target = base + np.random.default_rng(0).lognormal(size=200)
    rows = numbers(np.zeros((200, 1)), target)
    prepared = prepare(rows, task=REGRESSION, target_transform=name)
    assert_array_equal(prepared.steps.transform(rows).y, prepared.training[0].y)
    assert_allclose(prepared.steps.restore(prepared.training[0].y), target, atol=1e-3)
    assert np.isfinite(prepared.steps.restore(np.array([-1e9, 1e9]))).all()


def test_clip_by_quantiles_and_by_iqr_keeps_a_rare_flag():
    values = np.column_stack([[*range(200), 10_000], np.arange(201) == 7])
    by_quantile = trained_on(numbers(values), outliers="clip").values
    assert_allclose(by_quantile[:, 0], np.clip(values[:, 0], *np.quantile(values[:, 0], [0.01, 0.99])))
    assert trained_on(numbers(values), outliers={"name": "clip", "method": "iqr"}).values.max(axis=0).tolist() == [
        300,
        1,
    ]
