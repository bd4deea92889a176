"""`calibrate: sigmoid` and `isotonic`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.predictor.calibration import fit_calibration
from mlrun.predictor.postprocessing import Postprocessor, PostprocessorFitter

BINARY = Task("classification", ("no", "yes"))


def binary(actual, positive, weight=None):
    return Predictions(BINARY, actual, np.column_stack([1 - positive, positive]), weight)


def overconfident(rows):
    """The true log-odds are half the stated ones, less one."""
    rng = np.random.default_rng(0)
    odds = 3 * rng.normal(size=rows)
    return binary((rng.random(rows) < 1 / (1 + np.exp(1 - odds / 2))).astype(int), 1 / (1 + np.exp(-odds)))


def test_sigmoid_finds_the_true_line():
    [curve] = fit_calibration("sigmoid", overconfident(20_000)).curves
    assert (curve.slope, curve.intercept) == pytest.approx((0.5, -1), abs=0.04)


def test_isotonic_equals_the_library_short_of_certainty():
    held_out = overconfident(500)
    expected = IsotonicRegression().fit_transform(held_out.output[:, 1], held_out.actual)
    found = fit_calibration("isotonic", held_out)(held_out.output)[:, 1]
    np.testing.assert_allclose(found, expected.clip(1 / 502, 501 / 502))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 1), st.floats(0, 1)), min_size=2, max_size=20))
def test_calibration_never_reverses_an_order(method, rows):
    actual, positive = map(np.array, zip(*rows, strict=True))
    grid = binary(None, np.linspace(0, 1, 21)).output
    calibrated = fit_calibration(method, binary(actual, positive))(grid)[:, 1]
    assert np.diff(calibrated).min() >= -1e-12
    assert 0 <= calibrated[0] <= calibrated[-1] <= 1


def test_nothing_is_learned_from_one_class():
    assert PostprocessorFitter("sigmoid", 0.3).fit(binary(np.ones(5, int), np.linspace(0, 1, 5))) == Postprocessor(
        threshold=0.3
    )
