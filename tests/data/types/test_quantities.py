"""Durations, magnitudes, units, flags and limits, and the codes that look like them."""

import datetime
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.dataset.new_rows import read_new_rows
from mlrun.data.table.typed import read_table
from mlrun.store.migrations import migrated_state

NAN = np.nan
MEASURED = [f"{number}.5" for number in range(20)]


def as_file(cells):
    return "k,a,y\n" + "".join(f'{"xy"[row % 2]},"{cell}",{row * 7 % 11}.25\n' for row, cell in enumerate(cells))


@pytest.fixture
def later(load, saved):
    """Trains on some cells, and gives the values of a later file's cells or of a DataFrame."""

    def later(training, new):
        dataset = load(as_file(training), features=["a"])
        source = new if isinstance(new, pd.DataFrame) else saved(as_file(new), "later.csv")
        return read_new_rows(source, dataset.schema, dataset.task, labelled=False).rows.values[:, 0].tolist()

    return later


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["10:47:02", "33:43:51", "0:00:01.25", "-0:30:00", "NaT", "0"], [38822, 121431, 1.25, -1800, NAN, 0]),
        (["1 days 02:03:04", "1 day, 2:03:04.5", "-1 days +23:00:00", "0:00:07"], [93784, 93784.5, -3600, 7]),
        (["3 days", "1 days"], [3, 1]),
        (["3 days", "1 day"], [259200, 86400]),
        (["PT1H30M", "P1DT0.5S", "P2W", "PT45S"], [5400, 86400.5, 1209600, 45]),
        (["1h 30m", "45m", "2 hrs, 5 mins", "1m3s", "250ms", "1.5 Hours"], [5400, 2700, 7500, 63, 0.25, 5400]),
        (["2:30 PM", "12:05 am", "12:00:01 p.m.", "9am", "14:30"], [52200, 300, 43201, 32400, 52200]),
        (["09:05", "14:30"] * 9, [32700, 52200] * 9),
        (["1:23.4", "1:25"], [83.4, 85]),
        (["59:12", "4:13", "1:02:03"], [3552, 253, 3723]),
        (["286.04K", "1.20M", "950", "-", "2B"], [286040, 1200000, 950, NAN, 2e9]),
        (["$3.5B", "($2m)", "-$1,200K", "$4 million"], [3.5e9, -2e6, -1.2e6, 4e6]),
        (["2bn", "300m", "5k"], [2e9, 3e8, 5000]),
        (["950", "12k", "3k"], [950, 12000, 3000]),
        (["1,5 M €", "300 k €"], [1.5e6, 3e5]),
        (["12 m", "7.5 m"], [12, 7.5]),
        (["300 K", "273.15 K"], [300, 273.15]),
        (["2700K", "3000K", "NaN K", "6500K"], [2700, 3000, NAN, 6500]),
        (["1.5M", "0.25M"], [1.5, 0.25]),
        (["$1.5M", "$2M"], [1.5e6, 2e6]),
        ([": c", ": z", "5.2 s", "3", ":"] * 9, [NAN, NAN, 5.2, 3, NAN] * 9),
        ([*[": bc"] * 30, "1.5"], [*[NAN] * 30, 1.5]),
        (["90 min", "45 min"], [90, 45]),
        (["61.5 kW", "NaN kW", "null kW", "- kW", "kW", "70 kW", "8 kW", "9 kW"], [61.5, *[NAN] * 4, 70, 8, 9]),
        (["12%", "nan%", "7%"], [12, NAN, 7]),
        (["12.3 e", "45 (p)", "7*", "8 bep", "9 d", ":", ": c", "10"], [12.3, 45, 7, 8, 9, NAN, NAN, 10]),
        (["１２．５", "－３", "４"], [12.5, -3, 4]),
    ],
)
def test_quantities(read, cells, numbers):
    column = read(as_file(cells))["a"]
    assert column.type == "numeric"
    np.testing.assert_array_equal(column.values, numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["2:1", "0:0", "3:2"],
        [f"{goals}:{goals + 3}" for goals in range(15, 35)],
        [f"{floor}{door}" for floor in range(1, 15) for door in "BKM"],
        [f"{row}{seat}" for row in range(1, 15) for seat in "DHS"],
        [f"{count}{unit}" for count in range(1, 9) for unit in ("m", " weeks", " days")],
        [f"{room}{wing}" for room in range(101, 110) for wing in "BKM"],
        [*(f"{size}{suffix}" for size in MEASURED for suffix in "KM"), "512B"],
        ["4K", "8K", "1080p"] * 9,
        [f"{part}.{section}" for part in range(1, 4) for section in range(1, 11)],
        ["36 months", "60 months"] * 9,
        ["3", "4", "4*"] * 9,
        ["3.1", "3.10", "3.2"] * 9,
        ["3.9", "3.10", "3.11"] * 9,
    ],
)
def test_lookalikes_keep_their_levels(read, cells):
    assert set(read(as_file(cells))["a"].levels) == set(cells)


