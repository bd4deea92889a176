"""Several files give the table that one clean, concatenated file gives."""

import shutil

import numpy as np
import pandas as pd
import pytest

from mlrun.config.data_settings import Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.hashing import hash_sources
from mlrun.data.io import delimited
from mlrun.data.io.file_lists import find_files
from mlrun.data.table.typed import read_table


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "unit price": random.integers(1001, 9999, 120) / 1000,
            "weight": random.normal(50, 9, 120).round(1),
            "count": random.integers(0, 5000, 120),
            "city": random.choice(["Köln", "Oslo", "Besançon"], 120),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 300, 120), unit="D"),
        }
    )


def assert_reads_as(source, clean, folder):
    clean.to_csv(folder / "clean.txt", index=False)
    expected, read = read_table(folder / "clean.txt", Data()), read_table(source, Data())
    assert read.names == expected.names
    for name in expected.names:
        assert (read[name].type, read[name].levels) == (expected[name].type, expected[name].levels)
        np.testing.assert_array_equal(read[name].values, expected[name].values)
    return {finding.code: finding for finding in read.findings}


def write_files(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return folder / "*.csv"


def with_thousands(part, path):
    german = part.assign(count=[f"{count:,}".replace(",", ".") for count in part["count"]])
    german.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252")


WRITERS = {
    "plain": lambda part, path: part.to_csv(path, index=False),
    "german": with_thousands,
    "quoted commas": lambda part, path: part.to_csv(path, index=False, decimal=",", date_format="%d/%m/%Y"),
    "american": lambda part, path: part.to_csv(path, index=False, sep="\t", date_format="%m/%d/%Y", encoding="utf-16"),
    "day numbers": lambda part, path: part.assign(day=(part.day - pd.Timestamp("1899-12-30")).dt.days).to_csv(
        path, index=False
    ),
    "parquet": lambda part, path: part.to_parquet(path),
}


@pytest.mark.parametrize("first", WRITERS)
@pytest.mark.parametrize("second", WRITERS)
def test_each_file_has_its_own_format_and_spelling(table, tmp_path, first, second):
    WRITERS[first](table[:60], tmp_path / "part-2.dat")
    WRITERS[second](table[60:].iloc[:, ::-1].rename(columns={"unit price": "Unit_Price"}), tmp_path / "part-10.dat")
    assert_reads_as(tmp_path / "part-*.dat", table, tmp_path)


@pytest.mark.parametrize("other", ["german", "parquet"])
def test_labels_that_look_like_numbers_stay_as_written(table, tmp_path, other):
    table["bottle"] = np.resize(["1,5 l", "0,5 l", "1.000", "keg"], len(table))
    WRITERS["plain"](table[:60], tmp_path / "1.dat")
    WRITERS[other](table[60:], tmp_path / "2.dat")
    assert_reads_as(tmp_path / "*.dat", table, tmp_path)


def test_files_of_many_blocks_with_columns_in_another_order(table, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    table[:40].to_csv(tmp_path / "a.csv", index=False)
    table[40:80].iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    with_thousands(table[80:], tmp_path / "c.csv")
    assert_reads_as(tmp_path / "*.csv", table, tmp_path)


def test_a_folder_of_partitions(table, tmp_path):
    folder = tmp_path / "sales [old]"
    table = table.sort_values("city", kind="stable")
    table.to_parquet(folder, partition_cols=["city"], index=False)
    for name in ("_SUCCESS", ".part-0.parquet.crc", "~$notes.xlsx", "_temporary/0/part.parquet"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("no data")
    clean = table[[*table.columns.drop("city"), "city"]]
    for source in (folder, folder / "city=*", folder / "**" / "*.parquet"):
        assert_reads_as(source, clean, tmp_path)
    before = hash_sources([folder])
    (folder / "city=Oslo").rename(folder / "city=Oslo2")
    assert hash_sources([folder]) != before
    (folder / "_delta_log").mkdir()
    with pytest.raises(DataError, match="deleted rows"):
        read_table(folder, Data())


def test_a_list_keeps_its_order_and_a_literal_name_is_no_pattern(tmp_path):
    write_files(tmp_path, **{"a[1]": "x\n1\n", "a1": "x\n2\n", "b": "x\n3\n"})
    assert find_files([tmp_path / "b.csv", tmp_path / "a[1].csv"]) == [tmp_path / "b.csv", tmp_path / "a[1].csv"]
    assert find_files(tmp_path / "a[12].csv") == [tmp_path / "a1.csv"]


def test_empty_months_and_a_column_that_came_later(table, tmp_path):
    table[:60].drop(columns="day").to_csv(tmp_path / "1.csv", index=False)
    table[:0].to_csv(tmp_path / "2.csv", index=False)
    table[:0].to_csv(tmp_path / "3.csv", index=False)
    (tmp_path / "4.csv").touch()
    table[60:].to_csv(tmp_path / "5.csv", index=False)
    findings = assert_reads_as(tmp_path / "*.csv", table.assign(day=table.day.where(table.index >= 60)), tmp_path)
    assert findings["partial-columns"].columns == ["day"]
    assert "no rows in '2.csv', '3.csv', '4.csv'" in findings["several-files"].message


ROWS = "a,b,c\n" + "".join(f"{number},{number * 7 % 11},{number % 3}\n" for number in range(1, 30))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (ROWS, "two.csv is a copy of .*one.csv"),
        ("a\n1\n2\n", "two.csv: This file lacks 'b', 'c'"),
        ("a,b,c,prediction\n1,2,3,4\n", "two.csv: .* mlrun's output"),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n7,8,9\n", "two.csv, line 4: This row has 4 fields"),
        ("c,b,a\n1,2,3\n\n4,5,oops\n", "two.csv, line 4: .*oops"),
        ("a;b;c\n1.234;2;3\n", "two.csv: 'a' could have a decimal mark"),
    ],
)
def test_errors_name_the_file_and_its_own_line(tmp_path, other, message):
    with pytest.raises(DataError, match=message):
        read_table(write_files(tmp_path, one=ROWS, two=other), Data())


def test_totals_at_the_end_of_any_file_stop(tmp_path):
    with_totals = "a,b,c\n1,2,3\n2,3,4\n5,1,1\n3,3,3\n4,4,4\n15,13,15\n"
    with pytest.raises(DataError, match=r"b\.csv, line 7: The last row holds the sums"):
        read_table(write_files(tmp_path, a=ROWS, b=with_totals, c=ROWS + "1,1,1\n"), Data())


def test_dates_that_no_file_settles_stop(tmp_path):
    pattern = write_files(tmp_path, a="d,x\n25/01/2026,1\n", b="d,x\n01/25/2026,1\n", c="d,x\n01/02/2026,1\n")
    with pytest.raises(DataError, match=r"c\.csv: 'd' could have the day or the month first"):
        read_table(pattern, Data())


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for month, text in (("01", ROWS), ("02", ROWS + "1,2,3,4\n1,2,3\n")):
        (tmp_path / month).mkdir()
        (tmp_path / month / "data.csv").write_text(text)
    with pytest.raises(DataError, match=r"^02/data\.csv, line 31"):
        read_table(tmp_path / "*" / "data.csv", Data())
    shutil.rmtree(tmp_path / "02")
    with pytest.raises(DataError, match="named twice"):
        read_table([tmp_path / "01" / "data.csv", tmp_path / "*" / "data.csv"], Data())
    with pytest.raises(DataError, match=r"No file matches .* holds 'data\.csv'"):
        read_table(tmp_path / "01" / "*.tsv", Data())
    with pytest.raises(DataError, match=r"a pattern such as .*01/\*\.csv"):
        read_table(tmp_path / "01", Data())
