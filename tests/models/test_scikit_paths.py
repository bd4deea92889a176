"""Each shortcut against one plain fit for each value."""

import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from mlrun.models.declaration import AUTO_ROUNDS, OutOfTime
from mlrun.splits.splitter import RowSplitter
from tests.models.scikit_samples import TASKS, plain_output, ready, rows_of, sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SHAPES = [{}, {"weighted": True}, {"count": 30, "width": 50, "weighted": True}, {"as_sparse": True, "weighted": True}]


def outputs_along(case, values, new):
    path = pickle.loads(pickle.dumps(case.fit_path(values)))
    outputs = list(path.predict_each(new, values, threads=2))
    for value, output in zip(values, outputs, strict=True):
        assert_allclose(path.at(value).predict(new), output, rtol=1e-9, atol=1e-12)
    return zip(values, outputs, strict=True)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_ridge(shape, intercept):
    train, new = sample("regression", **shape)
    case = ready("ridge", train, "regression", {"fit_intercept": intercept})
    for alpha, output in outputs_along(case, list(np.logspace(-3, 4, 8)), new):
        assert_allclose(output, plain_output(Ridge(alpha, fit_intercept=intercept), train, new), atol=1e-8)


@pytest.mark.parametrize(("name", "ratio"), [("lasso", 1), ("elastic_net", 0.5)])
@pytest.mark.parametrize("more", [{}, {"positive": True, "fit_intercept": False}])
@pytest.mark.parametrize("shape", SHAPES)
def test_lasso_and_elastic_net(name, ratio, shape, more):
    train, new = sample("regression", **shape)
    params = {"tol": 1e-9, "max_iter": 100_000, **more}
    for alpha, output in outputs_along(ready(name, train, "regression", params), [0.1, 5, 0.02, 0.5], new):
        assert_allclose(output, plain_output(ElasticNet(alpha, l1_ratio=ratio, **params), train, new), atol=1e-4)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_finds_the_optimum(kind, shape, class_weight):
    train, new = sample(kind, **shape)
    params = {"tol": 1e-9, "max_iter": 10_000, "class_weight": class_weight}
    for strength, output in outputs_along(ready("logistic", train, kind, params), [1, 0.001, 30, 0.1], new):
        plain = LogisticRegression(C=strength, solver="newton-cg", **params)
        assert_allclose(output, plain_output(plain, train, new), atol=2e-5)


@pytest.mark.parametrize("shape", [{}, {"count": 30, "width": 50}])
def test_logistic_keeps_its_tolerance_under_library_defaults_even_on_separable_rows(shape):
    train, new = sample("multiclass", **shape)
    case = ready("logistic", train, "multiclass")
    tolerance = case.model.path(case.setting, case.problem).tolerance
    for strength, output in outputs_along(case, [0.001, 0.01, 1, 100, 10_000], new):
        plain = plain_output(LogisticRegression(C=strength), train, new)
        assert log_loss(new.y, output) == pytest.approx(log_loss(new.y, plain), rel=tolerance)


def test_a_logistic_path_ranks_the_rows_as_the_library_does_without_plain_fits():
    train, new = sample("binary", count=2000, width=8)
    ranking_only = ready("logistic", train, "binary", scores_probabilities=False)
    for strength, output in outputs_along(ranking_only, [0.01, 1, 100, 10_000], new):
        plain = plain_output(LogisticRegression(C=strength), train, new)
        assert roc_auc_score(new.y, output[:, 1]) == pytest.approx(roc_auc_score(new.y, plain[:, 1]), rel=2e-3)


def test_logistic_follows_the_library_where_its_tolerance_stops_it_short_of_the_optimum():
    """Rare flags that training saw with one class only, whose weights the library leaves half grown."""
    train, new = sample("binary", count=2000, width=8)
    flags = np.zeros((2000, 4))
    flags[np.flatnonzero(train.y)[:4], range(4)] = 1
    train = rows_of(np.hstack([train.values, flags]), train.y)
    new = rows_of(np.hstack([new.values, np.eye(60, 4)]), np.where(np.arange(60) < 4, 0, new.y))
    for strength, output in outputs_along(ready("logistic", train, "binary"), [0.01, 1, 100, 10_000], new):
        plain = plain_output(LogisticRegression(C=strength), train, new)
        assert log_loss(new.y, output) == pytest.approx(log_loss(new.y, plain), rel=2e-3)


@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_with_an_l1_penalty(shape, ratio):
    train, new = sample("binary", **shape)
    params = {"tol": 1e-8, "max_iter": 20_000, "l1_ratio": ratio}
    for strength, output in outputs_along(ready("logistic", train, "binary", params), [1, 0.2], new):
        plain = LogisticRegression(C=strength, solver="saga", **params)
        assert_allclose(output, plain_output(plain, train, new), atol=1e-4)


def test_logistic_on_unscaled_and_repeated_columns():
    def awkward(rows, offset):
        return replace(rows, values=np.column_stack([rows.values * [1e4, 1e-2, 1, 1, 1], rows.values[:, 4]]) + offset)

    train, new = sample("binary")
    estimator = LogisticRegression(C=100, solver="newton-cholesky", tol=1e-10)
    fitted = ready("logistic", awkward(train, 2000), "binary", {"C": 100}, defaults="mlrun").fit()
    plain = plain_output(estimator, awkward(train, 0), awkward(new, 0))
    assert_allclose(fitted.predict(awkward(new, 2000)), plain, atol=1e-5)


