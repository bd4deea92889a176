"""The bins of a report's histograms."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mlrun.analysis.report.sampling import histogram


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.floats(-1e30, 1e30, allow_subnormal=False) | st.integers(-99, 99).map(float), min_size=1))
def test_a_histogram_counts_every_value_in_few_bins(values):
    heights = histogram(np.array(values)).heights
    assert sum(heights) == len(values)
    assert len(heights) <= 31
