"""Files that could be taken for something they are not."""

import io

import openpyxl
import pandas as pd
import pytest

from mlrun.config.settings import Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.new_rows import read_new_rows
from mlrun.data.table.typed import read_table

SALES = "region,units,y\n" + "".join(f"{'ns'[row % 2]},{row},{row * 1.5}\n" for row in range(1, 21))


@pytest.mark.parametrize("delimiter", ["\t", ", ", "; ", " | "])
@pytest.mark.parametrize("header", [["when", "amount", "n"], ["order date", "amount", "n"], []])
def test_the_space_before_a_time_is_no_delimiter(read, delimiter, header):
    rows = [header, *([f"2020-01-{day:02} 10:00", f"{day}.5", str(day)] for day in range(1, 31))]
    table = read("\n".join(map(delimiter.join, rows)), header=bool(header))
    assert [column.type for column in table.columns] == ["date", "numeric", "numeric"]


def test_a_single_column_of_times(read):
    assert read("when\n2020-01-01 10:00\n2020-01-02 11:00\n2020-01-03 12:00\n")["when"].type == "date"


@pytest.mark.parametrize(("written", "meant"), [("Mar-21", "2021-03-01"), ("14MAR2021:10:30:00", "2021-03-14 10:30")])
def test_dates_of_spreadsheets_and_sas(read, written, meant):
    column = read(f"d,y\n{written},1\n0000-00-00,2\n")["d"]
    assert (column.values[0], column.missing_count) == (pd.Timestamp(meant).timestamp(), 1)


def test_amounts_with_letters_become_a_category_with_a_finding(read):
    table = read("x,y\n" + "".join(f"${row}.5{'AC'[row % 2]},1\n" for row in range(30)))
    assert "'$0.5A' end in letters" in table.findings[0].message


@pytest.mark.parametrize(
    ("contents", "line"),
    [(SALES.replace("n,6,", "North Total,15,22.5\nn,6,"), 7), (SALES.replace("y\n", "y\nTotal,210,315\n"), 2)],
)
def test_totals_among_or_above_the_data_stop(read, contents, line):
    with pytest.raises(DataError, match=f"line {line}"):
        read(contents)
    assert len(read(contents, skip_lines=[line])) == 20
    assert len(read(contents, types={"region": "categorical"})) == 21


def test_a_total_that_adds_nothing_up_is_a_level(read):
    assert len(read(SALES.replace("n,6,", "Total,6,"))) == 20


def test_later_files_with_sums_dashes_or_nothing(load, saved):
    dataset = load(SALES)

    def later(contents, *, labelled):
        return read_new_rows(saved(contents, "later.csv"), dataset.schema, dataset.task, labelled=labelled)

    with pytest.raises(DataError, match="sums"):
        later(SALES + ",210,315\n", labelled=True)
    assert len(later(SALES.replace("y\n", "y\n,-,-\n"), labelled=False).rows) == 20
    with pytest.raises(DataError, match="It needs a header"):
        later("", labelled=False)


@pytest.mark.parametrize("far_cell", ["XFD400", "XFD1048576"])
def test_a_vast_and_nearly_empty_sheet_is_refused(read, far_cell):
    book, contents = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["a", "b"])
    book.active[far_cell] = 1
    book.save(contents)
    with pytest.raises(DataError, match="far from the table"):
        read(contents.getvalue(), "a.xlsx")


def test_an_empty_column_is_numeric_in_any_format(read):
    arff = "@attribute x real\n@attribute y real\n@data\n?,1\n?,2\n"
    for table in (read(arff, "a.arff"), read("x,y\n,1\n,2\n"), read("x,y\n?,1\n?,2\n")):
        assert (table["x"].type, table["x"].missing_count) == ("numeric", 2)


def test_whole_numbers_declared_as_dates_are_not_microseconds():
    table = read_table(pd.DataFrame({"d": [20210314, 20210315], "y": [1, 2]}), Data(types={"d": "date"}))
    assert table["d"].values[0] == pd.Timestamp("2021-03-14").timestamp()
