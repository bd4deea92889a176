"""The weighted least squares form of a fit."""

import numpy as np
from numpy.testing import assert_allclose

from mlrun.analysis.diagnose.weighted_fit import weighted_fit


def test_a_shared_effect_reaches_each_row_by_the_root_of_its_weight():
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=50)
    design = np.column_stack([np.ones(50), rng.normal(size=50)])
    fit = weighted_fit(design * np.sqrt(weights)[:, None], rng.normal(size=50), np.eye(2))
    assert_allclose(fit.exposure, np.sqrt(weights / weights.mean()))
