"""The models that mlrun solves its own way reach the library's answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import ElasticNet, QuantileRegressor

from mlrun.models.discriminant import GaussianClasses
from mlrun.models.trees.boosted import BoostedTrees
from tests.models.scikit_samples import plain_output, ready, sample


@pytest.mark.parametrize("shrinkage", [0.01, 0.5, 1.0])
@pytest.mark.parametrize(("count", "width"), [(160, 5), (30, 60)])
def test_qda_with_shrinkage(count, width, shrinkage):
    train, new = sample("multiclass", count=count, width=width)
    fitted = ready("qda", train, "multiclass", {"shrinkage": shrinkage}).fit()
    library = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=shrinkage)
    assert isinstance(fitted, GaussianClasses)
    assert_allclose(fitted.predict(new), plain_output(library, train, new), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0), (0.1, 1e-4), (0.8, 0.05)])
def test_quantile_through_the_dual(quantile, alpha, weighted, as_sparse):
    train, new = sample("regression", count=163, weighted=weighted, as_sparse=as_sparse)
    params = {"quantile": quantile, "alpha": alpha, "solver": "highs-ipm"}
    fitted = ready("quantile", train, "regression", params).fit()
    assert_allclose(fitted.predict(new), plain_output(QuantileRegressor(**params), train, new), atol=1e-7)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("binary", {"loss": "exponential"}),
        ("binary", {"init": "zero"}),
        ("multiclass", {"subsample": 0.7}),
        ("regression", {"loss": "quantile", "alpha": 0.8}),
    ],
)
def test_gradient_boosting_as_arrays(kind, params, as_sparse):
    train, new = sample(kind, weighted=True, as_sparse=as_sparse)
    params = {"n_estimators": 5, **params}
    fitted = ready("gradient_boosting", train, kind, params).fit()
    library = (GradientBoostingRegressor if kind == "regression" else GradientBoostingClassifier)(**params)
    assert isinstance(fitted, BoostedTrees)
    assert_allclose(fitted.predict(new), plain_output(library, train, new), atol=1e-14)
    assert_allclose(fitted.importances(), library.feature_importances_)


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 256}, {"max_leaf_nodes": 257}, {"min_samples_leaf": 900}])
def test_gradient_boosting_predicts_a_row_alike_among_few_and_many(params, as_sparse):
    train, _ = sample("regression", count=900, as_sparse=as_sparse)
    params = {"n_estimators": 3, **({"max_depth": None, **params} if params else {})}
    fitted = ready("gradient_boosting", train, "regression", params).fit()
    among_few = fitted.predict(train)
    assert_allclose(among_few, plain_output(GradientBoostingRegressor(**params), train, train), atol=1e-14)
    assert_array_equal(fitted.predict(train.take(np.tile(np.arange(len(train)), 5))), np.tile(among_few, 5))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("params", [{}, {"max_iter": 2}, {"selection": "random", "fit_intercept": False}])
def test_elastic_net_on_the_gram_matrix_stops_where_the_library_does(params, weighted):
    train, new = sample("regression", width=40, weighted=weighted)
    params = {"alpha": 0.01, **params}
    fitted = ready("elastic_net", train, "regression", params).fit()
    assert_allclose(fitted.predict(new), plain_output(ElasticNet(**params), train, new), atol=1e-9)
