"""PCA and SVD, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, TruncatedSVD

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
