"""Stata, SPSS and SAS files, with their value labels and missing values."""

import datetime
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.hashing import hash_sources
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.dataset.new_rows import read_new_rows
from mlrun.data.io import statistical
from mlrun.data.io.readstat_process import read_in_process
from mlrun.data.table.typed import read_table

WRITERS = {
    "a.dta": pyreadstat.write_dta,
    "old.dta": partial(pyreadstat.write_dta, version=10),
    "a.sav": pyreadstat.write_sav,
    "a.zsav": partial(pyreadstat.write_sav, compress=True),
    "a.sas7bdat": pyreadstat.write_sas7bdat,
    "a.xpt": partial(pyreadstat.write_xport, file_format_version=5),
}
SURVEY = pd.DataFrame({"sex": [1, 2, 2, 1] * 5, "age": [20, 35, 99, 61, 47] * 4, "y": [0, 1] * 10})
LABELS = {"sex": {1: "male", 2: "female"}, "age": {99: "Refused"}, "y": {0: "no", 1: "yes"}}


@pytest.fixture
def write(tmp_path):
    def write(frame, name="a.sav", **options):
        WRITERS[name](pd.DataFrame(frame), tmp_path / name, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", WRITERS)
def test_numbers_text_and_dates(write, name):
    day = datetime.date(1950, 3, 14)
    moment = datetime.datetime(2021, 3, 14, 10, 30, 0, 500_000)
    columns = {"x": [1.5, np.nan], "city": ["Malmö", ""], "day": [day, None], "moment": [moment, None]}
    # Before version 14, a Stata file does not name its encoding.
    table = read_table(write(columns, name), Data(encoding="utf-8" if name == "old.dta" else None))
    assert [column.type for column in table.columns] == ["numeric", "categorical", "date", "date"]
    assert [column.missing_count for column in table.columns] == [1] * 4
    assert (table["x"].values[0], table["city"].levels) == (1.5, ("Malmö",))
    assert table["day"].values[0] == pd.Timestamp(day).timestamp()
    assert table["moment"].values[0] == pd.Timestamp(moment).timestamp()


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(write, name):
    path = write(SURVEY, name)
    contents = path.read_bytes()
    for length in (2, len(contents) // 2 + 1, len(contents) - 30):
        path.write_bytes(contents[:length])
        with pytest.raises(DataError, match="cannot be read"):
            read_table(path, Data())


@pytest.mark.parametrize("name", ["a.dta", "a.sav"])
def test_labels_make_categories_but_a_partly_labelled_quantity_stays_one(write, name):
    table = read_table(write(SURVEY, name, variable_value_labels=LABELS), Data())
    assert list(table["sex"].strings[:2]) == ["male", "female"]
    assert list(table["age"].values) == list(SURVEY["age"])
    assert any("99 = Refused" in finding.message for finding in table.findings)


@pytest.mark.skipif(sys.platform == "win32", reason="There are no signals.")
def test_a_crash_of_the_library_is_an_error(write, tmp_path, monkeypatch):
    path = write(SURVEY)
    (tmp_path / "pyreadstat.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(DataError, match="it is damaged"):
        read_table(path, Data())


def test_spss_missing_values_measures_and_durations(write):
    path = write(
        {"rating": [3, 1, 9, 2], "pay": [-2, 10, 20, -1], "area": [1, 2, 3, 4], "wait": [90_000.5, 1, 2, 3]},
        variable_value_labels={"rating": {1: "poor", 2: "fair", 3: "good"}, "area": {1: "N", 2: "Other", 3: "Other"}},
        missing_ranges={"rating": [9], "pay": [{"lo": -9, "hi": -1}]},
        variable_measure={"rating": "ordinal", "area": "nominal"},
        variable_format={"wait": "TIME11.2"},
    )
    table = read_table(path, Data())
    np.testing.assert_array_equal(table["rating"].values, [2, 0, np.nan, 1])
    np.testing.assert_array_equal(table["pay"].values, [np.nan, 10, 20, np.nan])
    assert list(table["area"].strings) == ["N", "Other (2)", "Other (3)", "4"]
    assert table["wait"].values[0] == 90_000.5


def test_stata_missing_values_and_date_formats(write):
    path = write(
        {"pay": [10.5, "a"], "month": [721, 722], "day": [366, 367]},
        "a.dta",
        missing_user_values={"pay": ["a"]},
        variable_value_labels={"pay": {"a": "Refused"}},
        variable_format={"month": "%tm", "day": "%tdnn/dd/CCYY"},
    )
    table = read_table(path, Data())
    np.testing.assert_array_equal(table["pay"].values, [10.5, np.nan])
    assert table["month"].values[0] == pd.Timestamp("2020-02-01").timestamp()
    assert table["day"].values[0] == pd.Timestamp("1961-01-01").timestamp()


def test_sas_labels_come_from_the_catalog_beside_the_file(write, monkeypatch):
    path = write(SURVEY, "a.sas7bdat", variable_format={"sex": "SEXF8."})
    path.with_name("formats.sas7bcat").touch()
    with pytest.raises(DataError, match=r"formats\.sas7bcat cannot be read"):
        read_table(path, Data())
    # pyreadstat cannot write a catalog.
    file = read_in_process("sas7bdat", path.read_bytes(), None, None) | {"value_labels": {"SEXF": LABELS["sex"]}}
    monkeypatch.setattr(statistical, "read_in_process", lambda *_: file)
    assert read_table(path, Data())["sex"].levels == ("female", "male")


@pytest.mark.parametrize(
    ("training", "settings"),
    [
        ("labelled", {}),
        ("labelled", {"data": {"types": {"sex": "numeric", "age": "categorical"}}}),
        ("labelled", {"task": "regression"}),
        ("partly labelled target", {}),
        ("codes", {}),
        ("labels", {}),
    ],
)
def test_a_later_file_is_read_as_the_training_file_was(write, saved, training, settings):
    path = {
        "labelled": lambda: write(SURVEY, variable_value_labels=LABELS),
        "partly labelled target": lambda: write(SURVEY, variable_value_labels={"y": {0: "no"}}),
        "codes": lambda: saved(SURVEY),
        "labels": lambda: saved(SURVEY.replace({name: LABELS[name] for name in ("sex", "y")})),
    }[training]()
    data = {"path": path, "target": "y", "sentinels": "keep", **settings.get("data", {})}
    dataset = load_dataset(Config.model_validate(settings | {"data": data}))
    # In this row alone, every value has a label.
    later = write(SURVEY[2:3], "a.dta", variable_value_labels=LABELS)
    new = read_new_rows(later, dataset.schema, dataset.task, labelled=True)
    assert list(new.rows.values[0]) == list(dataset.rows.values[2])
    assert new.rows.target[0] == dataset.rows.target[2]


@pytest.mark.parametrize("name", ["a.csv", "a.sas7bdat"])
def test_a_later_file_with_only_codes_gets_the_labels_of_training(write, saved, name):
    path = write(SURVEY, variable_value_labels=LABELS)
    dataset = load_dataset(Config(data=Data(path=path, target="y", sentinels="keep")))
    later = saved(SURVEY.astype(float)) if name == "a.csv" else write(SURVEY, name)
    new = read_new_rows(later, dataset.schema, dataset.task, labelled=True)
    np.testing.assert_array_equal(new.rows.values, dataset.rows.values)
    np.testing.assert_array_equal(new.rows.target, dataset.rows.target)


def test_a_transport_file_with_several_data_sets_is_refused(write):
    path = write(SURVEY, "a.xpt")
    contents = path.read_bytes()
    path.write_bytes(contents + contents[240:])
    with pytest.raises(DataError, match="several data sets"):
        read_table(path, Data())


def test_the_catalog_is_in_the_hash_of_a_sas_file_only(write, saved):
    paths = [write(SURVEY, "a.sas7bdat"), saved(SURVEY)]
    before = [hash_sources([path]) for path in paths]
    saved(b"labels", "formats.sas7bcat")
    assert [hash_sources([path]) == old for path, old in zip(paths, before, strict=True)] == [False, True]


def test_a_later_value_that_is_both_a_code_and_a_label_is_refused(write, saved):
    path = write(SURVEY, variable_value_labels={"sex": {1: "0", 2: "1"}})
    dataset = load_dataset(Config(data=Data(path=path, target="y", sentinels="keep")))
    new = read_new_rows(path, dataset.schema, dataset.task, labelled=False)
    np.testing.assert_array_equal(new.rows.values, dataset.rows.values)
    with pytest.raises(DataError, match="both a code and another's label"):
        read_new_rows(saved(SURVEY), dataset.schema, dataset.task, labelled=False)
