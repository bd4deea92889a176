"""Powers and products, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from tests.pipeline import tables
from tests.pipeline.tables import BINARY, REGRESSION, numbers, signal_rows, trained_on


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("interactions", [False, True])
def test_polynomial_equals_scikit_learn(degree, interactions):
    rows = signal_rows(BINARY)
    made = trained_on(
        rows, tables.FOREST, polynomial={"name": "polynomial", "degree": degree, "interaction_only": interactions}
    )
    reference = PolynomialFeatures(degree, interaction_only=interactions, include_bias=False).fit(rows.values)
    assert_allclose(made.values, reference.transform(rows.values))
    assert made.names == [name.replace(" ", "*") for name in reference.get_feature_names_out()]


def test_a_high_degree_stays_solvable_by_least_squares():
    x = np.linspace(50, 230, 100)
    rows = numbers(x[:, None], np.sin(x / 20))
    made = trained_on(rows, task=REGRESSION, polynomial={"name": "polynomial", "degree": 8})
    fitted = LinearRegression().fit(made.values, made.y).predict(made.values)
    assert_allclose(fitted, np.polynomial.Polynomial.fit(x, rows.y, 8)(x), atol=1e-8)


def test_named_pairs_cross_a_number_with_each_level():
    made = trained_on(tables.mixed(with_text=False), polynomial={"name": "polynomial", "pairs": [["x<1", "city"]]})
    products = [feature for feature in made.features if "*" in feature.name]
    assert [feature.name for feature in products][:2] == ["x<1*city=Berlin", "x<1*city=NA"]
    assert [feature.sources for feature in products] == [("x<1", "city")] * 4
    column = dict(zip(made.names, made.values.T, strict=True))
    assert_allclose(column["x<1*city=NA"], column["x<1"] * column["city=NA"])
