"""What a long file holds after its first batch counts as much as what it begins with."""

import joblib
import numpy as np
import pandas as pd
import pytest

from mlrun.core.errors import DataError
from mlrun.data.io.source import reading_threads

pytestmark = pytest.mark.usefixtures("small_batches")
DAYS = pd.date_range("2015-01-01", periods=3000).strftime("%Y-%m-%d").tolist()


def two_columns(cells, delimiter=","):
    return f"x{delimiter}y\n" + "".join(f"{cell}{delimiter}{row % 7}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("code", ["00501", '"00501"'])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_late_leading_zero_makes_a_code(read, delimiter, code, is_first):
    rows = [("zip", "y"), *[(str(90000 + row % 50), "1") for row in range(3000)], (code, "1")]
    column = read("".join(delimiter.join(row if is_first else row[::-1]) + "\n" for row in rows))["zip"]
    assert (column.type, column.strings[-1]) == ("categorical", "00501")


@pytest.mark.parametrize("late", ["2030-01-02", "2030-01-02T00:00:00Z", "2 Jan 2030", "2030-01-02 01:00+01:00"])
def test_iso_dates_may_change_their_spelling(read, late):
    column = read(two_columns([*DAYS, "", "NA", *DAYS[:500], late]))["x"]
    expected = pd.to_datetime([*DAYS, None, None, *DAYS[:500], "2030-01-02"]) - pd.Timestamp(0)
    np.testing.assert_array_equal(column.values, expected.total_seconds())


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("usual", "rare"),
    [
        (["3.1", "3.2"], ["3.10"]),
        (["3.10", "3.11"], ["3.9"]),
        ([f"{major}.{minor}" for major in (2, 3) for minor in range(10)], ["3.10", "3.11"]),
    ],
)
def test_dotted_codes_are_found_in_any_order(read, usual, rare, step):
    cells = [*usual * 1500, *rare][::step]
    assert read(two_columns(cells))["x"].strings.tolist() == cells


@pytest.mark.parametrize("step", [1, -1])
def test_a_few_decimals_stay_numbers_in_any_order(read, step):
    cells = [*["1.1", "1.6", "2.0"] * 1000, "2.25"][::step]
    for each in (cells, cells[1:-1]):
        assert read(two_columns(each))["x"].values.tolist() == list(map(float, each))


def test_dates_that_turn_into_words_are_kept_as_written(read):
    cells = [*DAYS, *["soon", "never"] * 3000]
    assert read(two_columns(cells))["x"].strings.tolist() == cells


def test_a_late_word_among_dates_is_located(read):
    with pytest.raises(DataError, match="line 3002"):
        read(two_columns([*DAYS, "soon", *DAYS[:500]]))


def test_a_quota_of_one_core_gives_one_thread(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    assert reading_threads() == 1
