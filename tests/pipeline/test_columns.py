"""The steps on single columns, against scikit-learn and pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import preprocessing as sk
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Feature, Rows
from tests.pipeline import tables
from tests.pipeline.tables import BOOSTER, DENSE, FOREST, LINEAR, REGRESSION, category, numbers, prepare, trained_on

pytestmark = pytest.mark.filterwarnings("ignore")
NAN = np.nan


def skewed(gaps):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.lognormal(size=150), rng.normal(size=150), rng.integers(0, 6, 150)])
    values[rng.random(values.shape) < gaps] = NAN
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
    train, later = skewed(gaps=0.1)
    made = prepare(numbers(train), FOREST, **steps).steps.transform(numbers(later))
    assert_allclose(made.values, reference.fit(train).transform(later), atol=1e-6)


@pytest.mark.parametrize("shape", ["uniform", "normal"])
def test_quantile_equals_the_rank(shape):
    train = skewed(gaps=0)[0][:, :2]
    made = trained_on(numbers(train), transform={"name": "quantile", "output": shape}).values
    ranks = (stats.rankdata(train, axis=0) - 1) / (len(train) - 1)
    assert_allclose(made if shape == "uniform" else stats.norm.cdf(made), ranks, atol=1e-6)


def test_knn_equals_scikit_learn_on_standardised_columns():
    train, later = skewed(gaps=0.05)
    train[:, 2] += np.random.default_rng(1).random(len(train))
    scaler = sk.StandardScaler().fit(train)
    expected = scaler.inverse_transform(KNNImputer().fit(scaler.transform(train)).transform(scaler.transform(later)))
    assert_allclose(prepare(numbers(train), impute="knn").steps.transform(numbers(later)).values, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["knn", "regression", "forest", "matrix"])
def test_imputer_recovers_values_from_related_columns(name):
    rng = np.random.default_rng(0)
    truth = (rng.normal(size=(400, 1)) + rng.normal(size=(400, 5)) / 10) * [1, 10, 100, 1, 5] + 50
    gaps = rng.random(truth.shape) < 0.1
    rows = numbers(np.where(gaps, NAN, truth))
    made = prepare(rows.take(slice(0, 300)), impute=name).steps.transform(rows.take(slice(300, None))).values
    errors = (made - truth[300:]) / truth.std(axis=0)
    assert not errors[~gaps[300:]].any()
    assert np.sqrt(np.mean(errors[gaps[300:]] ** 2)) < 0.3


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


CELLS = st.one_of(st.just(NAN), st.integers(-50, 50).map(float))
CODES = st.sampled_from([0.0, 1.0, 2.0, 3.0, NAN])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(arrays(float, (12, 2), elements=CELLS), arrays(float, (12, 2), elements=CODES))
def test_explicit_steps_equal_a_column_transformer(numeric, codes):
    numeric[0] = 1
    levels = ("pear", "Zürich", "NA", "apple")
    features = (Feature("c", "categorical", levels), Feature("a"), Feature("d", "categorical", levels), Feature("b"))
    rows = Rows(np.column_stack([codes[:, 0], numeric[:, 0], codes[:, 1], numeric[:, 1]]), features)
    spelled = np.array([*levels, NAN], dtype=object)[np.nan_to_num(codes, nan=4).astype(int)]
    frame = pd.DataFrame(numeric, columns=["a", "b"]).join(pd.DataFrame(spelled, columns=["c", "d"], dtype=object))
    reference = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), sk.StandardScaler()), ["a", "b"]),
            ("categories", sk.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["c", "d"]),
        ]
    ).fit(frame[:8])
    recipe = tables.recipe_for(rows, impute="median", scale="standard", encode="onehot", missing_indicator=False)
    steps = recipe.fit(rows.take(slice(0, 8)), tables.context_for(tables.BINARY)).steps
    assert_allclose(steps.transform(rows).values, reference.transform(frame), atol=1e-9)


def test_onehot_drops_the_first_level_and_pools_rare_ones():
    rows = category([0, 0, 0, 1, 1, 2, 3], ["10", "9", "2", "1"])
    assert trained_on(rows, Capabilities(needs_full_rank=True)).names == ["c=2", "c=9", "c=10"]
    pooled = trained_on(rows, encode={"name": "onehot", "max_categories": 3})
    assert dict(zip(pooled.names, pooled.values.sum(axis=0), strict=True)) == {"c=9": 2, "c=10": 3, "c=(other)": 2}


def test_native_codes_come_from_the_training_rows():
    prepared = prepare(category([2, 0, NAN], "cab"), BOOSTER)
    assert prepared.steps.features[0].levels == ("b", "c", "(missing)")
    later = prepared.steps.transform(category([0, 1, 2, 3, NAN], "cab"))
    assert_array_equal(later.values.ravel(), [1, NAN, 0, NAN, 2])


def test_ordered_levels_keep_their_ranks_when_one_is_absent():
    prepared = prepare(category([0, 2, 2], ["low", "mid", "high"], ordered=True))
    later = category([0, 1, 2, NAN], ["low", "mid", "high"], ordered=True)
    assert prepared.steps.transform(later).values.ravel().tolist() == [0, 1, 2, 2]


def test_calendar_equals_pandas():
    moments = pd.DatetimeIndex(["1960-02-29 23:30", "2020-12-31", "2024-03-10 06:00"])
    seconds = (moments - pd.Timestamp(0)).total_seconds().to_numpy()
    made = trained_on(Rows(seconds[:, None], (Feature("at", "date"),)), FOREST)
    assert made.names == ["at.elapsed_days", "at.month", "at.day", "at.weekday", "at.hour"]
    expected = [seconds / 86400, moments.month, moments.day, moments.weekday, moments.hour + moments.minute / 60]
    assert_allclose(made.values, np.column_stack(expected))


LINES = ["Free entry, WIN  a prize now", "", "are you free now? are you", "naïve café prize", "the the the win"]


@pytest.mark.parametrize(("name", "reference"), [("counts", CountVectorizer), ("tfidf", TfidfVectorizer)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 2), "stop_words": "english"},
        {"analyzer": "char", "ngram_range": (2, 3), "lowercase": False},
        {"min_df": 2, "binary": True},
        {"max_features": 1},
    ],
)
def test_text_equals_scikit_learn(name, reference, options):
    prepared = prepare(tables.texts(LINES), LINEAR, text={"name": name, **options})
    vectoriser = reference(**options).fit(LINES)
    later = ["win the free lottery", "unknown"]
    assert prepared.training[0].names == [f"note:{term}" for term in vectoriser.get_feature_names_out()]
    assert_allclose(prepared.training[0].values.toarray(), vectoriser.transform(LINES).toarray())
    assert_allclose(
        prepared.steps.transform(tables.texts(later)).values.toarray(), vectoriser.transform(later).toarray()
    )


def test_text_is_bounded_for_a_dense_model_and_may_be_empty():
    rng = np.random.default_rng(0)
    rows = tables.texts([" ".join(f"w{word}" for word in rng.integers(3000, size=20)) for _ in range(150)])
    assert trained_on(rows, DENSE).values.shape == (150, 100)
    assert trained_on(rows, replace(DENSE, needs_non_negative=True)).values.shape == (150, 1000)
    assert not trained_on(tables.texts(["", "a", "?"]), DENSE).values.any()
