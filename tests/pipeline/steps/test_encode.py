"""The encoders of categorical columns."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as sk
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Feature, Rows
from tests.pipeline import tables
from tests.pipeline.tables import BOOSTER, category, prepare, trained_on

NAN = np.nan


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
