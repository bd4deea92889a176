"""The order, century and zone of dates, in training files and in later ones."""

import numpy as np
import pandas as pd
import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.dataset.new_rows import read_new_rows, stream_new_rows
from mlrun.data.table.typed import read_table
from mlrun.data.types import centuries

WEEKS = pd.date_range("2021-01-01", "2023-04-14", freq="7D")
DAYS = pd.date_range("2021-01-01", "2021-12-31")
FIRSTS = pd.date_range("2013-01-01", "2022-12-01", freq="MS")
MONTH_ENDS = pd.date_range("2013-01-01", "2022-12-31", freq="ME")
BIRTHS = pd.date_range("1931-03-14", "2005-01-01", freq="97D")
HOURS = pd.date_range("2022-01-01", "2022-12-31", freq="173h")


@pytest.fixture(autouse=True)
def in_2026(monkeypatch):
    monkeypatch.setattr(centuries, "this_year", lambda: 2026)


def seconds(moments):
    moments = pd.DatetimeIndex(moments)
    return (moments - pd.Timestamp(0, tz=moments.tz)).total_seconds().to_numpy()


def shuffled(moments):
    return moments[np.random.default_rng(0).permutation(len(moments))]


def table(cells, name="when"):
    return pd.DataFrame({name: cells, "y": np.random.default_rng(0).normal(size=len(cells))})


@pytest.fixture
def train(saved):
    """Trains on a DataFrame, saved as CSV or Parquet, and gives a function that reads its column from later data."""

    def train(frame, *, parquet=False, **keys):
        path = saved(frame.to_parquet(), "data.parquet") if parquet else saved(frame)
        dataset = load_dataset(Config.model_validate({"data": {"path": path, "target": "y", **keys}}))

        def later(cells):
            new = pd.DataFrame({frame.columns[0]: cells})
            values = read_new_rows(new, dataset.schema, dataset.task, labelled=False).rows.values[:, 0]
            streamed = [each.rows.values[:, 0] for each in stream_new_rows(new, dataset.schema, dataset.task)]
            np.testing.assert_array_equal(np.concatenate(streamed), values)
            return values

        return later

    return train