@pytest.mark.parametrize(
    "cells", [["3.10", "3.11", "3.20"], ["3.1", "3.10", "3.75"], ["3.1", "3.10", "3.05"], [*MEASURED, "3.1", "3.10"]]
)
def test_decimals_are_no_codes(read, cells):
    assert read(as_file(cells))["a"].values.tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*MEASURED, *["<3"] * 90], "line 22: '<3' .* a limit"),
        (["12%", "0.12", "7%"], "line 3: '0.12' .* unlike '12%'"),
        (["14:30:15", "14:30"], r"line 3: '14:30' .* data\.date_format"),
        ([*(f"1:00:{second}" for second in range(10, 30)), "90"], "line 22: '90' .* not a duration"),
        ([*(f"{number} kW" for number in MEASURED), "90 hp"], "line 22: '90 hp'"),
        (["18:00", "24:07", "37:59"], r"line 2: '18:00' .* data\.date_format"),
        ([*MEASURED, "5 d"], "line 22: '5 d'"),
        ([*map(str, range(1, 21)), "3k"], "line 22: '3k'"),
    ],
)
def test_stops(read, cells, message):
    with pytest.raises(DataError, match=message):
        read(as_file(cells))


def test_keys_settle_what_the_cells_do_not(read):
    assert read(as_file(["3:45", "1:00:00"]), date_format={"a": "%M:%S"})["a"].values.tolist() == [225, 3600]
    assert read(as_file(["18:00", "37:59"]), date_format={"a": "%M:%S"})["a"].values.tolist() == [1080, 2279]
    for cells, numbers in [(["5 d", "6"], [5, 6]), (["3K", "2B"], [3e3, 2e9]), (["3.1", "3.10"], [3.1, 3.1])]:
        assert read(as_file(cells), types={"a": "numeric"})["a"].values.tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([*MEASURED, *["absent"] * 90], "'absent' are not numbers (data.csv, line 22)"),
        ([f"{number} {'kg' if number < 20 else 'lb'}" for number in range(30)], "'20 lb' are not numbers in kg"),
        ([*(f"{number} K" for number in MEASURED), "950"], "'950' lack the letters"),
        (["1.5K", "2.5M", "3.5K"] * 9, "'1.5K' end in letters (data.csv, line 2)"),
        (["1", "2", "low", "mid", "high"] * 9, "'low' are not numbers (data.csv, line 4)"),
        (["3.9", "3.10", "3.1"], "'3.10' look like releases or sections, not decimals (data.csv, line 3)"),
    ],
)
def test_a_finding_names_the_value_that_kept_numbers_from_being_read(read, cells, cause):
    assert cause in read(as_file(cells)).findings[0].message


def test_later_rows_are_read_as_training_was(later):
    magnitudes = [f"{number}{suffix}" for number in MEASURED for suffix in "KM"]
    assert later(magnitudes, ["12 m"]) == [12e6]
    assert later(magnitudes, ["300 K", "7"]) == [3e5, 7]
    assert later([f"{number} K" for number in MEASURED], ["300 K", "NaN K"])[0] == 300
    assert later([f"{number}K" for number in MEASURED], ["300K", "7 K"]) == [300, 7]
    assert np.isnan(later(MEASURED, [": c", "1"])[0])
    assert later(MEASURED, ["7 p", "８"]) == [7, 8]
    laps = [f"1:{second}.5" for second in range(10, 30)]
    assert later(laps, ["3:45", "1:00:00", "12"]) == [225, 3600, 12]
    assert later(laps, pd.DataFrame({"a": pd.to_timedelta(["3min"])})) == [180]
    assert later([f"{hour}:05" for hour in range(20)], ["3:45:00", "3:45 PM"]) == [13500, 56700]


