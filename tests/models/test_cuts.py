"""Cut trees, against the library's trees that were grown with the limits."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

from tests.models.scikit_samples import TASKS, plain_output, ready, rows_of, sample

LIBRARY = {
    "decision_tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
    "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "extra_trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
}


def library_output(name, kind, params, train, new):
    return plain_output(LIBRARY[name][kind == "regression"](**params), train, new)


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def with_missing(rows):
    return replace(rows, values=np.where(np.random.default_rng(0).random(rows.values.shape) < 0.1, np.nan, rows.values))


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("name", ["decision_tree", "random_forest"])
@pytest.mark.parametrize("shape", ["plain", "weighted", "sparse", "missing"])
def test_with_one_column_no_split_is_random_so_every_cut_is_the_plain_fit(name, kind, shape):
    train, new = sample(kind, weighted=shape == "weighted", as_sparse=shape == "sparse")
    train, new = (rows_of(rows.values[:, :1], rows.y, weight=rows.weight) for rows in (train, new))
    if shape == "missing":
        train, new = with_missing(train), with_missing(new)
    sizes = {"n_estimators": [3, 1]} if name == "random_forest" else {}
    points = grid(max_depth=[3, None, 1], min_samples_split=[0.2, 2, 500], **sizes)
    fixed = {"min_samples_leaf": 2}
    path = pickle.loads(pickle.dumps(ready(name, train, kind, fixed).fit_path(points)))
    for point, output in zip(points, path.predict_each(new, points), strict=True):
        assert_allclose(output, library_output(name, kind, fixed | point, train, new), atol=1e-12)
        assert_allclose(path.at(point).predict(new), output, atol=1e-12)


@pytest.mark.parametrize("name", LIBRARY)
def test_a_cut_that_claims_to_be_the_plain_fit_is_it(name):
    train, new = sample("multiclass")
    fixed = {"min_samples_leaf": 2} | ({} if name == "decision_tree" else {"n_estimators": 4})
    points = grid(max_depth=[3, 60, None], min_samples_split=[2, 4, 20])
    path = ready(name, train, "multiclass", fixed).fit_path(points)
    claimed = [point for point in points if path.equals_plain_fit(point)]
    assert claimed == grid(max_depth=[60, None], min_samples_split=[2, 4])
    for point, output in zip(claimed, path.predict_each(new, claimed), strict=True):
        assert_allclose(output, library_output(name, "multiclass", fixed | point, train, new), atol=1e-12)


def test_a_cut_forest_is_as_close_to_the_plain_fit_as_another_seed():
    train, new = sample("regression", count=300)
    fixed = {"n_estimators": 40, "max_features": 2}
    points = grid(max_depth=[3, None], min_samples_split=[2, 30])[:2]
    case = ready("random_forest", train, "regression", fixed)
    path = case.fit_path([*points, {"max_depth": None, "min_samples_split": 2}])
    for point, output in zip(points, path.predict_each(new, points), strict=True):
        plain, reseeded = (case.fit(**point, random_state=seed).predict(new) for seed in (0, 1))
        assert np.std(output - plain) < 1.2 * np.std(reseeded - plain)


def test_a_cut_has_the_importances_and_out_of_bag_rows_of_its_own_trees():
    train, _ = sample("regression")
    fixed = {"n_estimators": 30, "min_samples_leaf": 5}
    path = ready("random_forest", train, "regression", fixed).fit_path(grid(max_depth=[1, None]))
    stumps = ensemble.RandomForestRegressor(max_depth=1, oob_score=True, random_state=0, **fixed)
    stumps.fit(train.values, train.y)
    assert_allclose(path.at({"max_depth": 1}).out_of_bag(train), stumps.oob_prediction_)
    assert_allclose(path.at({"max_depth": 1}).importances(), stumps.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("pruning", [{"ccp_alpha": 0.01}, {"max_leaf_nodes": 8}])
def test_trees_that_are_pruned_as_a_whole_are_not_cut(pruning):
    train, _ = sample("binary")
    single, forest = (ready(name, train, "binary", pruning) for name in ("decision_tree", "random_forest"))
    assert single.model.path(single.setting, single.problem) is None
    assert not forest.model.further_paths(forest.setting, forest.problem)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("kind", ["multiclass", "regression"])
@pytest.mark.parametrize(
    ("name", "bootstrap"), [("random_forest", True), ("extra_trees", False), ("extra_trees", True)]
)
def test_trees_that_are_grown_one_by_one_are_those_of_the_librarys_forest(name, bootstrap, kind, has_missing, threads):
    train, new = sample(kind)
    if has_missing:
        train, new = with_missing(train), with_missing(new)
    params = {"n_estimators": 4, "bootstrap": bootstrap, "max_features": 2}
    fitted = ready(name, train, kind, params, threads=threads).fit()
    assert_array_equal(fitted.predict(new), library_output(name, kind, params, train, new))


def test_a_forest_that_is_too_large_to_hold_uncut_is_not_cut():
    case = ready("random_forest", sample("regression")[0], "regression", {"n_estimators": 500})
    many_rows = replace(case.problem, rows=1_000_000)
    assert not case.model.further_paths(case.setting, many_rows)
    assert case.model.further_paths(case.setting.with_params(max_depth=10), many_rows)