@pytest.mark.parametrize("written", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%y/%m/%d %H:%M"])
@pytest.mark.parametrize("moments", [WEEKS, WEEKS[::-1], DAYS, shuffled(FIRSTS), MONTH_ENDS, shuffled(BIRTHS)])
def test_year_first_dates_are_read_where_the_values_show_it(read, moments, written):
    np.testing.assert_array_equal(read(table(moments.strftime(written)))["when"].values, seconds(moments))


@pytest.mark.parametrize("moments", [shuffled(WEEKS), shuffled(DAYS), DAYS[:20], FIRSTS + pd.Timedelta(days=14)])
def test_year_first_dates_stop_where_they_are_ambiguous(read, moments):
    frame = table(moments.strftime("%y/%m/%d"))
    with pytest.raises(DataError, match=r"line \d+: .* the year first.* data\.date_format .*'%y/%m/%d'"):
        read(frame)
    np.testing.assert_array_equal(read(frame, date_format="YY/MM/DD")["when"].values, seconds(moments))


@pytest.mark.parametrize("written", ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y"])
@pytest.mark.parametrize(
    "moments",
    [
        *(WEEKS, shuffled(WEEKS), shuffled(DAYS), DAYS[:20], shuffled(FIRSTS), shuffled(MONTH_ENDS), shuffled(BIRTHS)),
        *(FIRSTS + pd.Timedelta(days=14), shuffled(DAYS[(DAYS.day > 12) & (DAYS.day < 29)])),
        shuffled(pd.date_range("2001-01-01", "2001-12-31")),
    ],
)
def test_dates_that_end_with_the_year_keep_their_order(read, moments, written):
    np.testing.assert_array_equal(read(table(moments.strftime(written)))["when"].values, seconds(moments))


def test_dates_sorted_as_text_are_not_taken_for_year_first(read):
    cells = sorted(WEEKS.strftime("%d/%m/%y"))
    assert read(table(cells))["when"].values.min() == seconds(WEEKS)[0]


@pytest.mark.parametrize(("written", "typo"), [("%d/%m/%y", "31/02/21"), ("%y/%m/%d", "21/02/30")])
def test_one_impossible_date_does_not_turn_a_column_round(read, written, typo):
    with pytest.raises(DataError, match=typo):
        read(table([*WEEKS.strftime(written), typo]))


def test_a_later_file_takes_the_order_of_training(train):
    year_first = train(table(WEEKS.strftime("%y/%m/%d")))
    day_first = train(table(WEEKS.strftime("%d/%m/%y")))
    assert year_first(["23/05/14"]) == year_first(["14/05/2023"]) == seconds(["2023-05-14"])
    np.testing.assert_array_equal(day_first(["23/05/14", "23/05/15"]), seconds(["2014-05-23", "2015-05-23"]))
    with pytest.raises(DataError, match="the year first"):
        train(table(WEEKS))(WEEKS.strftime("%y/%m/%d"))


@pytest.mark.parametrize("keys", [{}, {"date_format": "%m/%d/%y"}])
@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        *(("when", 1955, 1955), ("when", 1930, 2005), ("when", 1921, 2005), ("when", 1970, 2026), ("when", 2024, 2035)),
        *(("dob", 1928, 1938), ("birth_date", 1920, 1945), ("birth_date", 1940, 2026), ("maturity", 2024, 2056)),
        *(("when", 1929, 1940), ("when", 1927, 1935), ("when", 2027, 2027), ("expiry", 2029, 2040)),
    ],
)
def test_two_digit_years_get_their_century(read, name, first, last, keys):
    moments = pd.date_range(f"{first}-03-14", f"{last}-12-31", freq="45D")
    np.testing.assert_array_equal(
        read(table(moments.strftime("%m/%d/%y"), name), **keys)[name].values, seconds(moments)
    )


@pytest.mark.parametrize("written", ["%m/%d/%y", "%d-%b-%y", "%Y-%m-%d"])
def test_the_century_of_a_later_row_depends_on_training_alone(train, monkeypatch, written):
    births, orders = train(table(BIRTHS.strftime(written))), train(table(WEEKS.strftime(written)))
    monkeypatch.setattr(centuries, "this_year", lambda: 2060)
    np.testing.assert_array_equal(births(["03/14/33", "03/14/10"]), seconds(["1933-03-14", "2010-03-14"]))
    np.testing.assert_array_equal(orders(["03/14/33", "03/14/55"]), seconds(["2033-03-14", "1955-03-14"]))


@pytest.mark.parametrize("written", ["%Y-%m-%d %H:%M:%S%z", "%d/%m/%Y %H:%M %z"])
@pytest.mark.parametrize("zone", ["+09:00", "-03:30", "UTC"])
def test_later_times_without_a_zone_are_in_that_of_training(train, zone, written):
    later = train(table(HOURS.tz_localize(zone).strftime(written)))
    noon = pd.DatetimeIndex(["2023-02-14 12:00"])
    expected = seconds(noon.tz_localize(zone))
    for cells in (noon, ["2023-02-14 12:00"], ["14/02/2023 12:00"], [44971.5], [int(expected[0])]):
        assert later(cells) == expected
    assert later(noon.tz_localize(zone).tz_convert("Asia/Kolkata")) == expected
    mixed = later(["2023-02-14 12:00", "2023-02-14 12:00Z", None])
    np.testing.assert_array_equal(mixed, [*expected, *seconds(noon), np.nan])


def test_a_named_zone_follows_daylight_saving(train):
    later = train(table(HOURS.tz_localize("UTC").tz_convert("Europe/Berlin")), parquet=True)
    clock = ["2023-01-15 12:00", "2023-07-15 12:00", "2023-03-26 02:30", "2023-10-29 02:30", None]
    in_utc = ["2023-01-15 11:00", "2023-07-15 10:00", "2023-03-26 01:00", "2023-10-29 00:30", None]
    np.testing.assert_array_equal(later(clock), seconds(in_utc))
    assert np.isfinite(later(["9999-12-31", "1600-01-01"])).all()