@pytest.mark.parametrize(
    ("training", "cell"),
    [
        (MEASURED, "1.2M"),
        ([f"{number}K" for number in MEASURED], "1.2M"),
        ([f"{number}K" for number in MEASURED], "950"),
        (MEASURED, "1:00:00"),
        (MEASURED, "5 d"),
        ([f"{minute}:05" for minute in range(20)], "0:03:45"),
        ([f"{minute}:05" for minute in range(20)], "225"),
        ([f"1:00:{second}" for second in range(10, 30)], "3:45"),
    ],
)
def test_later_rows_stop_at_what_training_did_not_settle(later, training, cell):
    with pytest.raises(DataError, match=f"line 2: '{cell}'"):
        later(training, [cell])


WAITS = [datetime.timedelta(minutes=7 * count + 60) for count in range(20)]


@pytest.fixture(params=["frame", "parquet", "feather", "xlsx"])
def typed(request, tmp_path):
    """Saves a column `a` in a format that types durations."""

    def save(cells):
        frame = pd.DataFrame({"a": cells, "y": np.sin(range(len(cells)))})
        path = tmp_path / f"{len(cells)}.{request.param}"
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in [("a", "y"), *zip(cells, frame["y"], strict=True)]:
                book.active.append(row)
            book.save(path)
        elif request.param != "frame":
            getattr(frame, f"to_{request.param}")(path)
        return frame if request.param == "frame" else path

    return save


def values_of(source, dataset):
    return read_new_rows(source, dataset.schema, dataset.task, labelled=False).rows.values[:, 0].tolist()


def train_on(source):
    if isinstance(source, pd.DataFrame):
        return load_dataset(Config(data=Data(target="y")), source)
    return load_dataset(Config(data=Data(path=source, target="y")))


def test_typed_durations_may_later_be_text(typed, saved):
    dataset = train_on(typed(WAITS))
    assert values_of(saved(as_file(["1:02:03", "90 min", "14:30", "12"])), dataset) == [3723, 5400, 52200, 12]
    assert values_of(typed(WAITS[:1]), dataset) == [3600]
    with pytest.raises(DataError, match="could be hours and minutes"):
        values_of(saved(as_file(["3:45"])), train_on(typed([*WAITS, datetime.timedelta(seconds=5)])))


@pytest.mark.parametrize(("unit", "number"), [("min", 2160), ("h", 36), ("days", 1.5)])
def test_later_durations_take_the_unit_of_training(typed, load, saved, unit, number):
    dataset = load(as_file([f"{count} {unit}" for count in MEASURED]), features=["a"])
    assert values_of(typed([datetime.timedelta(hours=36)]), dataset) == [number]
    assert values_of(saved(as_file(["36:00:00", f"2 {unit}", "3"]), "later.csv"), dataset) == [number, 2, 3]


@pytest.mark.parametrize("unit", ["", " m", " kg"])
def test_later_durations_stop_where_training_had_no_unit_of_time(typed, load, unit):
    dataset = load(as_file([f"{count}{unit}" for count in MEASURED]), features=["a"])
    with pytest.raises(DataError, match=r"amounts of time|'1:00:00' .* not a number"):
        values_of(typed(WAITS[:1]), dataset)


def test_later_durations_stop_where_training_had_a_few_levels(later):
    with pytest.raises(DataError, match="amounts of time"):
        later(["60 min", "90 min"] * 9, pd.DataFrame({"a": WAITS[:1]}))


def test_typed_times_of_day_are_no_day_numbers():
    frame = pd.DataFrame({"started_at": [datetime.time(9, 30), None, datetime.time(12)]})
    np.testing.assert_array_equal(read_table(frame, Data())["started_at"].values, [34200, NAN, 43200])


def test_full_width_letters_are_the_plain_level(read, later):
    assert read(as_file(["Ａ", "A", "a", "m²"]))["a"].levels == ("A", "a", "m²")
    assert later(["A", "a", "Ｂ"] * 9, ["Ａ", "B", "ａ"]) == [0, 1, 2]


def test_an_earlier_model_keeps_its_full_width_levels(load, saved):
    dataset = load(as_file(["A", "B"] * 9), features=["a"])
    added = migrated_state("column-form", {}, written_format=1)
    schema = replace(
        dataset.schema,
        features=(replace(dataset.schema.features[0], levels=("A", "Ａ")),),
        formats={"a": replace(dataset.schema.formats["a"], **added)},
    )
    rows = read_new_rows(saved(as_file(["Ａ", "A"]), "later.csv"), schema, dataset.task, labelled=False).rows
    assert rows.values[:, 0].tolist() == [1, 0]
