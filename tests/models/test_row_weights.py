"""Row weights in the models whose scikit-learn estimators take none."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import NearestNeighbors

from tests.models.scikit_samples import plain_output, ready, rows_of, sample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ESTIMATORS = {"lda": LinearDiscriminantAnalysis, "qda": QuadraticDiscriminantAnalysis}


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("lda", {}),
        ("lda", {"solver": "lsqr", "shrinkage": 0.3}),
        ("lda", {"solver": "eigen"}),
        ("qda", {}),
        ("qda", {"reg_param": 0.2}),
        ("qda", {"solver": "eigen", "shrinkage": 0.3}),
    ],
    ids=str,
)
def test_discriminants_take_a_weight_as_so_many_copies(name, params, kind):
    train, new = sample(kind)
    copies = np.random.default_rng(0).integers(0, 4, len(train)) * (1 + train.y)
    fitted = ready(name, replace(train, weight=copies / 100), kind, params).fit()
    repeated = train.take(np.repeat(np.arange(len(train)), copies))
    assert_allclose(fitted.predict(new), plain_output(ESTIMATORS[name](**params), repeated, new), atol=1e-9)


@pytest.mark.parametrize("params", [{"shrinkage": 0.1}, {"shrinkage": 0.1, "priors": [0.9, 0.1]}], ids=str)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_weighted_discriminants_keep_given_priors(name, params):
    train, new = sample("binary")
    copies = 1 + np.arange(len(train)) % 3 + train.y
    fitted = ready(name, replace(train, weight=copies * 1.0), "binary", params).fit()
    repeated = train.take(np.repeat(np.arange(len(train)), copies))
    assert_allclose(fitted.predict(new), plain_output(ESTIMATORS[name](solver="eigen", **params), repeated, new))


@pytest.mark.parametrize("name", ["lda", "qda", "knn"])
def test_a_class_without_weight_is_never_predicted(name):
    train, new = sample("multiclass")
    output = ready(name, replace(train, weight=(train.y != 1) * 1.0), "multiclass", defaults="mlrun").fit().predict(new)
    assert not output[:, 1].any()
    assert_allclose(output.sum(axis=1), 1)


def test_equal_weights_leave_automatic_shrinkage_as_it_is():
    train, new = sample("binary", count=30, width=50)
    fitted = ready("lda", replace(train, weight=np.full(30, 7.0)), "binary", {"shrinkage": "auto"}).fit()
    plain = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    assert_allclose(fitted.predict(new), plain_output(plain, train, new), atol=1e-9)


@pytest.mark.parametrize("votes", ["uniform", "distance"])
def test_knn_weights_each_vote_also_under_tied_distances(votes):
    random = np.random.default_rng(0)
    values, target = random.integers(0, 4, (100, 2)).astype(float), random.integers(0, 2, 100)
    train, new = rows_of(values, target, weight=random.uniform(0.1, 5, 100)), rows_of(values[:30] + 0.25)
    counts = [1, 3, 8, 20]
    outputs = ready("knn", train, "binary", {"weights": votes}).fit_path(counts).predict_each(new, counts)
    for count, output in zip(counts, outputs, strict=True):
        distances, nearest = NearestNeighbors(n_neighbors=count).fit(values).kneighbors(new.values)
        weights = train.weight[nearest] / (distances if votes == "distance" else 1)
        assert_allclose(output[:, 1], np.average(target[nearest], axis=1, weights=weights), atol=1e-12)
