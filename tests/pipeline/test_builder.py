"""What `auto` chooses, and what is refused before any fit."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Feature, Rows, dense
from tests.pipeline import tables
from tests.pipeline.tables import BINARY, BOOSTER, COUNTS, DENSE, FOREST, LINEAR, REGRESSION, numbers, trained_on

NAN = np.nan


def signed(task=BINARY):
    rows = tables.mixed(task, with_text=False)
    return replace(rows, values=rows.values - [5, 0, 0, 0, 0, 0])


def identifiers(count):
    return tables.category(np.arange(count), map(str, range(count)), np.arange(count) % 2)


def test_a_booster_gets_its_table_without_a_copy():
    rows = Rows(np.array([[0, NAN], [1, 2]]), (Feature("c", "categorical", ("a", "b")), Feature("x")))
    prepared = tables.prepare(rows, BOOSTER)
    assert prepared.training[0].values is rows.values
    assert prepared.steps.transform(rows).values is rows.values


@pytest.mark.parametrize(
    ("model", "task", "width"),
    [(LINEAR, BINARY, 1), (FOREST, BINARY, 1), (COUNTS, BINARY, 64), (DENSE, tables.CLUSTERING, 64)],
)
def test_many_levels_never_become_a_giant_one_hot(model, task, width):
    assert trained_on(identifiers(3000), model, task).values.shape == (3000, width)


def test_a_wide_one_hot_that_is_asked_for_is_sparse():
    assert trained_on(identifiers(3000), LINEAR, encode="onehot").values.nnz == 3000


def test_scaling_leaves_flags_alone():
    made = trained_on(signed(), LINEAR)
    column = dict(zip(made.names, made.values.T, strict=True))
    assert_allclose(column["size, km"].std(), 1)
    assert set(column["city=(missing)"]) == set(column["missing(size, km)"]) == {0, 1}


@pytest.mark.parametrize(
    ("model", "steps"),
    [(COUNTS, {}), (COUNTS, {"transform": "power", "encode": "target"}), (LINEAR, {"select": "chi2"})],
)
def test_auto_avoids_negative_values_where_they_are_not_allowed(model, steps):
    assert dense(trained_on(signed(), model, **steps).values).min() >= 0


def test_a_column_that_is_empty_in_a_fold_keeps_its_place_and_stays_constant():
    rows = numbers([[1, NAN], [2, NAN], [3, 500], [4, 900]])
    recipe, context = tables.recipe_for(rows, LINEAR), tables.context_for(BINARY)
    empty, full = (recipe.fit(rows.take(part), context).steps for part in ([0, 1], [2, 3]))
    assert empty.features == full.features
    assert not empty.transform(rows).values[:, 1].any()


@pytest.mark.parametrize("impute", ["auto", "none", "drop_rows", "drop_columns"])
def test_a_missing_value_that_appears_later_is_filled(impute):
    steps = tables.prepare(numbers([[1], [2], [9]]), impute=impute).steps
    assert steps.transform(numbers([[NAN]])).values.tolist() == [[2]]


def test_a_columns_own_steps_replace_the_tables():
    rows = numbers([[1, 1, 1], [2, 2, 2], [NAN, NAN, 4], [9, 9, 8]])
    own = {"x1": {"impute": "mean", "scale": "none", "missing_indicator": True}, "x2": {"transform": "log"}}
    made = trained_on(rows, impute="median", scale="maxabs", columns=own)
    assert made.names == ["x0", "x1", "log(x2)", "missing(x1)"]
    assert_allclose(made.values[2], [2 / 9, 4, 2 / 3, 1])


def test_keys_are_equal_exactly_when_the_steps_are():
    rows = numbers([[1, 5], [2, 3]], np.array([0, 1]))
    same = [{}, {"scale": "standard"}, {"impute": "median"}, {"encode": "target"}]
    different = [
        {},
        {"scale": "robust"},
        {"select": "anova"},
        {"select": {"name": "anova", "k": 1}},
        {"balance": "smote"},
    ]
    assert len({tables.recipe_for(rows, LINEAR, **steps).key for steps in same}) == 1
    assert len({tables.recipe_for(rows, LINEAR, **steps).key for steps in different}) == len(different)


def test_the_automatic_path_loads_no_heavy_library_and_has_the_same_key_in_another_process():
    script = """
