"""A model file with a wrong index is refused on loading, before compiled code can follow the index."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble, neighbors, svm, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import mlrun
from mlrun.cli.app import run
from mlrun.core.errors import StoredRunError
from mlrun.models.private_api import make_hist_boosting_storable
from mlrun.models.trees.arrays import TreeCollector
from mlrun.store.model_file import load_object, save_object

X = np.random.default_rng(0).integers(0, 6, size=(200, 3)).astype(float)
Y = (X[:, 0] % 3).astype(int)
FAR = 10**6


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


def assert_refused(damaged, path):
    save_object(damaged, path)
    with pytest.raises(StoredRunError, match="damaged"):
        load_object(path)


def hist_boosting():
    model = ensemble.HistGradientBoostingRegressor(max_iter=2, categorical_features=[0]).fit(X, Y)
    make_hist_boosting_storable(model)
    return model


@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingClassifier(n_estimators=2),
        ensemble.BaggingRegressor(n_estimators=2, max_features=2),
        ensemble.BaggingRegressor(make_pipeline(PolynomialFeatures(), tree.DecisionTreeRegressor()), n_estimators=2),
        ensemble.BaggingRegressor(ensemble.HistGradientBoostingRegressor(max_iter=2), n_estimators=2),
        ensemble.AdaBoostClassifier(n_estimators=2),
        tree.DecisionTreeRegressor(max_leaf_nodes=5, ccp_alpha=0.01),
        tree.DecisionTreeRegressor(min_samples_split=1000),
        neighbors.KNeighborsRegressor(algorithm="kd_tree"),
        neighbors.KNeighborsRegressor(algorithm="ball_tree"),
        svm.SVC(),
        svm.NuSVR(),
        svm.SVR(epsilon=100),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_sound_estimator_loads(model, path):
    save_object(model.fit(X, Y), path)
    assert (load_object(path).predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    ("field", "value"),
    [("children_left", FAR), ("children_right", -2), ("children_right", 0), ("feature", 3), ("feature", -2)],
)
def test_a_wrong_index_in_a_tree_however_deep(field, value, path):
    model = ensemble.BaggingRegressor(ensemble.GradientBoostingRegressor(n_estimators=2), n_estimators=2).fit(X, Y)
    getattr(model.estimators_[1].estimators_[1, 0].tree_, field)[0] = value
    assert_refused(model, path)


@pytest.mark.parametrize("model", [tree.DecisionTreeRegressor(), ensemble.GradientBoostingRegressor(n_estimators=2)])
def test_a_tree_that_is_wider_than_the_rows(model, path):
    model.fit(X, Y).n_features_in_ = 2
    assert_refused(model, path)


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", FAR), ("right", 0), ("feature_idx", 3), ("feature_idx", -1), ("feature_idx", 1), ("bitset_idx", FAR)],
)
def test_a_wrong_index_in_hist_boosting(field, value, path):
    model = hist_boosting()
    save_object(model, path)
    assert (load_object(path).predict(X) == model.predict(X)).all()
    model._predictors[1][0].nodes[field][0] = value
    assert_refused(model, path)


def test_a_wrong_index_in_a_neighbour_search(path):
    model = neighbors.KDTree(X)
    model.get_arrays()[1][0] = FAR
    assert_refused(model, path)


@pytest.mark.parametrize("name", ["_n_support", "_dual_coef_", "_intercept_", "support_vectors_"])
def test_support_vectors_that_do_not_match_their_counts(name, path):
    model = svm.SVC().fit(X, Y)
    setattr(model, name, getattr(model, name)[:-1])
    assert_refused(model, path)


@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_a_wrong_index_in_a_sparse_matrix_alone_or_in_an_estimator(part, path):
    model = svm.SVC().fit(sparse.csr_array(X), Y)
    save_object(model, path)
    load_object(path)
    getattr(model.support_vectors_, part)[1] = FAR
    assert_refused(model.support_vectors_, path)
    assert_refused(model, path)


@pytest.mark.parametrize(
    ("field", "value"), [("roots", FAR), ("children", FAR), ("children", -FAR), ("children", 0), ("feature", 3)]
)
def test_a_wrong_index_in_our_own_trees(field, value, path):
    collector = TreeCollector(classes=0, feature_count=3)
    collector.add(tree.DecisionTreeRegressor().fit(X, Y).tree_)
    trees = collector.arrays()
    damaged = getattr(trees, field).copy()
    damaged[0] = value
    assert_refused(replace(trees, **{field: damaged}), path)


def test_predict_stops_at_a_damaged_tree(tmp_path, capfd):
    np.savetxt("data.csv", np.column_stack([X, Y + X[:, 1] / 7]), delimiter=",", header="a,b,c,y", comments="")
    model = {"name": "adaboost", "params": {"n_estimators": 2}}
    mlrun.fit({"data": {"path": "data.csv", "target": "y"}, "model": model}, out="run", jobs=1)
    path = tmp_path / "run" / "model.zip"
    predictor = load_object(path)
    fitted = predictor.learner.models[0]
    while not hasattr(fitted, "estimator"):
        fitted = fitted.model
    fitted.estimator.estimators_[0].tree_.children_left[0] = 2**40
    save_object(predictor, path)
    assert run(["predict", "run", "--data", "data.csv"]) == 2
    assert "a tree's node is out of range" in capfd.readouterr().err