def test_a_fit_that_is_told_to_stop_early_has_no_path():
    for name, kind in (("logistic", "binary"), ("lasso", "regression")):
        case = ready(name, sample(kind)[0], kind, {"max_iter": 3})
        assert case.model.path(case.setting, case.problem) is None


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    width=st.sampled_from([1, 3, 20]),
    kind=st.sampled_from(["multiclass", "regression"]),
    weights=st.sampled_from(["uniform", "distance"]),
)
def test_knn_is_exact_under_tied_distances(seed, width, kind, weights):
    random = np.random.default_rng(seed)
    rows = rows_of(random.integers(0, 3, (130, width)).astype(float), random.integers(0, 3, 130))
    train, new = rows.take(slice(100)), rows.take(slice(100, None))
    estimator = KNeighborsRegressor if kind == "regression" else KNeighborsClassifier
    for count, output in outputs_along(ready("knn", train, kind, {"weights": weights}), [5, 1, 2, 14, 60], new):
        assert_allclose(output, plain_output(estimator(count, weights=weights), train, new), atol=1e-12)


def test_knn_with_more_neighbours_than_rows_takes_them_all():
    train, new = sample("regression", count=8)
    for _, output in outputs_along(ready("knn", train, "regression"), [8, 50], new):
        assert_allclose(output, train.y.mean())


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("random_forest", {"max_samples": 0.7}),
        ("extra_trees", {"min_samples_leaf": 3}),
        ("bagging", {"max_features": 0.6}),
        ("adaboost", {}),
        ("gradient_boosting", {"subsample": 0.7, "max_features": 2}),
        ("hist_gradient_boosting", {"max_features": 0.5}),
    ],
)
def test_a_prefix_of_an_ensemble_is_the_smaller_ensemble(name, params, kind):
    train, new = sample(kind, weighted=True)
    case = ready(name, train, kind, params, threads=2)
    parameter = case.model.path(case.setting, case.problem).parameter
    for size, output in outputs_along(case, [4, 1, 7], new):
        assert_allclose(output, ready(name, train, kind, params | {parameter: size}).fit().predict(new), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "kind", "estimator"),
    [
        ("random_forest", "multiclass", RandomForestClassifier),
        ("random_forest", "regression", RandomForestRegressor),
        ("bagging", "multiclass", BaggingClassifier),
    ],
)
def test_out_of_bag_and_importances(name, kind, estimator):
    train, _ = sample(kind)
    plain = estimator(n_estimators=30, oob_score=True, random_state=0).fit(train.values, train.y)
    path = ready(name, train, kind).fit_path([2, 30, 35])
    expected = plain.oob_prediction_ if kind == "regression" else plain.oob_decision_function_
    assert_allclose(path.at(30).out_of_bag(train), expected, atol=1e-12)
    assert np.isnan(path.at(2).out_of_bag(train)).any()
    if name == "random_forest":
        assert_allclose(path.at(30).importances(), plain.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("name", ["gradient_boosting", "hist_gradient_boosting"])
def test_early_stopping_equals_the_plain_fit_at_its_best_round(name, kind):
    train, valid = sample(kind, weighted=True)
    case = ready(name, train, kind, {"learning_rate": 0.3, "max_features": 0.6})
    rounds = case.model.rounds_parameter
    stopped = case.model.fit_with_early_stopping(
        train, valid, case.setting.with_params(**{rounds: AUTO_ROUNDS}), case.context
    )
    assert stopped.best_round <= stopped.rounds < 100
    plain = case.fit(**{rounds: stopped.best_round})
    assert_array_equal(stopped.path.at(stopped.best_round).predict(valid), plain.predict(valid))
    losses = [
        np.average((output - valid.y) ** 2, weights=valid.weight)
        if kind == "regression"
        else log_loss(valid.y, output, sample_weight=valid.weight)
        for output in stopped.path.predict_each(valid, range(1, stopped.rounds + 1))
    ]
    assert stopped.best_round == np.argmin(losses) + 1


class WatchedSplitter(RowSplitter):
    def holdout(self, rows, share=0.2):
        SHARES_ASKED.append(share)
        return super().holdout(rows, share)


SHARES_ASKED = []


@pytest.mark.parametrize("written", ["params", "options"])
@pytest.mark.parametrize("name", ["mlp", "sgd", "gradient_boosting", "hist_gradient_boosting"])
def test_early_stopping_asks_the_splitter(name, written):
    train, new = sample("binary")
    switch = {} if name == "gradient_boosting" else {"early_stopping": True}
    asked = {
        "params": switch | {"validation_fraction": 0.3, "n_iter_no_change": 3},
        "options": {"early_stopping": {"share": 0.3, "patience": 3}},
    }
    SHARES_ASKED.clear()
    case = ready(name, train, "binary", splitter=WatchedSplitter(TASKS["binary"]), **{written: asked[written]})
    assert np.isfinite(case.fit().predict(new)).all()
    assert SHARES_ASKED == [0.3]


def test_hist_gradient_boosting_never_splits_rows_off_by_itself():
    train, _ = sample("binary", count=10_100, width=2)
    assert not ready("hist_gradient_boosting", train, "binary", {"max_iter": 1}).fit().estimator.do_early_stopping_


@pytest.mark.parametrize("defaults", ["mlrun", "library"])
@pytest.mark.parametrize("name", ["mlp", "random_forest", "extra_trees", "gradient_boosting"])
def test_a_passed_deadline_ends_the_fit(name, defaults):
    case = ready(name, sample("binary")[0], "binary", defaults=defaults, deadline=time.time() - 1)
    with pytest.raises(OutOfTime):
        case.fit()