import sys
from tests.pipeline import tables
rows = tables.mixed(with_text=False)
tables.prepare(rows, tables.LINEAR, outliers="clip", transform="log")
print(tables.recipe_for(rows, tables.LINEAR).key, *{"sklearn", "pandas", "scipy"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True)
    assert printed.strip() == tables.recipe_for(tables.mixed(with_text=False), LINEAR).key


@pytest.mark.parametrize(
    ("model", "task", "steps", "key", "words"),
    [
        (LINEAR, BINARY, {"scale": "standrd"}, "scale", "Did you mean 'standard'"),
        (LINEAR, BINARY, {"reduce": {"name": "pca", "whitten": True}}, "reduce.whitten", "Did you mean 'whiten'"),
        (LINEAR, BINARY, {"select": {"name": "anova", "k": 0}}, "select.k", "whole number of at least 1"),
        (LINEAR, BINARY, {"columns": {"cty": {"encode": "target"}}}, "columns.cty", "Did you mean 'city'"),
        (LINEAR, BINARY, {"columns": {"city": {"transform": "log"}}}, "columns.city.transform", "is categorical"),
        (LINEAR, BINARY, {"columns": {"city": {"impute": "mean"}}}, "columns.city.impute", "Use mode"),
        (LINEAR, BINARY, {"select": "chi2", "scale": "none"}, "scale", "select: chi2 cannot"),
        (COUNTS, BINARY, {"scale": "standard"}, "scale", "the model cannot"),
        (COUNTS, BINARY, {"reduce": "pca"}, "reduce", "negative values"),
        (LINEAR, BINARY, {"impute": "none"}, "impute", "missing values"),
        (BOOSTER, BINARY, {"impute": "none", "reduce": "pca"}, "impute", "reduce: pca cannot"),
        (LINEAR, BINARY, {"encode": "native"}, "encode", "numbers only"),
        (LINEAR, REGRESSION, {"balance": "smote"}, "balance", "is for classification"),
        (LINEAR, BINARY, {"target_transform": "log"}, "target_transform", "is for regression"),
        (DENSE, BINARY, {"balance": "weights"}, "balance", "takes no row weights"),
        (LINEAR, BINARY, {"balance": {"name": "weights", "weights": {"yess": 2}}}, "balance.weights", "'yes'"),
        (LINEAR, BINARY, {"transform": "log"}, "transform", "'size, km' goes down to"),
        (LINEAR, BINARY, {"impute": "interpolate"}, "impute", "split.time"),
        (LINEAR, BINARY, {"polynomial": {"name": "polynomial", "pairs": [["x<2", "city"]]}}, "polynomial.pairs", "x<1"),
    ],
)
def test_refusal_names_the_key_and_the_reason(model, task, steps, key, words):
    with pytest.raises(ConfigError, match=words) as refusal:
        tables.recipe_for(replace(signed(task), time=None), model, task, **steps)
    assert refusal.value.key == f"preprocessing.{key}"


def test_a_table_past_memory_is_refused_with_its_size_and_an_alternative():
    with pytest.raises(ConfigError, match=r"400,000 columns, which take 1,280.0 GB.*target or ordinal"):
        tables.recipe_for(identifiers(400_000), DENSE, encode="onehot")
    with pytest.raises(ConfigError, match=r"Degree 5 on 200 numeric columns.*GB.*pairs"):
        tables.recipe_for(numbers(np.ones((100, 200))), polynomial={"name": "polynomial", "degree": 5})


def test_target_means_are_scaled_for_a_model_that_needs_it_whatever_the_named_scaler():
    rows = replace(identifiers(300), target=np.linspace(1e5, 9e5, 300))
    assert_allclose(trained_on(rows, DENSE, REGRESSION, scale="robust").values.std(), 1)
    assert trained_on(rows, DENSE, REGRESSION, scale="robust", encode="ordinal").values.max() == 299


def test_many_automatic_one_hots_are_sparse():
    features = tuple(Feature(f"c{place}", "categorical", tuple(map(str, range(60)))) for place in range(20))
    rows = Rows(np.tile(np.arange(60.0)[:, None], 20), features)
    assert trained_on(rows, LINEAR).values.nnz == 60 * 20