def test_several_offsets_do_not_tell_the_zone_of_a_later_time(train):
    later = train(table(HOURS.tz_localize("UTC").tz_convert("Europe/Berlin")))
    assert later(["2023-07-15 12:00+02:00"]) == seconds(["2023-07-15 10:00"])
    with pytest.raises(DataError, match=r"row 2.* no time zone"):
        later([None, "2023-07-15 12:00"])


def test_after_training_without_a_zone_later_times_are_read_by_their_clock(train):
    later = train(table(HOURS))
    noon = pd.DatetimeIndex(["2023-07-15 12:00"])
    for cells in (["2023-07-15T12:00:00+09:00"], ["7/15/2023 12:00 PM EDT"], noon.tz_localize("Europe/Berlin")):
        assert later(cells) == seconds(noon)


def test_a_zone_holds_across_the_batches_of_a_long_file(read, small_batches):
    moments = pd.date_range("2022-01-01", periods=3000, freq="h", tz="+09:00")
    cells = [*moments[:1000].strftime("%Y-%m-%d %H:%M"), *moments[1000:].astype(str)]
    np.testing.assert_array_equal(read(table(cells))["when"].values, seconds(moments))


@pytest.mark.parametrize("name", ["date", "OrderDate", "date_of_sale", "created_at", "to_date", "day"])
def test_day_numbers_are_dates_where_the_name_says_so(read, train, name):
    frame = table(44197 + 7 * np.arange(len(WEEKS)), name)
    np.testing.assert_array_equal(read(frame)[name].values, seconds(WEEKS))
    assert train(frame)(["2021-03-14"]) == seconds(["2021-03-14"])


@pytest.mark.parametrize(
    ("name", "first"),
    [
        *((name, 44197) for name in ("price", "days", "days_since_date", "sales_to_date", "update", "date_count")),
        *(("date", 1990), ("date", 20210101), ("date", 22281), ("int_date", 61404), ("date", np.inf)),
        *(("priced_at", 60_000), ("month", 29_990), ("timestamp", 29_990)),
    ],
)
def test_other_numbers_are_not_day_numbers(read, name, first):
    assert read(table(first + np.arange(20), name))[name].type == "numeric"


def test_months_days_and_years_run_together_are_not_day_numbers(read):
    packed = pd.date_range("2004-03-01", "2004-04-30").strftime("%m%d%y").astype(int)
    assert read(table(packed, "date"))["date"].values.tolist() == packed.tolist()
    with pytest.raises(DataError, match=r"'30104' .* data\.date_format"):
        read(table(packed, "date"), types={"date": "date"})
    assert read(table(packed, "date"), date_format={"date": "%m%d%y"})["date"].values[0] == seconds(["2004-03-01"])


def test_day_numbers_lie_decades_ahead_only_where_the_name_says_so(read):
    assert read(table(55_000 + np.arange(20), "due_date"))["due_date"].type == "date"
    assert read(table(55_000 + np.arange(20), "date"))["date"].type == "numeric"


@pytest.mark.parametrize(("name", "suffix"), [("date", "parquet"), ("date", "feather"), ("scheduled", "csv")])
def test_possible_day_numbers_stay_numbers_with_a_finding(tmp_path, name, suffix):
    path = tmp_path / f"data.{suffix}"
    getattr(table(44197 + 7 * np.arange(len(WEEKS)), name), f"to_{suffix}")(path)
    found = read_table(path, Data())
    assert found[name].type == "numeric"
    assert "set the type to date" in found.findings[-1].message
    np.testing.assert_array_equal(read_table(path, Data(types={name: "date"}))[name].values, seconds(WEEKS))


def test_later_day_numbers_are_dates_where_training_had_dates(train):
    read = train(table(BIRTHS))(["44269", "44269,5", "9133"])
    np.testing.assert_array_equal(read, seconds(["2021-03-14 00:00", "2021-03-14 12:00", "1925-01-01 00:00"]))
