"""Calendar features, against pandas."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from mlrun.core.rows import Feature, Rows
from tests.pipeline.tables import FOREST, trained_on


def test_calendar_equals_pandas():
    moments = pd.DatetimeIndex(["1960-02-29 23:30", "2020-12-31", "2024-03-10 06:00"])
    seconds = (moments - pd.Timestamp(0)).total_seconds().to_numpy()
    made = trained_on(Rows(seconds[:, None], (Feature("at", "date"),)), FOREST)
    assert made.names == ["at.elapsed_days", "at.month", "at.day", "at.weekday", "at.hour"]
    expected = [seconds / 86400, moments.month, moments.day, moments.day_of_week, moments.hour + moments.minute / 60]
    assert_allclose(made.values, np.column_stack(expected))
