"""What a file declares wins over any guess."""

import datetime
import io
import uuid
import zipfile
from dataclasses import replace
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import DataError
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.dataset.new_rows import read_new_rows
from mlrun.data.io.opening import open_source
from mlrun.data.io.source import INSTANCE_WEIGHT, FileDialect
from mlrun.data.table.typed import read_table
from mlrun.store.migrations import migrated_state


def parquet(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **options)
    return buffer.getvalue()


def arrow(table, new_writer=pa.ipc.new_file):
    buffer = io.BytesIO()
    with new_writer(buffer, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return buffer.getvalue()


def workbook(rows, merged=()):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(buffer)
    return buffer.getvalue()


def seconds(*dates):
    return list(np.array(dates, "datetime64[us]").astype(float) / 1e6)


@pytest.fixture(params=["parquet", "feather", "stream", "frame", "arrow frame"])
def read_typed(request, read):
    """Reads a dict of columns through each format that stores types."""

    def read_typed(columns):
        frame = pd.DataFrame(columns)
        table = pa.Table.from_pandas(frame)
        if request.param == "arrow frame":
            frame = table.to_pandas(types_mapper=lambda t: None if pa.types.is_dictionary(t) else pd.ArrowDtype(t))
        if request.param.endswith("frame"):
            return read_table(frame, Data())
        if request.param == "parquet":
            return read(parquet(table, row_group_size=2), "a.parquet")
        return read(arrow(table, pa.ipc.new_file if request.param == "feather" else pa.ipc.new_stream), "a.arrow")

    return read_typed


def test_durations_and_times_are_seconds_with_their_fractions(read_typed):
    table = read_typed(
        {
            "wait": pd.to_timedelta([250, 90_000_500, None], "ms"),
            "clock": [datetime.time(1, 0, 0, 500_000), None, datetime.time(23, 59)],
        }
    )
    np.testing.assert_array_equal(table["wait"].values, [0.25, 90_000.5, np.nan])
    np.testing.assert_array_equal(table["clock"].values, [3600.5, np.nan, 86_340])


def test_categoricals_keep_their_type_and_order(read_typed):
    table = read_typed(
        {
            "grade": pd.Categorical(["low", "high", None, "mid"], ["low", "mid", "high"], ordered=True),
            "store": pd.Categorical([10, 2, 2, 7]),
            "stars": pd.Categorical([10, 2, None, 7], ordered=True),
        }
    )
    assert table["grade"].format.ordered_levels == ("low", "mid", "high")
    assert (table["store"].type, table["store"].levels) == ("categorical", ("2", "7", "10"))
    assert table["stars"].format.ordered_levels == ("2", "7", "10")


def test_bytes_are_text(read_typed):
    table = read_typed({"city": ["Malmö".encode(), b"Oslo", None, b"\xff"]})
    assert list(table["city"].strings) == ["Malmö", "Oslo", "", "\\xff"]


def test_long_ids_are_exact_and_amounts_stay_numbers(read_typed):
    ids = [2**62 + step for step in range(4)]
    amounts = [Decimal(10**20 * step) for step in range(4)]
    table = read_typed({"a.key": ids, "decimal": list(map(Decimal, ids)), "amount": amounts})
    assert list(table["a.key"].strings) == list(table["decimal"].strings) == list(map(str, ids))
    assert list(table["amount"].values) == [0, 1e20, 2e20, 3e20]


def test_decimal_ids_and_uuids_are_exact(read):
    ids = [10**30 + step for step in range(3)]
    uuids = [uuid.UUID(int=step) for step in range(3)]
    columns = {"key": pa.array(map(Decimal, ids), pa.decimal128(38, 0)), "uuid": pa.array(uuids, pa.uuid())}
    table = read(parquet(pa.table(columns)), "a.parquet")
    assert list(table["key"].strings) == list(map(str, ids))
    assert list(table["uuid"].strings) == list(map(str, uuids))


def test_int96_timestamps_do_not_wrap(read):
    dates = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    table = read(parquet(pa.table({"until": dates}), use_deprecated_int96_timestamps=True), "a.parquet")
    assert list(table["until"].values) == seconds(*dates)


def test_a_duration_is_a_regression_target(saved):
    laps = pd.to_timedelta(np.arange(40) * 37 % 40 * 50 + 1000, "ms")
    path = saved(pd.DataFrame({"x": np.sin(range(40)), "lap": laps}).to_parquet(), "a.parquet")
    dataset = load_dataset(Config(data=Data(path=path, target="lap")))
    assert (dataset.task.name, dataset.rows.target.mean()) == ("regression", pytest.approx(1.975))


def test_a_workbook_s_durations_and_times_are_seconds(read):
    rows = [
        ["name", "runtime", datetime.time(8)],
        ["a", datetime.timedelta(days=1, seconds=1.5), datetime.time(1, 0, 0, 125_000)],
        ["b", datetime.timedelta(minutes=2), datetime.time(0, 1)],
    ]
    table = read(workbook(rows), "a.xlsx", header=1)
    assert list(table["runtime"].values) == [86_401.5, 120]
    assert list(table["08:00:00"].values) == [3600.125, 60]


def test_merged_cells_share_their_value_but_titles_notes_and_tall_rows_do_not(read):
    rows = [
        ["Harvest"],
        ["site", "low", "high"],
        ["north", 1, 2],
        [None, 3, None],
        [None, None, 6],
        ["south", 7, 8],
        [None, None, None],
        [None, 9, 10],
        [],
        ["Source: made up"],
    ]
    merged = ["A1:C1", "A3:A5", "B4:C4", "A6:A7", "B6:B7", "C6:C7", "A10:C10"]
    table = read(workbook(rows, merged), "a.xlsx")
    assert list(table["site"].strings) == ["north", "north", "north", "south", ""]
    np.testing.assert_array_equal(table["low"].values, [1, 3, np.nan, 7, 9])
    assert list(table["high"].values) == [2, 3, 6, 8, 10]


def test_a_total_with_a_merged_label_is_still_left_out(read):
    rows = [["site", "crop", "kg"], *[["north", "rye", kg] for kg in (1, 2, 4, 9)], ["Total", None, 16]]
    assert list(read(workbook(rows, ["A6:B6"]), "a.xlsx")["kg"].values) == [1, 2, 4, 9]


@pytest.mark.parametrize(
    ("declared", "written", "expected"),
    [
        ('"yy/MM/dd"', "21/01/02", "2021-01-02"),
        ("MM/dd/yy", "03/14/68", "1968-03-14"),
        ("yyyy-dd-MM", "2021-01-02", "2021-02-01"),
        ("yyyy", "1999", "1999-01-01"),
        ("'d MMM yyyy h:mm a'", "'2 Jan 2021 3:04 PM'", "2021-01-02T15:04"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "2021-01-02T09:00:00.250+0900", "2021-01-02T00:00:00.25"),
        ("'yyyy-MM-dd HH:mm z'", "'2021-01-02 09:00 GMT+09:00'", "2021-01-02"),
        ("'yyyy-MM-dd HH:mm Z'", "'2021-01-02 00:00 UTC'", "2021-01-02"),
        ("", "2021-01-02T03:04:05", "2021-01-02T03:04:05"),
        ("HH:mm", "01:30", "1970-01-01T01:30"),
    ],
)
def test_arff_dates_follow_their_format(read, declared, written, expected):
    table = read(f"@attribute when DATE {declared} % a remark\n@data\n{written}\n?\n", "a.arff")
    np.testing.assert_array_equal(table["when"].values, [*seconds(expected), np.nan])


def test_an_arff_date_outside_its_format_is_refused(read):
    with pytest.raises(DataError, match=r"line 4.*'21/13/02'.*yy/MM/dd"):
        read("@attribute when date yy/MM/dd\n@data\n21/01/02\n21/13/02\n", "a.arff")


def test_a_relational_arff_attribute_is_refused(read):
    with pytest.raises(DataError, match="'bag' is relational"):
        read("@attribute bag relational\n@attribute a real\n@end bag\n@data\n'1\\n2'\n", "a.arff")


def test_arff_escapes_and_comments(read):
    text = (
        "@attribute a string % it's text\n@attribute b real\n@data % rows\n'x\\ny\\t\\'5%',1 % one, two\n'\\u00e9',2%"
    )
    table = read(text, "a.arff")
    assert (list(table["a"].strings), list(table["b"].values)) == (["x\ny\t'5%", "é"], [1, 2])


HEADER = "@attribute a real\n@attribute b real\n@attribute y real\n@data\n"
WEIGHTED = HEADER + "1.5,2,0.5\n2.5,1,1.5,{3}\n{0 4, 1 7, 2 2.5}, {0.5} % sparse\n7,4,3.5 {2}\n"


@pytest.mark.parametrize(
    ("settings", "weights", "features"),
    [
        ({}, [1, 3, 0.5, 2], ["a", "b"]),
        ({"weight": "b"}, [2, 1, 7, 4], ["a"]),
        ({"drop": [INSTANCE_WEIGHT]}, None, ["a", "b"]),
    ],
)
def test_arff_instance_weights_are_the_default_weights(saved, settings, weights, features):
    dataset = load_dataset(Config(data=Data(path=saved(WEIGHTED, "a.arff"), target="y", **settings)))
    np.testing.assert_array_equal(dataset.rows.weight, weights)
    assert dataset.schema.inputs == features
    assert ("weights" in dataset.assumed) == (not settings)


def test_a_later_arff_file_needs_no_weights(saved):
    later = saved(HEADER + "9,9,9\n", "b.arff")
    dataset = load_dataset(Config(data=Data(path=saved(WEIGHTED, "a.arff"), test_path=later, target="y")))
    assert list(dataset.rows.weight) == [1, 3, 0.5, 2, 1]
    assert len(read_new_rows(saved("a,b\n1,2\n"), dataset.schema, dataset.task, labelled=False).rows) == 1


def test_a_model_of_format_1_reads_files_as_it_did_in_training(saved):
    dialect = replace(FileDialect(), **migrated_state("file-habits", {}, 1))

    def cells(data):
        with open_source(data, Data(), dialect) as source:
            return [column.to_pylist() for column in next(source.batches())]

    frame = pd.DataFrame({"wait": pd.to_timedelta([1500], "ms"), "clock": [datetime.time(1)], "city": [b"Oslo"]})
    assert cells(frame) == [[1], ["01:00:00"], ["Oslo"]]
    assert cells(saved(frame.to_parquet(), "a.parquet")) == [[1], ["01:00:00.000000"], ["\"b'Oslo'\""]]
    sheet = workbook([["site", "clock"], ["north", datetime.time(1)], [None, datetime.time(2)]], ["A2:A3"])
    assert cells(saved(sheet, "a.xlsx")) == [["north", ""], ["01:00:00", "02:00:00"]]
    arff = "@attribute a string\n@attribute b date yy/MM/dd\n@data\n'x\\ny',21/01/02\n"
    assert cells(saved(arff, "a.arff")) == [["xny"], ["21/01/02"]]


def test_a_damaged_feather_file_is_refused(read):
    contents = arrow(pa.table({"a": ["x", "y", "z"]}))
    with pytest.raises(DataError, match="cannot be read"):
        read(contents[:-20], "a.feather")


@pytest.mark.parametrize("frequency", ["M", "Q", "W", "h"])
@pytest.mark.parametrize("save", [parquet, arrow, None])
def test_periods_are_the_dates_on_which_they_start(read, frequency, save):
    periods = pd.Series(pd.PeriodIndex(["2020-02-03", None, "2021-11-15"], freq=frequency))
    frame = pd.DataFrame({"when": periods})
    table = read(save(pa.Table.from_pandas(frame)), "a.bin") if save else read_table(frame, Data())
    assert list(table["when"].values[::2]) == seconds(*periods.dropna().dt.to_timestamp())
    assert table["when"].missing_count == 1


def test_an_order_that_parquet_has_lost_is_not_made_up(read):
    grade = pd.Categorical(["mid", "high", "low"], ["low", "mid", "high"], ordered=True)
    table = read(parquet(pa.table({"grade": grade}), use_dictionary=False), "a.parquet")
    assert (table["grade"].type, table["grade"].format.ordered_levels) == ("categorical", ())


def test_merged_cells_of_an_opendocument_file(read):
    def cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    def sheet(name, *rows):
        body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        return f'<table:table table:name="{name}">{body}</table:table>'

    tall = 'table:number-rows-spanned="2"'
    notes = sheet("notes", cell("a"), cell("b", tall))
    data = sheet(
        "data",
        cell("a") + cell("b") + cell("site"),
        cell(1, 'table:number-columns-repeated="2"') + cell("north", tall),
        cell(2) + cell(3) + "<table:covered-table-cell/>",
        cell(4) + cell(5),
    )
    prefixes = ("office", "table", "text")
    spaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in prefixes)
    body = f"<office:body><office:spreadsheet>{notes}{data}</office:spreadsheet></office:body>"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    table = read(buffer.getvalue(), "a.ods", sheet="data")
    assert list(table["site"].strings) == ["north", "north", ""]


@pytest.mark.parametrize("damage", [b'"freq": "?"', b'"freq": ?M"'])
def test_a_damaged_description_of_periods_is_refused(read, damage):
    table = pa.Table.from_pandas(pd.DataFrame({"when": pd.period_range("2020-01", periods=3, freq="M")}))
    with pytest.raises(DataError, match="cannot be read"):
        read(arrow(table).replace(b'"freq": "M"', damage), "a.feather")
