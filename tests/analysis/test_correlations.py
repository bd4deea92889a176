"""Correlations between columns that have missing values."""

import numpy as np
import pandas as pd

from mlrun.analysis.correlations import correlation_matrix


def test_correlations_are_those_of_pandas():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 4)) + 1e6
    values[rng.random(values.shape) < 0.2] = np.nan
    np.testing.assert_allclose(correlation_matrix(values), pd.DataFrame(values).corr(), atol=1e-8)
