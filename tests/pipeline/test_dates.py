"""Calendar features, against pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlrun
from mlrun.core.rows import Feature, Rows
from mlrun.pipeline.dates import varying_parts
from tests.pipeline.tables import FOREST, trained_on


def test_calendar_equals_pandas():
    moments = pd.DatetimeIndex(["1960-02-29 23:30", "2020-12-31", "2024-03-10 06:00"])
    seconds = (moments - pd.Timestamp(0)).total_seconds().to_numpy()
    made = trained_on(Rows(seconds[:, None], (Feature("at", "date"),)), FOREST)
    assert made.names == ["at.elapsed_days", "at.month", "at.day", "at.weekday", "at.hour"]
    expected = [seconds / 86400, moments.month, moments.day, moments.day_of_week, moments.hour + moments.minute / 60]
    assert_allclose(made.values, np.column_stack(expected))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
@pytest.mark.parametrize(
    ("last", "step", "parts"),
    [
        ("2023-12-31", "D", ("month", "day", "weekday", "season")),
        ("2023-12-31", "B", ("month", "day", "weekday", "season")),
        ("2023-10-31", "D", ("month", "day", "weekday")),
        ("2023-12-31", "W", ("month", "day", "season")),
        *(("2023-12-31", step, ("month", "season")) for step in ("MS", "ME", "BMS", "QS")),
        ("2043-12-31", "YS", ()),
    ],
)
def test_the_parts_follow_the_spacing_and_the_span(last, step, parts, zone):
    moments = pd.date_range("2023-01-01", last, freq=step, tz=zone)
    found = varying_parts((moments - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy())
    # In UTC, daylight saving moves a daily series by an hour.
    ignored = {"hour"} if "weekday" in parts and zone != "UTC" else set()
    assert tuple(part for part in found if part not in ignored) == parts


def test_sparse_dates_keep_their_weekday():
    days = np.random.default_rng(0).choice(20_000, 60, replace=False)
    assert "weekday" in varying_parts(days * 86400.0)


def test_a_calendar_year_gets_its_wave_though_its_end_is_the_test_set(tmp_path):
    wave = 12 - 10 * np.cos(2 * np.pi * np.arange(365) / 365)
    days = pd.date_range("2023-01-01", "2023-12-31")
    frame = pd.DataFrame({"day": days, "y": wave + np.random.default_rng(0).normal(size=365)})
    config = {"data": {"target": "y"}, "model": "ridge", "split": {"time": "day"}}
    model = mlrun.load(mlrun.fit(config, data=frame, out=tmp_path / "run"))
    assert_allclose(model.predict(pd.DataFrame({"day": ["2024-01-01", "2024-07-01"]})).prediction, [2, 22], atol=1)
