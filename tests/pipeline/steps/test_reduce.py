"""PCA and SVD, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, TruncatedSVD

from tests.models.scikit_samples import rows_of
from tests.pipeline.tables import BINARY, signal_rows, trained_on


@pytest.mark.parametrize(
    ("choice", "reference"),
    [
        ({"name": "pca", "n_components": 3}, PCA(3)),
        ({"name": "pca", "n_components": 0.6, "whiten": True}, PCA(0.6, whiten=True)),
        ({"name": "svd", "n_components": 3}, TruncatedSVD(3)),
    ],
)
def test_reduction_equals_scikit_learn(choice, reference):
    rows = signal_rows(BINARY)
    made = trained_on(rows, scale="none", reduce=choice)
    assert_allclose(np.abs(made.values), np.abs(reference.fit_transform(rows.values)), atol=1e-8)
    assert made.features[0].sources == tuple(rows.names)


@pytest.mark.parametrize(
    "shape", [(200, 8), (30, 12), (12, 30), (520, 60)], ids=["tall", "small", "wide", "randomised"]
)
def test_pca_has_the_librarys_components_and_signs_under_each_of_its_solvers(shape):
    random = np.random.default_rng(0)
    values = random.normal(size=shape) @ random.normal(size=(shape[1], shape[1])) + 3
    rows = rows_of(values, np.arange(len(values)) % 2)
    made = trained_on(rows, scale="none", reduce={"name": "pca", "n_components": 4})
    assert_allclose(made.values, PCA(4, random_state=0).fit(values).transform(values), atol=1e-8)
