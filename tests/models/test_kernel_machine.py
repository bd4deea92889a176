"""Support vector machines with a kernel, against scikit-learn's own fits and predictions."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC, SVR

from mlrun.models import kernel_machine
from tests.models.scikit_samples import TASKS, ready, rows_of, sample

COSTS = [10, 0.1, 1, 100]


def library_margins(kind, params, train, new):
    if kind == "regression":
        return SVR(**params).fit(train.values, train.y, train.weight).predict(new.values)
    estimator = SVC(decision_function_shape="ovo", **params)
    return estimator.fit(train.values, train.y, train.weight).decision_function(new.values)


def margins(fitted, new):
    return getattr(fitted, "estimator", fitted).decision_function(new.values)


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"gamma": "auto", "kernel": "sigmoid", "coef0": -1},
        {"gamma": 0.3, "kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "linear"},
    ],
)
def test_a_plain_fit_has_the_librarys_margins(kind, as_sparse, params, monkeypatch):
    monkeypatch.setattr(kernel_machine, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(kernel_machine, "_MIN_BLOCK_ROWS", 25)
    train, new = sample(kind, weighted=True, as_sparse=as_sparse)
    fitted = ready("svm", train, kind, params).fit()
    assert_allclose(margins(fitted, new), library_margins(kind, params, train, new), atol=1e-10)


def test_a_column_far_from_zero_loses_no_precision():
    train, new = (replace(rows, values=rows.values + 1e6 * np.eye(5)[0]) for rows in sample("regression"))
    fitted = ready("svm", train, "regression", {"gamma": 1}).fit()
    assert_allclose(fitted.predict(new), library_margins("regression", {"gamma": 1}, train, new), atol=1e-8)


def test_a_regression_without_support_vectors_is_its_intercept():
    train, new = sample("regression")
    fitted = ready("svm", train, "regression", {"epsilon": 1000}).fit()
    assert_allclose(fitted.predict(new), library_margins("regression", {"epsilon": 1000}, train, new))


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("shape", ["dense", "sparse", "zero weights", "too large to share"])
def test_the_path_over_c_is_within_the_solvers_tolerance_of_plain_fits(kind, shape, monkeypatch):
    train, new = sample(kind, weighted=True, as_sparse=shape == "sparse")
    if shape == "zero weights":
        train = replace(train, weight=train.weight * (np.arange(len(train)) % 7 > 0))
    if shape == "too large to share":
        monkeypatch.setattr(kernel_machine, "_MAX_SHARED_BYTES", 100)
    params = {"tol": 1e-7} | ({} if kind == "regression" else {"class_weight": "balanced"})
    path = pickle.loads(pickle.dumps(ready("svm", train, kind, params).fit_path(COSTS)))
    for cost in COSTS:
        assert_allclose(margins(path.at(cost), new), library_margins(kind, params | {"C": cost}, train, new), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "params"), [("regression", {"scale_target": True}), ("binary", {"probability": True})]
)
def test_the_path_gives_the_output_of_plain_fits_under_mlruns_own_parameters(kind, params):
    train, new = sample(kind)
    case = ready("svm", train, kind, params | {"tol": 1e-7})
    for cost, output in zip(COSTS, case.fit_path(COSTS).predict_each(new, COSTS), strict=True):
        assert_allclose(output, case.fit(C=cost).predict(new), atol=1e-3)


def test_the_scores_along_the_path_keep_its_tolerance():
    rows, _ = sample("regression", count=900)
    train, new = rows.take(slice(300)), rows.take(slice(300, None))
    case = ready("svm", train, "regression", {"gamma": 0.1})
    tolerance = case.model.path(case.setting, case.problem).tolerance
    for cost, output in zip(COSTS, case.fit_path(COSTS).predict_each(new, COSTS), strict=True):
        plain = library_margins("regression", {"C": cost, "gamma": 0.1}, train, new)
        assert np.linalg.norm(output - new.y) == pytest.approx(np.linalg.norm(plain - new.y), rel=tolerance)


def test_once_no_coefficient_is_at_its_bound_a_larger_c_is_not_fitted():
    train, new = sample("binary")
    separable = rows_of(train.values + 5 * train.y[:, np.newaxis], train.y)
    path = ready("svm", separable, "binary").fit_path([0.01, 100, 10_000])
    assert path.at(10_000).estimator is path.at(100).estimator
    assert_allclose(margins(path.at(10_000), new), library_margins("binary", {"C": 1e4}, separable, new), atol=5e-3)


def test_a_parameter_that_the_kernel_does_not_read_costs_no_fit():
    train, new = sample("binary")
    case = ready("svm", train, "binary", {"kernel": "linear", "C": 3})
    assert "gamma" in [path.parameter for path in case.model.further_paths(case.setting, case.problem)]
    values = [{"gamma": 1}, {"gamma": 0.1}]
    path = case.fit_path(values)
    assert path.at(values[0]) is path.at(values[1])
    assert_allclose(margins(path.at(values[0]), new), library_margins("binary", case.setting.params, train, new))
